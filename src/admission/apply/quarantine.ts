import PQueue from 'p-queue';
import { isQuarantineOn } from '../../config/policy.js';
import { backoff, sleep } from '../../kube/clock.js';
import { FencedError, isConflict, isRefusal, messageOf } from '../../kube/errors.js';
import { NODES } from '../../kube/resources.js';
import { keyOf, type KubeObject } from '../../kube/types.js';
import { partitionIdOf, partitionsOfNode } from '../../node/labels.js';
import { hasQuarantineMarks, isSuspect, QUARANTINE_KEY } from '../../node/quarantine-marks.js';
import { isReady, isTerminating, phaseOf } from '../../slice/phase.js';
import { CUBE } from '../../slice/shape.js';
import type { Slice } from '../../slice/slice.js';
import type { Context } from '../context.js';
import { hasFormedSinceFailure, isExcused } from '../decide/hardware/history.js';
import { suspectHoldMs } from '../decide/hardware/probe.js';
import {
  type Due,
  dueAfter,
  quarantineDuration,
  quarantineLimit,
} from '../decide/hardware/quarantine.js';
import type { LiftCause, NodeWriter } from './node-writer.js';
import { allOrFirstError } from './unconfirmed-writes.js';

/** A taint that is stored before the Retry steers the next assignment, which is worth this wait. */
const LONGEST_WAIT_MS = 2000;
const FIRST_BACKOFF_MS = 20;
const LONGEST_BACKOFF_MS = 10_000;

/** Records failed Slices, and takes the partitions that they incriminate out of service. */
export class Quarantine {
  /** Two Workloads that fail together must not both take the last room under the limit. */
  private readonly oneAtATime = new PQueue({ concurrency: 1 });
  /** By a Slice's UID. A verdict that has to be decided again does not wait for it again. */
  private readonly reported = new Map<string, { name: string; wait: Promise<void> }>();
  /** By a failed Slice's UID, the suspects that have found no room yet. A restart forgets them. */
  private readonly waiting = new Map<string, Set<string>>();

  constructor(
    private readonly context: Context,
    readonly nodes: NodeWriter,
    private readonly ended: AbortSignal,
  ) {}

  /**
   * Resolves when the taints that these failures earn are stored, or after `LONGEST_WAIT_MS`, and
   * never rejects. Taints that are not stored by then go on being tried.
   */
  async recordFailures(
    slices: Slice[],
    when: 'forming' | 'running',
    workload: KubeObject,
  ): Promise<void> {
    const { policy, historyNamespace, history, view } = this.context;
    if (!historyNamespace && !isQuarantineOn(policy)) return;
    for (const [uid, { name }] of this.reported)
      if (view.sliceByName(name)?.metadata.uid !== uid) this.reported.delete(uid);

    for (const slice of slices) {
      const { name, uid } = slice.metadata;
      const stage = history.hasBeenReady(slice) ? 'running' : when;
      if (this.reported.has(uid) || (stage === 'running' && !hasHardwareFailed(slice))) continue;
      history.addFailure({ slice, when: stage, workload: keyOf(workload.metadata), cluster: view });
      if (!isQuarantineOn(policy)) continue;
      const work = this.keepTrying(async () => {
        await this.liftExcused();
        await this.taintAfter(uid);
      });
      this.reported.set(uid, { name, wait: this.atMost(work) });
    }
    await Promise.all(
      slices.flatMap(({ metadata }) => this.reported.get(metadata.uid)?.wait ?? []),
    );
  }

  /** Resolves once the probe's cube is in quarantine. */
  recordFailedProbe(slice: Slice): Promise<void> {
    const { history, view } = this.context;
    history.addFailure({ slice, when: 'probe', cluster: view });
    return this.oneAtATime.add(() => this.taintAfter(slice.metadata.uid));
  }

  freeSuspect(partition: string, cause: LiftCause): Promise<void> {
    return this.oneAtATime.add(() => this.lift(partition, cause, isSuspect));
  }

  /** Call it when a cube has stopped being a suspect, which makes room for the next. */
  holdWaitingSuspects(): void {
    for (const [uid, partitions] of this.waiting) {
      this.waiting.delete(uid);
      void this.keepTrying(() => this.taintAfter(uid, partitions));
    }
  }

  /** Resolves when no write is in flight. */
  settled(): Promise<void> {
    return this.oneAtATime.onIdle();
  }

  /** The first Slices to fail in a fault of the whole fleet cannot be told from lone failures. */
  private async liftExcused(): Promise<void> {
    const { history, clock } = this.context;
    for (const past of history.current.quarantines) {
      if (past.until <= clock.now() || !isExcused(history.current, past)) continue;
      await this.lift(past.partition, 'fleet-wide', hasQuarantineMarks);
      history.setQuarantine({ ...past, until: clock.now() });
    }
  }

  private async atMost(work: Promise<void>): Promise<void> {
    const done = new AbortController();
    void work.then(() => done.abort());
    await sleep(this.context.clock, LONGEST_WAIT_MS, done.signal);
  }

  /** It gives up when the leader session ends, or when the quarantine would have been over. */
  private async keepTrying(write: () => Promise<void>): Promise<void> {
    const { clock, policy, log, observer } = this.context;
    const giveUpAt = clock.now() + policy.quarantineDurationMs;
    for (let failures = 1; clock.now() < giveUpAt && !this.ended.aborted; failures++) {
      try {
        return await this.oneAtATime.add(async () => (this.ended.aborted ? undefined : write()));
      } catch (error) {
        const cause = messageOf(error);
        if (isRefusal(error)) {
          observer.onProblem?.('quarantine-refused');
          return log.error({ cause }, 'cannot quarantine a partition');
        }
        if (!(error instanceof FencedError)) {
          observer.onProblem?.(isConflict(error) ? 'conflict' : 'api-error');
          log.warn({ cause, failures }, 'could not store a quarantine; trying again');
        }
      }
      await sleep(clock, backoff(failures, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS), this.ended);
    }
  }

  /** Taints what is due after one failure. `waited` narrows that to suspects whose turn has come. */
  private async taintAfter(uid: string, waited?: Set<string>): Promise<void> {
    const { caches, view, history, policy, log, observer } = this.context;
    const failure = history.current.failures.find((one) => one.uid === uid);
    const allDue = (failure ? dueAfter(failure, history.current, policy) : []).filter(
      (due) => (!waited || waited.has(due.partition)) && !this.needsNoProbe(due, uid),
    );
    if (allDue.length === 0) return;

    const marked = await caches.nodes.refreshMatching({ labelSelector: QUARANTINE_KEY });
    const tainted = new Set(marked.map(({ metadata }) => metadata.name));
    const suspects = new Set(marked.filter(isSuspect).map((node) => partitionIdOf(node, CUBE)));
    const limit = quarantineLimit(
      caches.nodes.list().filter((node) => partitionsOfNode(node).length > 0).length,
      failure!.partitions.flatMap((partition) => view.nodesIn(partition)).length,
    );
    const leftOut = new Set<string>();
    for (const due of allDue) {
      const { partition, as } = due;
      const nodes = view.nodesIn(partition);
      const added = nodes.filter(({ metadata }) => !tainted.has(metadata.name));
      const cube = nodes[0] && partitionIdOf(nodes[0], CUBE);
      const isOverLimit = added.length > 0 && tainted.size + added.length > limit;
      const hasNoProbe = !suspects.has(cube) && suspects.size >= policy.maxProbes;
      if (as === 'suspect' && (hasNoProbe || (isOverLimit && suspects.size > 0))) {
        leftOut.add(partition);
      } else if (isOverLimit) {
        observer.onProblem?.('quarantine-limit');
        log.warn(
          { partition, quarantined: tainted.size, limit },
          'did not quarantine a failing partition: the limit is reached',
        );
      } else {
        for (const { metadata } of added) tainted.add(metadata.name);
        if (as === 'suspect' && added.length > 0) suspects.add(cube);
        await this.taint(nodes, due, uid);
      }
    }
    if (leftOut.size > 0) this.waiting.set(uid, leftOut);
  }

  /** A Slice has formed on the suspect since, or a job is forming one that will tell as much. */
  private needsNoProbe({ partition, as }: Due, failedUid: string): boolean {
    const { view, history } = this.context;
    const isAnother = (slice: Slice): boolean =>
      slice.metadata.uid !== failedUid && !isTerminating(slice);
    return (
      as === 'suspect' &&
      (hasFormedSinceFailure(history.current, partition) ||
        view.slicesOn(partition).some(isAnother))
    );
  }

  private async taint(nodes: KubeObject[], due: Due, failure: string): Promise<void> {
    const { clock, history, policy } = this.context;
    const { partition, as, cause } = due;
    // An earlier attempt may have tainted some of the nodes, and all should end together.
    const begun = history.current.quarantines.find(
      (past) =>
        past.partition === partition && past.failure === failure && past.until > clock.now(),
    );
    const durationMs =
      as === 'suspect'
        ? suspectHoldMs(policy)
        : quarantineDuration(partition, history.current, policy);
    const until = begun?.until ?? clock.now() + durationMs;
    let isOnRecord = as === 'suspect' || begun !== undefined;
    await allOrFirstError(
      nodes.map(async (node) => {
        if (!(await this.nodes.taint(node, due, until)) || isOnRecord) return;
        isOnRecord = true;
        history.setQuarantine({ partition, at: clock.now(), until, cause, failure });
      }),
    );
  }

  private async lift(
    partition: string,
    cause: LiftCause,
    applies: (node: KubeObject) => boolean,
  ): Promise<void> {
    const { api, caches, view } = this.context;
    await allOrFirstError(
      view
        .nodesIn(partition)
        .filter(applies)
        .map(async ({ metadata }) => {
          const node = await api.get(NODES, metadata);
          if (node && applies(caches.nodes.learn(node))) await this.nodes.lift(node, cause);
        }),
    );
  }
}

/** A Slice that is degraded, deleted, or of unknown health says nothing against its hardware. */
function hasHardwareFailed(slice: Slice): boolean {
  return !isReady(slice) && !isTerminating(slice) && phaseOf(slice) !== 'unknown';
}
