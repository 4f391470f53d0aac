import { isConflict, isNotFound, isRefusal, messageOf } from '../../kube/errors.js';
import { withHostsReplaced } from '../../workload/assignment.js';
import { withAssignmentDisowned } from '../../workload/field-ownership.js';
import { withPriority } from '../decide/running/queue-position.js';
import { withRecord } from '../decide/replicas/record.js';
import { withContest } from '../decide/waiting/rivals.js';
import type { Memories } from './memory.js';
import { PodWriter } from './pod-writer.js';
import { reportRepairs } from './repair-reports.js';
import { counted, listSome } from '../../text/wording.js';
import { idOf, keyOf } from '../../kube/types.js';
import { isIdle } from '../../slice/ownership.js';
import type { CheckEntry, Workload } from '../../workload/workload.js';
import type { Context } from '../context.js';
import type { Action, NewSlice, SliceChange, Verdict } from '../decide/plan.js';
import { withMetadata } from '../decide/annotations.js';
import type { Snapshot } from '../decide/snapshot.js';
import { withCondition, withVerdict } from '../decide/status.js';
import type { UnconfirmedWrites } from './unconfirmed-writes.js';
import type { FailureReports } from './failure-reports.js';
import type { EventRecorder } from './event-recorder.js';
import { manifestsIn, nameOf, type SliceWriter } from './slice-writer.js';

export interface Writers {
  unconfirmed: UnconfirmedWrites;
  memories: Memories;
  slices: SliceWriter;
  failures: FailureReports;
  recorder: EventRecorder;
}

const UNTRACKING =
  'keeping its Job from counting the stopped pods as finished, which deploy/repair.yaml allows,';

const SLICE_EVENTS: { reason: string; verb: string; covers: (change: SliceChange) => boolean }[] = [
  { reason: 'SlicesCreated', verb: 'Created', covers: ({ kind }) => kind === 'create' },
  {
    reason: 'SlicesReused',
    verb: 'Reused',
    covers: (change) => change.kind === 'claim' && isIdle(change.slice),
  },
  { reason: 'SlicesIdle', verb: 'Kept for reuse', covers: ({ kind }) => kind === 'idle' },
  { reason: 'SlicesDeleted', verb: 'Deleted', covers: ({ kind }) => kind === 'delete' },
];

/** Carries out the actions of one Workload's plan in order, and stops at the first failure. */
export class Applier {
  private readonly pods: PodWriter;

  constructor(
    private readonly context: Context,
    private readonly writers: Writers,
  ) {
    this.pods = new PodWriter(context, writers);
  }

  /** Call it in the same tick as the decision. */
  async apply(key: string, snapshot: Snapshot, actions: Action[]): Promise<void> {
    const { slices } = this.writers;
    const reserved = new Map(actions.map((action) => [action, newSlicesIn(action)]));
    slices.reserve([...reserved.values()].flat());
    // Each write is guarded by the version that the one before it left.
    let { workload } = snapshot;
    try {
      for (const action of actions) {
        // The Slice writer frees the partitions of a create itself, once its outcome is known.
        if (action.kind === 'slices') reserved.delete(action);
        workload = (await this.write(key, workload!, snapshot.checks, action)) ?? workload;
      }
    } finally {
      slices.cancel(key, [...reserved.values()].flat());
    }
  }

  /** Resolves to the Workload if it wrote that. */
  private async write(
    key: string,
    workload: Workload,
    checks: CheckEntry[],
    action: Action,
  ): Promise<Workload | void> {
    switch (action.kind) {
      case 'slices':
        return this.changeSlices(key, workload, action.changes).catch((error: unknown) => {
          if (!action.mayFail) throw error;
          this.context.log.warn(
            { key, cause: messageOf(error) },
            'going on without a change to a Slice',
          );
        });
      case 'quarantine':
        await this.writers.failures.recordFailures(action.slices, action.when, workload);
        return;
      case 'metadata':
        return this.patch(key, workload, withMetadata(workload, action.finalizer, action.report));
      case 'verdict':
        return this.writeVerdict(key, workload, checks, action.verdict);
      case 'condition':
        return this.patch(
          key,
          workload,
          withCondition(workload, action.condition, this.context.clock.now()),
          'status',
        );
      case 'priority':
        return this.writePriority(key, workload, action.isRaised);
      case 'contest':
        return this.contest(action.rival, action.at);
      case 'record': {
        const stored = await this.forRepair(
          key,
          'storing the repair',
          this.patch(key, workload, withRecord(workload, action.record)),
        );
        reportRepairs(workload, stored, this.context, this.writers.recorder);
        return stored;
      }
      case 'move': {
        const moved = withHostsReplaced(workload, action.podSets, action.hostnames);
        return this.forRepair(
          key,
          'rewriting the assignment',
          this.patch(key, workload, moved, 'status'),
        );
      }
      case 'disown-assignment':
        return this.patch(key, workload, withAssignmentDisowned(workload));
      case 'delete-pods': {
        const untracking = this.pods.untrack(key, action.pods);
        const pods = await this.forRepair(key, UNTRACKING, untracking);
        return this.forRepair(key, 'deleting its pods', this.pods.delete(key, pods));
      }
      case 'untrack-pods':
        return this.pods.untrackStopped(key, action.pods);
      case 'remove-dead-pods':
        return this.pods.removeFromDeadHosts(key, workload, action.pods);
    }
  }

  /** A refusal will not pass, so it is remembered, and the next plan gives the repair up. */
  private async forRepair<T>(key: string, what: string, write: Promise<T>): Promise<T> {
    try {
      return await write;
    } catch (error) {
      if (isRefusal(error) && !isNotFound(error))
        this.writers.memories.update(key, {
          repairRefusal: `${what} was refused: ${messageOf(error)}`,
        });
      throw error;
    }
  }

  /** A raise only saves a wait in the queue, so its failure must not hold back the Retry behind it. */
  private writePriority(
    key: string,
    workload: Workload,
    isRaised: boolean,
  ): Promise<Workload | void> {
    return this.patch(key, workload, withPriority(workload, isRaised)).catch((error: unknown) => {
      if (!isRaised || isConflict(error)) throw error;
      this.context.log.warn({ workload: key, cause: messageOf(error) }, 'cannot raise a priority');
    });
  }

  /** Nor must a failure of this write, which the next such Retry repeats. */
  private async contest(rival: Workload, at: string): Promise<void> {
    const key = keyOf(rival.metadata);
    await this.patch(key, rival, withContest(rival, at)).catch((error: unknown) =>
      this.context.log.warn(
        { workload: key, cause: messageOf(error) },
        'cannot have Kueue count its nodes',
      ),
    );
  }

  private async patch(
    key: string,
    before: Workload,
    after: Workload,
    subresource?: 'status',
  ): Promise<Workload> {
    const { workloads } = this.context.caches;
    try {
      const stored = await workloads.patch(before, after, subresource);
      this.writers.memories.noteWritten(key, before, stored);
      return stored;
    } catch (error) {
      this.writers.unconfirmed.add(key, () => workloads.refresh(idOf(key)));
      throw error;
    }
  }

  private async writeVerdict(
    key: string,
    workload: Workload,
    checks: CheckEntry[],
    verdict: Verdict,
  ): Promise<Workload> {
    const { clock, log, observer } = this.context;
    const { recorder } = this.writers;
    const stored = await this.patch(
      key,
      workload,
      withVerdict(workload, checks, verdict, clock.now()),
      'status',
    );
    if (checks.every(({ state }) => state === verdict.state)) return stored;

    observer.onVerdict?.(verdict, workload);
    const failure = 'failure' in verdict ? verdict.failure : undefined;
    log[failure ? 'warn' : 'info'](
      { workload: key, state: verdict.state, failure, detail: verdict.message },
      'moved the check',
    );
    if (failure) recorder.warn(workload, failure, verdict.message);
    else if (verdict.state === 'Ready' && verdict.podSetUpdates.length > 0)
      recorder.note(workload, 'SlicesReady', verdict.message);
    if (checks.length > 1) {
      const names = listSome(
        checks.map(({ name }) => name),
        8,
      );
      recorder.warn(
        workload,
        'DuplicateAdmissionChecks',
        `The checks ${names} are all slicegate's and share one set of Slices; list only one in the ClusterQueue`,
      );
    }
    return stored;
  }

  private async changeSlices(
    key: string,
    workload: Workload | undefined,
    changes: SliceChange[],
  ): Promise<void> {
    const stored: SliceChange[] = [];
    try {
      await this.writers.slices.write(key, changes, (change, created) => {
        stored.push(change);
        if (workload && created)
          this.writers.memories.noteCreated(key, workload, created.metadata.uid);
      });
    } finally {
      for (const { reason, verb, covers } of SLICE_EVENTS) {
        const names = stored.filter(covers).map(nameOf);
        if (workload && names.length > 0)
          this.writers.recorder.note(
            workload,
            reason,
            `${verb} ${counted(names.length, 'Slice')}: ${listSome(names, 10)}`,
          );
      }
    }
  }
}

function newSlicesIn(action: Action): NewSlice[] {
  if (action.kind === 'record') return action.takes ?? [];
  if (action.kind === 'move') return [action.takes];
  return action.kind === 'slices' ? manifestsIn(action.changes) : [];
}
