import { setTimeout as sleep } from 'node:timers/promises';
import type { Controller } from '../admission/controller.js';
import { hasCode, isNotFound, SetupError } from '../kube/errors.js';
import { LeaderElection } from '../runtime/leader-election.js';
import { leaseHolder, LEASES } from '../runtime/lease.js';
import { withRetry } from '../runtime/retry.js';
import { LEASE_NAME } from '../config/installation.js';
import type { Parts } from './parts.js';

const LONGEST_WAIT_FOR_RECONCILES_MS = 4000;

/** Has the controller reconcile while this replica is the one that may write. */
export class Leadership {
  private election?: LeaderElection;

  constructor(private readonly parts: Parts) {}

  get mayWrite(): boolean {
    return this.election?.holdsLease ?? !this.parts.options.leaderElect;
  }

  async seek(controller: Controller): Promise<void> {
    const { options, log, lifetime, metrics, upkeepClient, instance } = this.parts;
    const lead = (): void => {
      if (lifetime.signal.aborted) return;
      metrics?.fleet?.setLeading(true);
      controller.lead();
    };
    const standBy = (): Promise<void> => {
      metrics?.fleet?.setLeading(false);
      return controller.standBy();
    };
    const namespace = options.leaderElectionNamespace ?? this.parts.namespace;
    if (!options.leaderElect) return this.refuseBesideLeader(namespace).then(lead);

    const election = (this.election = new LeaderElection({
      api: upkeepClient,
      log,
      lease: { namespace, name: LEASE_NAME },
      instance,
      onElected: lead,
      onDeposed: standBy,
    }));
    lifetime.onStop(async () => {
      // While a write of ours may still land, the standby has to wait the Lease out.
      const release = await Promise.race([
        standBy().then(() => true),
        sleep(LONGEST_WAIT_FOR_RECONCILES_MS, false, { ref: false }),
      ]);
      await election.stop({ release });
    });
    await election.start().catch((error: unknown) => {
      if (!isNotFound(error)) throw error;
      throw new SetupError(
        `there is no namespace ${namespace} for the Lease. Create it, or pass another with --leader-election-namespace.`,
      );
    });
  }

  /** A second writer, with its own flags, would undo the leader's idle Slices, taints and waits. */
  private async refuseBesideLeader(namespace: string): Promise<void> {
    const lease = await withRetry(() =>
      this.parts.upkeepClient.get(LEASES, { namespace, name: LEASE_NAME }),
    ).catch((error: unknown) => {
      // Without --leader-elect, the right to read Leases is not required.
      if (hasCode(error, 403)) return undefined;
      throw error;
    });
    const holder = leaseHolder(lease, Date.now());
    if (!holder || holder.stale) return;
    throw new SetupError(
      `another controller, ${holder.instance}, is leading this cluster. Stop it, or pass --leader-elect to stand by.`,
    );
  }
}
