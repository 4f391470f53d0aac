import { setTimeout as sleep } from 'node:timers/promises';
import type { Controller } from '../admission/controller.js';
import { hasCode, isNotFound, SetupError } from '../kube/errors.js';
import type { ObjectId } from '../kube/types.js';
import { LeaderElection } from '../runtime/leader-election.js';
import { handoverIn, type Lease, leaseHolder, LEASES } from '../runtime/lease.js';
import { LEASE_NAME } from '../config/installation.js';
import { brokenFor } from './cache-health.js';
import type { Parts } from './parts.js';

const LONGEST_WAIT_FOR_RECONCILES_MS = 4000;
/** A leader whose watches have failed for this long offers the Lease to a standby. */
const BLIND_AFTER_MS = 20_000;

/** Has the controller reconcile while this replica is the one that may write. */
export class Leadership {
  private readonly lease: ObjectId;
  private election?: LeaderElection;
  /** The version of the Lease, or of none, if nobody held it before the caches were first filled. */
  private vacancy?: { version?: string };

  constructor(private readonly parts: Parts) {
    const namespace = parts.options.leaderElectionNamespace ?? parts.namespace;
    this.lease = { namespace, name: LEASE_NAME };
  }

  get failingForMs(): number {
    return this.election?.failingForMs ?? 0;
  }

  get mayWrite(): boolean {
    return this.election?.holdsLease ?? !this.parts.options.leaderElect;
  }

  /** Call it before the caches start. If nobody leads from now on, their first lists miss no write. */
  async noteVacancy(): Promise<void> {
    const lease = await this.readLease();
    if (!lease?.spec?.holderIdentity) this.vacancy = { version: lease?.metadata.resourceVersion };
  }

  async seek(controller: Controller): Promise<void> {
    const { options, log, lifetime, metrics, client, upkeepClient, instance, retry } = this.parts;
    const lead = (previous: Lease | undefined): void => {
      if (lifetime.signal.aborted) return;
      metrics?.fleet?.setLeading(true);
      const { vacancy } = this;
      this.vacancy = undefined;
      controller.lead({
        workloadsVersion: handoverIn(previous),
        isCaughtUp: vacancy && vacancy.version === previous?.metadata.resourceVersion,
      });
    };
    const standBy = (): Promise<void> => {
      metrics?.fleet?.setLeading(false);
      return controller.standBy();
    };
    if (!options.leaderElect) return this.refuseBesideLeader().then(lead);

    const election = (this.election = new LeaderElection({
      api: upkeepClient,
      log,
      lease: this.lease,
      instance,
      whyUnfit: () => brokenFor(BLIND_AFTER_MS, Object.values(controller.caches))[0],
      handover: () => controller.workloadsVersion,
      onElected: lead,
      onLapsed: () =>
        client.cancelRequests('the request was cancelled, because the Lease was lost'),
      onDeposed: standBy,
    }));
    lifetime.onStop(async () => {
      // If a write of ours may still be stored, keep the Lease, so that the standby waits until it expires.
      const release = await Promise.race([
        standBy().then(() => true),
        sleep(LONGEST_WAIT_FOR_RECONCILES_MS, false, { ref: false }),
      ]);
      await election.stop({ release });
    });
    await election.start(retry).catch((error: unknown) => {
      if (!isNotFound(error)) throw error;
      throw new SetupError(
        `there is no namespace ${this.lease.namespace} for the Lease. Create it, or pass another with --leader-election-namespace.`,
      );
    });
  }

  /** A second writer, with its own flags, would undo the leader's idle Slices, taints and waits. */
  private async refuseBesideLeader(): Promise<Lease | undefined> {
    const lease = await this.readLease();
    const holder = leaseHolder(lease, Date.now());
    if (!holder || holder.stale) return lease;
    throw new SetupError(
      `another controller, ${holder.instance}, is leading this cluster. Stop it, or pass --leader-elect to stand by.`,
    );
  }

  private readLease(): Promise<Lease | undefined> {
    const { options, upkeepClient, retry } = this.parts;
    return retry(() => upkeepClient.get(LEASES, this.lease)).catch((error: unknown) => {
      // Without --leader-elect, the right to read Leases is not required.
      if (!options.leaderElect && hasCode(error, 403)) return undefined;
      throw error;
    });
  }
}
