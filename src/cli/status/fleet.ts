import type { Stores } from '../../admission/observe/caches.js';
import { counted } from '../../text/wording.js';
import { BLOCK_LABEL, partitionsOfNode } from '../../node/labels.js';
import { isProbe } from '../../slice/ownership.js';
import { describeState } from '../../slice/phase.js';
import { isDrained, quarantinedUntil } from '../../node/quarantine-marks.js';
import {
  judgeCube,
  type JudgedNode,
  nodesByCube,
  type Outage,
  type Trouble,
} from '../../node/trouble.js';
import type { TrimmedNode } from '../../node/trim.js';
import { CUBE_CHIPS } from '../../slice/shape.js';
import { partitionsOfSlice, type Slice } from '../../slice/slice.js';
import { groupBy, sorted } from '../inspect/collections.js';
import { type SliceUse, useOf } from '../inspect/slice-use.js';
import { stampOf } from '../inspect/time.js';
import { type Fit, largestFit } from './largest-fit.js';

/** When Slices could not be read, `unknown` stands for every state that depends on them. */
export type ChipState = SliceUse | 'free' | Exclude<Outage, 'probing'> | 'unknown';
export type CubeState = ChipState | 'partly-used';

export interface Cube {
  id: string;
  state: CubeState;
  slices: string[];
  /** Why it is failed or out of service, even while a job still runs there. */
  detail: string | null;
}

export interface FleetReport {
  /** `largestFit` is null if nothing fits, or if Slices could not be read. */
  blocks: { id: string | null; cubes: Cube[]; largestFit: Fit | null }[];
  chips: Record<ChipState | 'total', number>;
  /** Free and idle chips in cubes of which a job has a part. Only a sub-slice can use them. */
  strandedChips: number;
}

interface Use extends JudgedNode {
  slices: Slice[];
  state: ChipState;
}

/** Where the nodes of a cube, or the Slices of a node, differ, the first of these is shown. */
const PRECEDENCE: ChipState[] = [
  'failed',
  'quarantined',
  'unhealthy',
  'held',
  'forming',
  'in-use',
  'releasing',
  'idle',
  'unknown',
];
const PROBING = 'held until a probe has tested it';

export function surveyFleet(stores: Stores, slicesAreKnown: boolean): FleetReport {
  const slicesOn = groupBy(stores.slices.list(), ({ spec }) => partitionsOfSlice(spec));
  const cubes = nodesByCube(stores.nodes.list());
  const chips: FleetReport['chips'] = {
    total: cubes.size * CUBE_CHIPS,
    'in-use': 0,
    forming: 0,
    idle: 0,
    releasing: 0,
    failed: 0,
    unhealthy: 0,
    quarantined: 0,
    held: 0,
    unknown: 0,
    free: 0,
  };
  let strandedChips = 0;
  const surveyed = sorted(cubes).map(([id, nodes]) => {
    const judged = judgeCube(nodes);
    const uses = judged.nodes.map((one): Use => {
      const slices = partitionsOfNode(one.node).flatMap((key) => slicesOn.get(key) ?? []);
      return { ...one, slices, state: nodeState(one, slices, slicesAreKnown) };
    });
    for (const use of uses) chips[use.state] += use.chips;
    chips.unhealthy += judged.missingChips;
    const available = uses.filter(({ state }) => state === 'free' || state === 'idle');
    if (uses.some(({ state }) => state === 'in-use' || state === 'forming'))
      for (const use of available) strandedChips += use.chips;
    return {
      block: nodes[0]!.metadata.labels?.[BLOCK_LABEL],
      cube: cubeOf(id, uses, judged.missingNodes),
      nodes,
      available: new Set(available.map(({ node }) => node)),
    };
  });
  const blocks = sorted(groupBy(surveyed, ({ block }) => [block ?? ''])).map(([id, members]) => ({
    id: id || null,
    cubes: members.map(({ cube }) => cube),
    largestFit: largestFit(members),
  }));
  return { blocks, chips, strandedChips };
}

function nodeState({ troubles }: JudgedNode, slices: Slice[], slicesAreKnown: boolean): ChipState {
  const use = foremost(slices.filter((slice) => !isProbe(slice)).map(useOf));
  if (use === 'failed' || use === 'in-use' || use === 'forming') return use;
  const outage = troubles[0]?.outage ?? (slices.some(isProbe) ? 'probing' : undefined);
  if (outage) return outage === 'probing' ? 'quarantined' : outage;
  return use ?? (slicesAreKnown ? 'free' : 'unknown');
}

function cubeOf(id: string, uses: Use[], missingNodes: number): Cube {
  const states = uses.map(({ state }) => state);
  if (missingNodes > 0) states.push('unhealthy');
  const first = foremost(states) ?? 'free';
  const isPartial = first === 'in-use' && states.some((state) => state !== first);
  const culprit = uses.find(({ state }) => state === first);
  const worst = culprit ? detailOf(culprit) : `it lacks ${counted(missingNodes, 'node')}`;
  // An operator's hold is never hidden, and neither is trouble under a job that still runs.
  const troubles = uses.flatMap(({ node, troubles }) => troubles.map((one) => ({ node, ...one })));
  const also = troubles.find(({ cause }) => cause === 'hold') ?? (worst ? undefined : troubles[0]);
  const details = new Set([worst ?? [], also ? describeTrouble(also.node, also) : []].flat());
  return {
    id,
    state: isPartial ? 'partly-used' : first,
    slices: [...new Set(uses.flatMap(({ slices }) => slices.map(({ metadata }) => metadata.name)))],
    detail: [...details].join('; ') || null,
  };
}

function detailOf({ node, slices, troubles }: Use): string | undefined {
  const failed = slices.find((slice) => !isProbe(slice) && useOf(slice) === 'failed');
  if (failed) return `Slice ${failed.metadata.name} is ${describeState(failed)}`;
  if (troubles[0]) return describeTrouble(node, troubles[0]);
  return slices.some(isProbe) ? PROBING : undefined;
}

function describeTrouble(node: TrimmedNode, { cause, detail }: Trouble): string {
  const named = `Node ${node.metadata.name}`;
  return {
    quarantine: `quarantined until ${stampOf(quarantinedUntil(node)) ?? 'the controller lifts it'}`,
    label: `GKE labels ${detail}`,
    'not-ready': `${named} is NotReady`,
    unfit: `${named} ${detail}`,
    suspect: PROBING,
    hold: `${isDrained(node) ? 'drained' : 'held'} for maintenance, until slicegate cubes release`,
    maintenance: `${named} is under GKE's maintenance`,
    cordon: `${named} is cordoned`,
  }[cause];
}

function foremost(states: ChipState[]): ChipState | undefined {
  return PRECEDENCE.find((state) => states.includes(state));
}
