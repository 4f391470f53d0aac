import PQueue from 'p-queue';
import { setCondition } from '../../conditions/conditions.js';
import { type Backoff, backoffMs } from '../../kube/backoff.js';
import { FencedError, hasCode, isConflict, isRefusal, messageOf } from '../../kube/errors.js';
import {
  idleMarks,
  IN_USE_CONDITION,
  withDrainingSince,
  withMarks,
} from '../../slice/ownership.js';
import { partitionsOfSlice, type Slice, SLICES } from '../../slice/slice.js';
import type { Context } from '../context.js';
import type { NewSlice, SliceChange } from '../decide/plan.js';
import type { Memories } from './memory.js';
import { allOrFirstError, type UnconfirmedWrites } from './unconfirmed-writes.js';
import type { Wake } from '../observe/keys.js';
import { wakeNeighbours } from '../observe/wake.js';

/** Each request in flight is a TLS connection, and the server is saturated well before this. */
const WRITES_AT_ONCE = 32;
const CREATE_BACKOFF: Backoff = [20, 10_000];

export function nameOf(change: SliceChange): string {
  return (change.kind === 'create' ? change.manifest : change.slice).metadata.name;
}

/** Makes the changes to Slices that a plan asks for. `key` is the key whose reconcile is running. */
export class SliceWriter {
  constructor(
    private readonly context: Context,
    private readonly unconfirmed: UnconfirmedWrites,
    private readonly memories: Memories,
    private readonly wakeWorkload: Wake,
  ) {}

  /**
   * Takes the partitions of planned creates, so that no other key plans an overlapping Slice while
   * this one waits for the server. Call it in the same tick as the decision.
   */
  reserve(manifests: NewSlice[]): void {
    for (const manifest of manifests) {
      for (const partition of partitionsOfSlice(manifest.spec))
        this.context.view.creating.set(partition, manifest.metadata.name);
    }
  }

  /** For reserved creates that will not be sent. */
  cancel(key: string, manifests: NewSlice[]): void {
    for (const manifest of manifests) this.unreserve(key, manifest);
  }

  /** Sends the changes together. `onStored` hears of each that succeeds, even if another fails. */
  async write(
    key: string,
    changes: SliceChange[],
    onStored?: (change: SliceChange, created?: Slice) => void,
  ): Promise<void> {
    const { observer, log } = this.context;
    const failuresBefore = this.memories.of(key).createFailure?.consecutiveFailures ?? 0;
    if (manifestsIn(changes).length > 0) this.memories.update(key, { createFailure: undefined });
    const send = async (change: SliceChange): Promise<void> => {
      let stored: Slice | void;
      try {
        stored = await this.send(key, change);
      } catch (error) {
        return this.handleFailure(key, change, error, failuresBefore + 1);
      }
      log.info(
        {
          slice: nameOf(change),
          change: change.kind,
          cause: 'cause' in change ? change.cause : undefined,
          key,
        },
        'changed a Slice',
      );
      observer.onSliceChange?.(change);
      onStored?.(change, (change.kind === 'create' && stored) || undefined);
    };
    if (changes.length <= WRITES_AT_ONCE) return allOrFirstError(changes.map(send));
    const limit = new PQueue({ concurrency: WRITES_AT_ONCE });
    await allOrFirstError(changes.map((change) => limit.add(() => send(change))));
  }

  private async send(key: string, change: SliceChange): Promise<Slice | void> {
    const { api, caches, clock } = this.context;
    if (change.kind === 'create') {
      const created = caches.slices.learn(await api.create(SLICES, change.manifest));
      this.unreserve(key, change.manifest);
      return created;
    }
    const { slice } = change;
    switch (change.kind) {
      case 'claim':
        return caches.slices.patch(slice, withMarks(slice, change.marks));
      case 'idle':
        return caches.slices.patch(slice, withMarks(slice, idleMarks(clock.now(), change.check)));
      case 'start-drain':
        return caches.slices.patch(slice, withDrainingSince(slice, clock.now()));
      case 'cancel-drain':
        return caches.slices.patch(slice, withDrainingSince(slice, undefined));
      case 'mirror-use':
        return caches.slices.patch(
          slice,
          withUseCondition(slice, change.inUse, clock.now()),
          'status',
        );
      case 'delete':
        return caches.slices.remove(slice);
    }
  }

  private handleFailure(
    key: string,
    change: SliceChange,
    error: unknown,
    consecutiveFailures: number,
  ): void {
    const { caches, clock, observer } = this.context;
    const refresh = (): Promise<void> => caches.slices.refresh({ name: nameOf(change) });
    if (change.kind !== 'create') {
      this.unconfirmed.add(key, refresh);
      throw error;
    }
    // GKE's validating webhook fails closed, which the server reports as its own error.
    const refused =
      isRefusal(error) || (hasCode(error, 500) && error.message.includes('failed calling webhook'));
    if (refused) this.unreserve(key, change.manifest);
    // The Slice may exist, so its partitions stay taken until a read tells.
    else
      this.unconfirmed.add(key, () => refresh().then(() => this.unreserve(key, change.manifest)));
    if (isConflict(error) || error instanceof FencedError) throw error;

    const at = clock.now();
    const retryAt = at + backoffMs(clock, consecutiveFailures, CREATE_BACKOFF);
    const createFailure = { message: messageOf(error), refused, at, retryAt, consecutiveFailures };
    this.memories.update(key, { createFailure });
    if (refused) observer.onProblem?.('create-refused');
    throw error;
  }

  private unreserve(key: string, { metadata, spec }: NewSlice): void {
    const { view } = this.context;
    for (const partition of partitionsOfSlice(spec)) view.creating.delete(partition);
    // A Slice that is in the cache has woken its neighbours itself.
    if (view.sliceByName(metadata.name)) return;
    // Waking the creator too would have it skip its backoff.
    wakeNeighbours(view, spec, (other) => (other === key ? undefined : this.wakeWorkload(other)));
  }
}

export function manifestsIn(changes: SliceChange[]): NewSlice[] {
  return changes.flatMap((change) => (change.kind === 'create' ? [change.manifest] : []));
}

function withUseCondition(slice: Slice, inUse: boolean, now: number): Slice {
  const wanted = inUse
    ? ({ status: 'True', reason: 'Claimed', message: 'A Workload has claimed this Slice' } as const)
    : ({
        status: 'False',
        reason: 'Idle',
        message: 'Kept for the next Workload that wants these partitions',
      } as const);
  return {
    ...slice,
    status: {
      conditions: setCondition(
        slice.status?.conditions,
        { type: IN_USE_CONDITION, ...wanted },
        now,
      ),
    },
  };
}
