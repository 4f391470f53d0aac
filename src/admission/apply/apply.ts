import { counted, listSome } from '../../text/wording.js';
import { idOf } from '../../kube/types.js';
import { isIdle } from '../../slice/ownership.js';
import type { CheckEntry, Workload } from '../../workload/workload.js';
import type { Context } from '../context.js';
import type { Action, SliceChange, Verdict } from '../decide/plan.js';
import { withMetadata } from '../decide/annotations.js';
import type { Snapshot } from '../decide/snapshot.js';
import { withVerdict } from '../decide/status.js';
import type { UnconfirmedWrites } from './unconfirmed-writes.js';
import type { Quarantine } from './quarantine.js';
import type { EventRecorder } from './event-recorder.js';
import { nameOf, type SliceWriter } from './slice-writer.js';

export interface Writers {
  unconfirmed: UnconfirmedWrites;
  slices: SliceWriter;
  quarantine: Quarantine;
  recorder: EventRecorder;
}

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
  constructor(
    private readonly context: Context,
    private readonly writers: Writers,
  ) {}

  /** Call it in the same tick as the decision. */
  async apply(key: string, snapshot: Snapshot, actions: Action[]): Promise<void> {
    let unsent = actions.flatMap((action) => (action.kind === 'slices' ? action.changes : []));
    this.writers.slices.reserve(unsent);
    // Each write is guarded by the version that the one before it left.
    let { workload } = snapshot;
    try {
      for (const action of actions) {
        if (action.kind === 'slices') {
          unsent = [];
          await this.changeSlices(key, workload, action.changes);
        } else if (action.kind === 'quarantine') {
          await this.writers.quarantine.recordFailures(action.slices, action.when, workload!);
        } else if (action.kind === 'metadata') {
          workload = await this.patch(
            key,
            workload!,
            withMetadata(workload!, action.finalizer, action.report),
          );
        } else {
          workload = await this.writeVerdict(key, workload!, snapshot.checks, action.verdict);
        }
      }
    } finally {
      this.writers.slices.cancel(key, unsent);
    }
  }

  private async patch(
    key: string,
    before: Workload,
    after: Workload,
    subresource?: 'status',
  ): Promise<Workload> {
    const { workloads } = this.context.caches;
    try {
      return await workloads.patch(before, after, subresource);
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
      await this.writers.slices.write(key, changes, (change) => stored.push(change));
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
