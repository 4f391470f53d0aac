import { SOURCES } from '../../admission/observe/caches.js';
import { ownerKeyOf } from '../../admission/observe/view.js';
import { sleep, systemClock } from '../../kube/clock.js';
import type { Store } from '../../kube/store.js';
import { withHold } from '../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../node/trim.js';
import { drainingSince, isForeign, OWNER_POD_SET } from '../../slice/ownership.js';
import { isTerminating } from '../../slice/phase.js';
import { type Slice, SLICES } from '../../slice/slice.js';
import { isAdmitted, stageOf } from '../../workload/lifecycle.js';
import { readRecovery } from '../../workload/recovery.js';
import type { Workload } from '../../workload/workload.js';
import { hides, Reader } from '../inspect/reader.js';
import { jobsOn, sliceRow, type SliceRow, slicesOn } from './detail.js';
import { readCube } from './find.js';
import { changeNodes, type ServiceReport, standingReason } from './service.js';

type Fate = 'move' | 'retry' | 'delete' | 'leaving' | 'stays';

/** The output of `cubes drain -o json`: see docs/reference/cubes.md. */
export interface DrainReport extends Omit<ServiceReport, 'action'> {
  action: 'drain';
  result: 'planned' | 'drained' | 'timed-out' | 'blocked' | 'unknown' | 'failed';
  /** Those that are still on the cube. */
  slices: (SliceRow & { fate: Fate })[];
}

export interface DrainOptions {
  reason?: string;
  dryRun?: boolean;
  /** Undefined or 0 waits for ever. */
  timeoutMs?: number;
  /** It is called at first, and whenever what is left has changed. */
  onProgress(left: DrainReport['slices']): void;
}

const POLL_MS = 1000;

/** Marks the cube's Nodes, which has the controller empty it, and waits until no Slice is left. */
export async function drain(
  reader: Reader,
  typedId: string,
  options: DrainOptions,
): Promise<DrainReport> {
  const { id, nodes: members } = await readCube(reader, typedId);
  const nodes = options.dryRun
    ? members.map(({ metadata: { name } }) => ({ name, result: 'unchanged' as const, error: null }))
    : await changeNodes(reader, members, (node) =>
        withHold(node, options.reason ?? standingReason(node), true),
      );
  const hasFailed = nodes.some(({ result }) => result === 'failed');
  const workloads = await reader.load(SOURCES.workloads);
  const end =
    options.dryRun || hasFailed
      ? ({
          result: hasFailed ? 'failed' : 'planned',
          slices: await slicesLeft(reader, members, workloads),
        } as const)
      : await untilEmpty(reader, members, workloads, options);
  const jobs = await jobsOn(reader, members);
  return { action: 'drain', id, ...end, nodes, jobs, gaps: reader.gaps };
}

async function untilEmpty(
  reader: Reader,
  nodes: TrimmedNode[],
  workloads: Store<Workload>,
  options: DrainOptions,
): Promise<Pick<DrainReport, 'result' | 'slices'>> {
  const deadline = options.timeoutMs ? Date.now() + options.timeoutMs : Infinity;
  let shown = '';
  for (; ; await sleep(systemClock, Math.min(POLL_MS, deadline - Date.now()))) {
    const attempt = new Reader(reader.api);
    const slices = await slicesLeft(attempt, nodes, workloads);
    const isLate = Date.now() >= deadline;
    if (hides(attempt.gaps, SLICES)) {
      // A list that failed says nothing of what is left, and the next may succeed.
      if (!isLate && attempt.gaps[0]!.cause === 'failed') continue;
      reader.note(attempt.gaps[0]!);
      return { result: 'unknown', slices };
    }
    if (slices.length === 0) return { result: 'drained', slices };
    if (slices.every(({ fate }) => fate === 'stays')) return { result: 'blocked', slices };
    const progress = slices.map(({ name, fate }) => `${name} ${fate}`).join();
    if (progress !== shown) options.onProgress(slices);
    shown = progress;
    if (isLate) return { result: 'timed-out', slices };
  }
}

async function slicesLeft(
  reader: Reader,
  nodes: TrimmedNode[],
  workloads: Store<Workload>,
): Promise<DrainReport['slices']> {
  return slicesOn(nodes, (await reader.load(SOURCES.slices)).list()).map((slice) => ({
    ...sliceRow(slice),
    fate: fateOf(slice, workloads.get(ownerKeyOf(slice) ?? '')),
  }));
}

function fateOf(slice: Slice, owner: Workload | undefined): Fate {
  if (isTerminating(slice)) return 'leaving';
  if (isForeign(slice)) return 'stays';
  if (!owner || stageOf(owner) !== 'reserved' || drainingSince(slice) !== undefined)
    return 'delete';
  const podSet = slice.metadata.annotations?.[OWNER_POD_SET];
  const { template } = owner.spec.podSets.find(({ name }) => name === podSet) ?? {};
  return isAdmitted(owner) && readRecovery(template) === 'repair' ? 'move' : 'retry';
}
