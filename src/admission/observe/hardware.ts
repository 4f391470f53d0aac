import { findCondition } from '../../conditions/conditions.js';
import type { Clock } from '../../kube/clock.js';
import type { Index } from '../../kube/store.js';
import { keyOf, type KubeObject } from '../../kube/types.js';
import { partitionIdOf, partitionsOfNode } from '../../node/labels.js';
import { isSuspect, markOf } from '../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../node/trim.js';
import { judgeCube } from '../../node/trouble.js';
import { isForeign, isOwnedBy, isProbe, ownerOf } from '../../slice/ownership.js';
import { isTerminating } from '../../slice/phase.js';
import { CUBE, partitionKey } from '../../slice/shape.js';
import type { Slice } from '../../slice/slice.js';
import { isAdmitted, stageOf } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';
import { EVIDENCE_SPAN_MS } from '../decide/hardware/blame.js';
import { showsFailure } from '../decide/hardware/crashes.js';
import type { Crash, HardwareSnapshot } from '../decide/hardware/plan.js';
import { unprobedIn } from '../decide/hardware/suspects.js';
import { repairsOf } from '../decide/replicas/record.js';
import type { FailureHistory } from './failure-history.js';
import type { ClusterView } from './view.js';
import { onNodeChange } from './wake.js';

/** The indexes that let the hardware be observed without a look at every Node. */
export class HardwareView {
  private readonly nodesByMark: Index<TrimmedNode>;
  private readonly slicesByMaker: Index<Slice>;
  private fleetNodes = 0;
  private readonly troubledCubes = new Set<string>();
  private readonly changedCubes = new Set<string>();
  /** By the Slice's UID, oldest first. A standby keeps them too, so only a restart forgets them. */
  private readonly crashes = new Map<string, Crash & { isReported?: boolean }>();

  /** With `followsCrashes` off, a failure that shows only after its job has ended goes unnoticed. */
  constructor(
    private readonly view: ClusterView,
    private readonly history: FailureHistory,
    private readonly clock: Pick<Clock, 'now'>,
    followsCrashes: boolean,
  ) {
    const { nodes, slices, workloads } = view.stores;
    this.nodesByMark = nodes.index((node) =>
      markOf(node) ? (isSuspect(node) ? ['any', 'suspect'] : ['any']) : [],
    );
    this.slicesByMaker = slices.index((slice) =>
      isTerminating(slice) ? [] : isProbe(slice) ? ['probe'] : isForeign(slice) ? ['hand'] : [],
    );
    const counts = (node?: KubeObject): number => +(!!node && partitionsOfNode(node).length > 0);
    nodes.onChange((before, after) => (this.fleetNodes += counts(after) - counts(before)));
    onNodeChange(view, (node) => {
      const cube = partitionIdOf(node, CUBE);
      if (cube) this.changedCubes.add(cube);
    });
    if (!followsCrashes) return;
    workloads.onChange((before, after) => {
      if (before && after && hasJustCrashed(before, after)) this.noteCrash(after);
    });
    slices.onChange((_before, after) => after && this.followCrashed(after));
  }

  /** While this is so, any job or Slice that leaves may let a probe begin. */
  get hasSuspects(): boolean {
    return this.nodesByMark.count('suspect') + unprobedIn(this.history.current).size > 0;
  }

  get hasHandMadeSlices(): boolean {
    return this.slicesByMaker.count('hand') > 0;
  }

  hasCrashed({ metadata }: Slice): boolean {
    return this.crashes.has(metadata.uid);
  }

  observe(isHistoryLoaded: boolean): HardwareSnapshot {
    const { view, history, crashes } = this;
    for (const cube of this.changedCubes) {
      const nodes = view.nodesIn(partitionKey(CUBE, cube));
      if (nodes.length > 0 && judgeCube(nodes).outage) this.troubledCubes.add(cube);
      else this.troubledCubes.delete(cube);
    }
    this.changedCubes.clear();
    this.forgetOldCrashes();
    return {
      now: this.clock.now(),
      cluster: view,
      history: history.current,
      isHistoryLoaded,
      fleetNodes: this.fleetNodes,
      marked: this.nodesByMark.get('any'),
      troubledCubes: [...this.troubledCubes],
      probes: this.slicesByMaker.get('probe'),
      handMade: this.slicesByMaker.get('hand'),
      crashes: [...crashes.values()].map((crash) => {
        const { metadata } = crash.workload;
        const workload = view.stores.workloads.get(keyOf(metadata));
        return workload?.metadata.uid === metadata.uid
          ? { ...crash, workload }
          : { ...crash, isGone: true };
      }),
      repairsOf: (key) => {
        const workload = view.stores.workloads.get(key);
        return workload ? repairsOf(workload) : [];
      },
      isReported: (slice) =>
        crashes.get(slice.metadata.uid)?.isReported ?? history.isReported(slice),
    };
  }

  /** The Slice of a crash may be gone, and then nothing else remembers that it was reported. */
  noteReported({ metadata }: Slice): void {
    const crash = this.crashes.get(metadata.uid);
    if (crash) crash.isReported = true;
  }

  private noteCrash(workload: Workload): void {
    this.forgetOldCrashes();
    const at = this.clock.now();
    for (const slice of this.view.slicesOf(keyOf(workload.metadata))) {
      if (!isOwnedBy(slice, workload.metadata) || !this.history.hasBeenReady(slice)) continue;
      this.crashes.delete(slice.metadata.uid);
      this.crashes.set(slice.metadata.uid, { slice, workload, at });
    }
  }

  private followCrashed(slice: Slice): void {
    const crash = this.crashes.get(slice.metadata.uid);
    if (crash && !showsFailure(crash.slice)) {
      // Once the next job has the Slice, that job's plan reports what becomes of it.
      if (ownerOf(slice) && !isOwnedBy(slice, crash.workload.metadata))
        this.crashes.delete(slice.metadata.uid);
      else crash.slice = slice;
    }
  }

  private forgetOldCrashes(): void {
    for (const [uid, { at }] of this.crashes) {
      if (this.clock.now() <= at + EVIDENCE_SPAN_MS) return;
      this.crashes.delete(uid);
    }
  }
}

/** It was running, and has ended in failure, or Kueue has evicted it for one of its Nodes. */
export function hasJustCrashed(before: Workload, after: Workload): boolean {
  if (stageOf(before) !== 'reserved' || !isAdmitted(before)) return false;
  const reasonOf = (type: string): string | undefined =>
    findCondition(after.status?.conditions, type)?.reason;
  return stageOf(after) === 'finished'
    ? reasonOf('Finished') === 'Failed'
    : stageOf(after) !== 'reserved' && reasonOf('Evicted') === 'NodeFailures';
}
