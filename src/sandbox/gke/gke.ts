import type { Condition } from '../../conditions/conditions.js';
import { Cache } from '../../kube/cache.js';
import type { KubeClient } from '../../kube/client.js';
import { isConflict } from '../../kube/errors.js';
import type { Slice } from '../../slice/slice.js';
import { conditionOf, holds, putCondition } from '../conditions.js';
import { CUSTOM } from '../kinds.js';
import { CUBE } from '../labels.js';
import { edit, Loop } from '../loop.js';
import { Hardware, partitionShapeOf } from './hardware.js';
import { enforceSliceRules } from './slice-rules.js';

export interface GkeOptions {
  /** From `ACTIVATING` to `ACTIVE`. */
  formMs?: number | ((slice: Slice) => number);
  /** From `DEACTIVATING` until the Slice is gone. */
  drainMs?: number;
  /** Between attempts for a Slice that asks for retries. */
  retryMs?: number;
  /** Whether formed Slices label their Nodes, which costs a write for each. */
  labelNodes?: boolean;
  /** Whether the API server refuses bad names and shapes, and changes to a spec. */
  enforceRules?: boolean;
  /** Slices for which this is false are left alone. */
  manages?: (slice: Slice) => boolean;
}

/** A partition id, or the start of one, such as a fleet's prefix. `''` is every partition. */
type PartitionPrefix = string;
type Undo = () => void;
type Fault = { where: PartitionPrefix } & (
  { kind: 'hold-forming' | 'hold-draining' } | { kind: 'fail'; reason: string; message: string }
);

/** GKE's own words. */
export const PARTITION_FAILED = 'Partition is in failed state';
const FINALIZER = 'accelerator.gke.io/slice-finalizer';
const STATUS_OF: Record<string, Condition['status']> = {
  ACTIVE: 'True',
  ACTIVE_DEGRADED: 'True',
  SliceNotCreated: 'Unknown',
  SliceHealthProbeFailed: 'Unknown',
  UNKNOWN: 'Unknown',
};

export async function startGke(api: KubeClient, options: GkeOptions = {}): Promise<Gke> {
  const gke = new Gke(api, options);
  await gke.start();
  return gke;
}

/** Stands in for the side of GKE that forms and dismantles Slices, with failures on demand. */
export class Gke {
  /** Each Slice that began to form, in order. */
  readonly formations: Slice[] = [];
  /** Each time that a Slice was refused because another held its Nodes. */
  readonly collisions: { slice: string; holder: string }[] = [];
  readonly slices: Cache<Slice>;
  readonly loop = new Loop((name) => this.step(name));
  readonly hardware: Hardware;
  private readonly faults = new Set<Fault>();
  private readonly brokenHosts = new Set<{ host: string; noticeMs: number }>();
  /** When each Slice, by name, was first seen in its present state. */
  private readonly entered = new Map<string, { state: string; at: number }>();

  constructor(
    private readonly api: KubeClient,
    /** The delays may be changed at any time. */
    readonly options: GkeOptions,
  ) {
    this.hardware = new Hardware(api);
    this.slices = new Cache(api, CUSTOM.Slice);
    this.slices.onChange((before, after) => {
      if (before && before.metadata.uid !== after?.metadata.uid) {
        this.hardware.free(before);
        this.entered.delete(before.metadata.name);
      }
      if (after) this.loop.wake(after.metadata.name);
    });
  }

  async start(): Promise<void> {
    if (this.options.enforceRules ?? true) await enforceSliceRules(this.api);
    await Promise.all([this.slices.start(), this.hardware.nodes.start()]);
    for (const slice of this.slices.list()) if (holdsNodes(slice)) this.hardware.claim(slice);
    this.loop.start();
  }

  async stop(): Promise<void> {
    await this.loop.stop();
    await Promise.all([this.slices.stop(), this.hardware.nodes.stop()]);
  }

  /** Slices on these partitions stay `ACTIVATING` until the returned function is called. */
  holdForming(where: PartitionPrefix = ''): Undo {
    return this.inject({ kind: 'hold-forming', where });
  }

  /** Deleted Slices on these partitions stay `DEACTIVATING` until the returned function is called. */
  holdDraining(where: PartitionPrefix = ''): Undo {
    return this.inject({ kind: 'hold-draining', where });
  }

  /** Every Slice on these partitions fails to form, while their labels still say `HEALTHY`. */
  failForming(
    where: PartitionPrefix,
    { reason = 'FAILED', message = `a link in ${where} did not come up` } = {},
  ): Undo {
    return this.inject({ kind: 'fail', where, reason, message });
  }

  /** No Slice forms on this host. One that is there, or begins to form, fails after `noticeMs`. */
  breakHost(host: string, noticeMs: number): Undo {
    const broken = { host, noticeMs };
    this.brokenHosts.add(broken);
    this.wakeAll();
    return () => {
      this.brokenHosts.delete(broken);
      this.wakeAll();
    };
  }

  failSlice(name: string, message = 'a host was lost'): Promise<Slice> {
    return this.setState(name, 'FAILED', message);
  }

  /** Puts a Slice in any state. The status is the one that GKE gives that reason, unless passed. */
  async setState(
    name: string,
    reason: string,
    message = '',
    status?: Condition['status'],
  ): Promise<Slice> {
    for (;;) {
      await this.slices.refresh({ name });
      const slice = this.slices.get(name);
      if (!slice) throw new Error(`there is no Slice ${name}`);
      try {
        return await this.report(slice, reason, message, status);
      } catch (error) {
        if (!isConflict(error)) throw error;
      }
    }
  }

  private inject(fault: Fault): Undo {
    this.faults.add(fault);
    return () => {
      this.faults.delete(fault);
      this.wakeAll();
    };
  }

  private wakeAll(): void {
    for (const { metadata } of this.slices.list()) this.loop.wake(metadata.name);
  }

  private faultOn(slice: Slice, kind: Fault['kind']): Fault | undefined {
    return [...this.faults].find(
      (fault) =>
        fault.kind === kind && slice.spec.partitionIds.some((id) => id.startsWith(fault.where)),
    );
  }

  /** Makes one move. The write wakes the Slice for the next. */
  private async step(name: string): Promise<void> {
    const slice = this.slices.get(name);
    if (!slice || this.options.manages?.(slice) === false) return;
    const { deletionTimestamp, finalizers = [] } = slice.metadata;
    if (holdsNodes(slice)) this.hardware.claim(slice);
    if (deletionTimestamp)
      return finalizers.includes(FINALIZER) ? this.dismantle(slice) : undefined;
    if (!finalizers.includes(FINALIZER))
      return this.setFinalizers(slice, [...finalizers, FINALIZER]);
    return this.advance(slice);
  }

  private async advance(slice: Slice): Promise<void> {
    const { name, annotations } = slice.metadata;
    const state = stateOf(slice);
    const retries = annotations?.['slice.gke.io/retry-on-failure'] === 'true';
    const broken = [...this.brokenHosts].find(({ host }) => this.hardware.holderOf(host) === name);
    if (broken && (state === 'ACTIVATING' || holds(slice, 'Ready'))) {
      if (this.hasWaited(slice, broken.noticeMs))
        await this.report(slice, 'FAILED', PARTITION_FAILED);
    } else if (state === undefined) await this.report(slice, 'SliceNotCreated');
    else if (state === 'SliceNotCreated') await this.beginForming(slice);
    else if (state === 'ACTIVATING') await this.finishForming(slice);
    else if (state === 'SliceCreationFailed') {
      this.hardware.free(slice);
      if (retries && this.hasWaited(slice, this.options.retryMs ?? 500))
        await this.beginForming(slice);
    } else if (holds(slice, 'Ready') && !holds(slice, 'NodeLabeled')) await this.label(slice, true);
  }

  private async beginForming(slice: Slice): Promise<void> {
    // The Nodes may be newer than their watch.
    if (this.hardware.flawOf(slice)) await this.hardware.nodes.catchUp();
    const flaw = this.hardware.flawOf(slice);
    const holder = flaw ? undefined : this.hardware.claim(slice);
    this.entered.delete(slice.metadata.name);
    if (holder) this.collisions.push({ slice: slice.metadata.name, holder });
    if (flaw || holder) {
      await this.report(slice, 'SliceCreationFailed', flaw ?? `its nodes are held by ${holder}`);
      // Starts the wait for a retry, which a report that changes nothing would not.
      this.loop.wake(slice.metadata.name);
    } else this.formations.push(await this.report(slice, 'ACTIVATING'));
  }

  private async finishForming(slice: Slice): Promise<void> {
    const { formMs = 0 } = this.options;
    if (!this.hasWaited(slice, typeof formMs === 'number' ? formMs : formMs(slice))) return;
    if (this.faultOn(slice, 'hold-forming')) return;
    const fault = this.faultOn(slice, 'fail');
    if (fault?.kind === 'fail') await this.report(slice, fault.reason, fault.message);
    else await this.report(slice, 'ACTIVE');
  }

  private async dismantle(slice: Slice): Promise<void> {
    const lastState = partitionShapeOf(slice) === CUBE ? 'INCOMPLETE' : 'INACTIVE';
    if (stateOf(slice) === 'DEACTIVATING') {
      const drained = this.hasWaited(slice, this.options.drainMs ?? 0);
      if (drained && !this.faultOn(slice, 'hold-draining')) await this.report(slice, lastState);
    } else if (stateOf(slice) !== lastState) await this.report(slice, 'DEACTIVATING');
    else {
      // Labels may be on the Nodes even though the write that says so lost a race.
      const unlabelled = await this.label(slice, false);
      const others = slice.metadata.finalizers!.filter((finalizer) => finalizer !== FINALIZER);
      // The Nodes are free before anyone can see that the Slice is gone.
      this.hardware.free(slice);
      await this.setFinalizers(unlabelled, others);
    }
  }

  /** Whether the Slice has been in its state for `ms`. If not, it is woken when it has. */
  private hasWaited(slice: Slice, ms: number): boolean {
    const { name } = slice.metadata;
    const state = stateOf(slice)!;
    if (this.entered.get(name)?.state !== state) this.entered.set(name, { state, at: Date.now() });
    const remaining = this.entered.get(name)!.at + ms - Date.now();
    if (remaining > 0) this.loop.wakeAfter(name, remaining);
    return remaining <= 0;
  }

  private async label(slice: Slice, present: boolean): Promise<Slice> {
    if (this.options.labelNodes === false) return slice;
    await this.hardware.label(slice, present);
    const condition = present
      ? ({ status: 'True', reason: 'NodeLabelIsAdded' } as const)
      : ({ status: 'False', reason: 'NodeLabelIsRemoved' } as const);
    const change = (draft: Slice): void =>
      putCondition(draft, { type: 'NodeLabeled', message: '', ...condition });
    return edit(this.slices, slice, change, 'status');
  }

  private report(
    slice: Slice,
    reason: string,
    message = '',
    status = STATUS_OF[reason] ?? 'False',
  ): Promise<Slice> {
    const ready = { type: 'Ready', status, reason, message };
    return edit(this.slices, slice, (draft) => putCondition(draft, ready), 'status');
  }

  private async setFinalizers(slice: Slice, finalizers: string[]): Promise<void> {
    await edit(this.slices, slice, (draft) => (draft.metadata.finalizers = finalizers));
  }
}

function stateOf(slice: Slice): string | undefined {
  return conditionOf(slice, 'Ready')?.reason;
}

/** For a Slice whose forming this process did not see. */
function holdsNodes(slice: Slice): boolean {
  return stateOf(slice) === 'ACTIVATING' || holds(slice, 'Ready') || holds(slice, 'NodeLabeled');
}
