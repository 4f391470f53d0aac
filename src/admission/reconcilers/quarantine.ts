import PQueue from 'p-queue';
import { timestamp } from '../../conditions/conditions.js';
import { counted } from '../../text/wording.js';
import { isRefusal, messageOf } from '../../kube/errors.js';
import { referenceTo } from '../../kube/events.js';
import { patchIfChanged } from '../../kube/patch.js';
import { NODES } from '../../kube/resources.js';
import type { KubeObject, Node } from '../../kube/types.js';
import { partitionsOfNode } from '../../node/labels.js';
import { describeState } from '../../slice/phase.js';
import {
  hasQuarantineMarks,
  hasQuarantineTaint,
  QUARANTINE_KEY,
  quarantinedUntil,
  withoutQuarantine,
  withQuarantine,
} from '../../node/quarantine-marks.js';
import type { Slice } from '../../slice/slice.js';
import type { Context } from '../context.js';
import { nodesUnder } from '../decide/occupancy.js';
import { allOrFirstError } from '../apply/unconfirmed-writes.js';
import type { EventRecorder } from '../apply/event-recorder.js';
import type { ConsecutiveFailures } from '../observe/consecutive-failures.js';
import { PRIORITY } from '../observe/keys.js';
import type { Reconciler } from './reconciler.js';

/** Ends each Node's quarantine when its time is up. A key is a Node's name. */
export const quarantineReconciler: Reconciler = {
  name: 'node',
  watch: ({ caches }, wake) =>
    caches.nodes.onChange((before, after) => {
      const marked = [before, after].find((node) => node && hasQuarantineMarks(node));
      if (marked) wake(marked.metadata.name, PRIORITY.housekeeping);
    }),
  wakeAll: ({ caches }, wake) => {
    for (const { metadata } of caches.nodes.list().filter(hasQuarantineMarks))
      wake(metadata.name, PRIORITY.housekeeping);
  },
  start:
    ({ writers }) =>
    (name) =>
      writers.quarantine.reconcileNode(name),
};

const LIFTED_BECAUSE = {
  'option-off': 'quarantine is turned off',
  'removed-by-hand': 'the taint was removed by hand',
  expired: 'its time is up',
};

/** The most nodes in quarantine at a time, so that a cloud-wide fault cannot empty the fleet. */
export function quarantineLimit(fleetNodes: number, sliceNodes: number): number {
  return Math.floor(Math.min(Math.max(fleetNodes / 10, sliceNodes), fleetNodes / 2));
}

/** Taints the nodes of partitions that keep failing to form, and takes the taints off again. */
export class Quarantine {
  /** Two Workloads that fail together must not both take the last room under the limit. */
  private readonly oneAtATime = new PQueue({ concurrency: 1 });

  constructor(
    private readonly context: Context,
    private readonly consecutiveFailures: ConsecutiveFailures,
    private readonly recorder: EventRecorder,
  ) {}

  /** Counts Slices that failed to form. The taints that they earn are stored when it resolves. */
  async recordFailures(slices: Slice[]): Promise<void> {
    const { policy, log, observer } = this.context;
    const counts = slices.map((slice) => ({
      slice,
      due: this.consecutiveFailures
        .record(slice)
        .filter(({ failures }) => failures >= policy.quarantineAfter),
    }));
    try {
      for (const { slice, due } of counts)
        if (due.length > 0) await this.oneAtATime.add(() => this.taintPartitions(slice, due));
    } catch (error) {
      // A taint that will never be allowed must not hold back the Retry.
      if (!isRefusal(error)) throw error;
      observer.onProblem?.('quarantine-refused');
      log.error({ cause: messageOf(error) }, 'cannot quarantine a partition');
    }
  }

  /** Lifts a Node's quarantine if it is over, and otherwise resolves to when it will be. */
  async reconcileNode(name: string): Promise<number | undefined> {
    const { api, policy, clock, log, observer } = this.context;
    // The cache holds no taints.
    const node = await api.get(NODES, { name });
    if (!node || !(hasQuarantineMarks(node) || hasQuarantineTaint(node))) return undefined;
    const until = quarantinedUntil(node) ?? 0;
    const cause =
      policy.quarantineAfter === 0
        ? 'option-off'
        : hasQuarantineTaint(node)
          ? 'expired'
          : 'removed-by-hand';
    if (cause === 'expired' && clock.now() < until) return until;

    await this.patch(node, withoutQuarantine(node));
    observer.onQuarantine?.(cause);
    log.info({ node: name, cause }, 'lifted a quarantine');
    this.recorder.later(
      referenceTo(NODES, node),
      'Normal',
      'QuarantineLifted',
      `Out of quarantine: ${LIFTED_BECAUSE[cause]}`,
    );
    return undefined;
  }

  private async taintPartitions(
    slice: Slice,
    due: { partition: string; failures: number }[],
  ): Promise<void> {
    const { caches, view, log, observer } = this.context;
    const quarantined = new Set(
      (await caches.nodes.refreshMatching({ labelSelector: QUARANTINE_KEY })).map(
        ({ metadata }) => metadata.name,
      ),
    );
    const fleetNodes = caches.nodes
      .list()
      .filter((node) => partitionsOfNode(node).length > 0).length;
    const limit = quarantineLimit(fleetNodes, nodesUnder(view, slice.spec).length);
    // The partition with the longest record is the likeliest culprit, should not all fit.
    for (const { partition, failures } of due.toSorted((a, b) => b.failures - a.failures)) {
      const nodes = view.nodesIn(partition);
      const added = nodes.filter(({ metadata }) => !quarantined.has(metadata.name));
      if (quarantined.size + added.length > limit) {
        observer.onProblem?.('quarantine-limit');
        log.warn(
          { partition, quarantined: quarantined.size, limit },
          'did not quarantine a failing partition: the limit is reached',
        );
        continue;
      }
      for (const { metadata } of added) quarantined.add(metadata.name);
      const cause = `partition ${partition} was in ${counted(failures, 'Slice')} in a row that failed to form, last ${slice.metadata.name}: ${describeState(slice)}`;
      await allOrFirstError(nodes.map((node) => this.taint(node, cause)));
    }
  }

  private async taint({ metadata }: KubeObject, cause: string): Promise<void> {
    const { api, policy, clock, log, observer } = this.context;
    const node = await api.get(NODES, metadata);
    if (!node || (hasQuarantineTaint(node) && (quarantinedUntil(node) ?? 0) > clock.now())) return;
    const tainted = withQuarantine(node, clock.now() + policy.quarantineDurationMs);
    await this.patch(node, tainted);
    const until = timestamp(quarantinedUntil(tainted)!);
    observer.onQuarantine?.('tainted');
    log.warn({ node: metadata.name, until, cause }, 'quarantined a node');
    const undo = `To end it now: kubectl taint node ${metadata.name} ${QUARANTINE_KEY}-`;
    this.recorder.later(
      referenceTo(NODES, node),
      'Warning',
      'Quarantined',
      `Quarantined until ${until}. ${undo}. Cause: ${cause}`,
    );
  }

  private async patch(before: Node, after: Node): Promise<void> {
    this.context.caches.nodes.learn(await patchIfChanged(this.context.api, NODES, before, after));
  }
}
