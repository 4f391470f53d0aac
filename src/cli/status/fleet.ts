import type { Stores } from '../../admission/observe/view.js';
import { counted } from '../../text/wording.js';
import { unfitnessOf } from '../../node/fitness.js';
import type { TrimmedNode } from '../../node/trim.js';
import {
  BLOCK_LABEL,
  partitionIdOf,
  partitionsOfNode,
  partitionStateOf,
} from '../../node/labels.js';
import { isProbe } from '../../slice/ownership.js';
import { describeState } from '../../slice/phase.js';
import {
  hasQuarantineMarks,
  isHeld,
  isSuspect,
  quarantinedUntil,
} from '../../node/quarantine-marks.js';
import { CUBE, CUBE_CHIPS, SUB_SLICE_SHAPES } from '../../slice/shape.js';
import { partitionsOfSlice, type Slice } from '../../slice/slice.js';
import { CHIPS_ON_A_HOST, groupBy, hasRealHosts, sorted } from '../inspect/partitions.js';
import { type SliceUse, useOf } from '../inspect/slice-use.js';
import { stampOf } from '../inspect/time.js';
import { type Fit, largestFit } from './largest-fit.js';

/** When Slices could not be read, `unknown` stands for every state that depends on them. */
export type ChipState = SliceUse | 'free' | 'unhealthy' | 'quarantined' | 'unknown';
export type CubeState = ChipState | 'partly-used';

export interface Cube {
  id: string;
  state: CubeState;
  slices: string[];
  /** Why it is failed, unhealthy or quarantined. */
  detail: string | null;
}

export interface FleetReport {
  /** `largestFit` is null if nothing fits, or if Slices could not be read. */
  blocks: { id: string | null; cubes: Cube[]; largestFit: Fit | null }[];
  chips: Record<ChipState | 'total', number>;
}

interface Use {
  node: TrimmedNode;
  slices: Slice[];
  state: ChipState;
}

/** Where the nodes of a cube, or the Slices of a node, differ, the first of these is shown. */
const PRECEDENCE: ChipState[] = [
  'failed',
  'quarantined',
  'unhealthy',
  'forming',
  'in-use',
  'releasing',
  'idle',
  'unknown',
];

export function surveyFleet(stores: Stores, slicesAreKnown: boolean): FleetReport {
  const slicesOn = groupBy(stores.slices.list(), ({ spec }) => partitionsOfSlice(spec));
  const cubes = groupBy(stores.nodes.list(), (node) => [partitionIdOf(node, CUBE) ?? []].flat());
  const chips: FleetReport['chips'] = {
    total: cubes.size * CUBE_CHIPS,
    'in-use': 0,
    forming: 0,
    idle: 0,
    releasing: 0,
    failed: 0,
    unhealthy: 0,
    quarantined: 0,
    unknown: 0,
    free: 0,
  };
  const surveyed = sorted(cubes).map(([id, nodes]) => {
    const uses = nodes.map((node): Use => {
      const slices = partitionsOfNode(node).flatMap((partition) => slicesOn.get(partition) ?? []);
      return { node, slices, state: nodeState(node, slices, slicesAreKnown) };
    });
    const missing = addChips(chips, uses);
    const available = uses.filter(({ state }) => state === 'free' || state === 'idle');
    return {
      block: nodes[0]!.metadata.labels?.[BLOCK_LABEL],
      cube: cubeOf(id, uses, missing),
      nodes,
      available: new Set(available.map(({ node }) => node)),
    };
  });
  const blocks = sorted(groupBy(surveyed, ({ block }) => [block ?? ''])).map(([id, members]) => ({
    id: id || null,
    cubes: members.map(({ cube }) => cube),
    largestFit: largestFit(members),
  }));
  return { blocks, chips };
}

function nodeState(node: TrimmedNode, slices: Slice[], slicesAreKnown: boolean): ChipState {
  const use = foremost(slices.filter((slice) => !isProbe(slice)).map(useOf));
  if (use === 'failed' || use === 'in-use' || use === 'forming') return use;
  if (hasQuarantineMarks(node) || isHeld(node) || slices.some(isProbe)) return 'quarantined';
  if (whyUnusable(node)) return 'unhealthy';
  return use ?? (slicesAreKnown ? 'free' : 'unknown');
}

/** Why no TPU job can use the node. A taint that a ResourceFlavor may tolerate is no such reason. */
function whyUnusable(node: TrimmedNode): string | undefined {
  // The webhook keeps pods off a cube in any state but these two.
  const state = partitionStateOf(node, CUBE) ?? 'HEALTHY';
  if (state !== 'HEALTHY' && state !== 'DEGRADED') return `GKE labels it ${state}`;
  const shape = SUB_SLICE_SHAPES.find((shape) => partitionStateOf(node, shape) === 'UNHEALTHY');
  if (shape) return `GKE labels a ${shape} partition UNHEALTHY`;
  const unfit = unfitnessOf(node, { hasUnknownTolerations: true });
  return unfit && `Node ${node.metadata.name} ${unfit.detail}`;
}

/** Adds a cube's chips to the totals. Those of missing nodes are unhealthy, and are returned. */
function addChips(chips: FleetReport['chips'], uses: Use[]): number {
  const each = hasRealHosts([uses[0]!.node])
    ? Math.min(CHIPS_ON_A_HOST, CUBE_CHIPS / uses.length)
    : CUBE_CHIPS / uses.length;
  let [nodes, added] = [0, 0];
  for (const { state } of uses) {
    const soFar = Math.round(++nodes * each);
    chips[state] += soFar - added;
    added = soFar;
  }
  chips.unhealthy += CUBE_CHIPS - added;
  return CUBE_CHIPS - added;
}

function cubeOf(id: string, uses: Use[], missingChips: number): Cube {
  const states = uses.map(({ state }) => state);
  if (missingChips > 0) states.push('unhealthy');
  const first = foremost(states) ?? 'free';
  const isPartial = first === 'in-use' && states.some((state) => state !== first);
  const culprit = uses.find(({ state }) => state === first);
  return {
    id,
    state: isPartial ? 'partly-used' : first,
    slices: [...new Set(uses.flatMap(({ slices }) => slices.map(({ metadata }) => metadata.name)))],
    detail: culprit
      ? detailOf(culprit)
      : `it lacks ${counted(missingChips / CHIPS_ON_A_HOST, 'node')}`,
  };
}

function detailOf({ node, slices, state }: Use): string | null {
  if (state === 'unhealthy') return whyUnusable(node)!;
  if (state === 'quarantined') {
    if (isHeld(node)) return 'held for maintenance, until slicegate cubes release';
    if (isSuspect(node) || slices.some(isProbe)) return 'held until a probe has tested it';
    return `quarantined until ${stampOf(quarantinedUntil(node)) ?? 'the controller lifts it'}`;
  }
  const failed = slices.find((slice) => useOf(slice) === 'failed');
  return failed ? `Slice ${failed.metadata.name} is ${describeState(failed)}` : null;
}

function foremost(states: ChipState[]): ChipState | undefined {
  return PRECEDENCE.find((state) => states.includes(state));
}
