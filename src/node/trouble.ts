// The one judge of whether hardware is in service. The controller, `status`, `cubes` and the metrics
// all ask it, and only put its answer into their own words.

import {
  CHIPS_ON_A_HOST,
  CUBE,
  CUBE_CHIPS,
  PARTITION_SHAPES,
  type PartitionShape,
} from '../slice/shape.js';
import type { KubeObject } from '../kube/types.js';
import { unfitnessOf } from './fitness.js';
import { partitionIdOf, partitionStateOf } from './labels.js';
import { isUnderMaintenance } from './maintenance.js';
import {
  hasQuarantineTaint,
  HOLD_KEY,
  isHeld,
  markOf,
  QUARANTINE_KEY,
} from './quarantine-marks.js';
import type { TrimmedNode } from './trim.js';

/** The ways of being out of service, worst first. */
export const OUTAGES = ['quarantined', 'unhealthy', 'probing', 'held'] as const;
export type Outage = (typeof OUTAGES)[number];

/** Each cause with its outage, worst first. */
const CAUSES = {
  quarantine: 'quarantined',
  label: 'unhealthy',
  'not-ready': 'unhealthy',
  unfit: 'unhealthy',
  suspect: 'probing',
  hold: 'held',
  maintenance: 'held',
  cordon: 'held',
} as const satisfies Record<string, Outage>;
export type Cause = keyof typeof CAUSES;
export const CAUSE_ORDER = Object.keys(CAUSES) as Cause[];

/** One reason why no new job can use a Node. */
export interface Trouble {
  cause: Cause;
  outage: Outage;
  /** For `label`, what GKE says. For `unfit`, words that follow the Node's name. Otherwise empty. */
  detail: string;
}

export interface JudgedNode {
  node: TrimmedNode;
  chips: number;
  /** Worst first. A Node that has none is in service. */
  troubles: Trouble[];
}

export interface JudgedCube {
  nodes: JudgedNode[];
  missingNodes: number;
  /** With those of `nodes`, they make 64. */
  missingChips: number;
  /** The worst of its Nodes'. A cube that lacks a Node is unhealthy. */
  outage?: Outage;
}

const HOSTS_IN_A_CUBE = CUBE_CHIPS / CHIPS_ON_A_HOST;

/** A cached Node never changes, and the metrics ask about every one of them each second. */
const judged = new WeakMap<TrimmedNode, Trouble[]>();
const NONE: Trouble[] = [];

export function troublesOf(node: TrimmedNode): Trouble[] {
  const troubles = judged.get(node) ?? judgeNode(node);
  judged.set(node, troubles);
  return troubles;
}

export function judgeCube(nodes: TrimmedNode[]): JudgedCube {
  const missingNodes = nodes.length === 0 ? HOSTS_IN_A_CUBE : missingHosts(nodes, CUBE_CHIPS);
  const chipsBefore = (at: number): number =>
    Math.round((at * CUBE_CHIPS) / (nodes.length + missingNodes));
  const all = nodes.map((node, at) => ({
    node,
    chips: chipsBefore(at + 1) - chipsBefore(at),
    troubles: troublesOf(node),
  }));
  const outage = OUTAGES.find(
    (one) =>
      (one === 'unhealthy' && missingNodes > 0) ||
      all.some(({ troubles }) => troubles[0]?.outage === one),
  );
  return { nodes: all, missingNodes, missingChips: missingNodes * CHIPS_ON_A_HOST, outage };
}

/** By the cube's id. A Node that is in no cube is left out. */
export function nodesByCube(nodes: TrimmedNode[]): Map<string, TrimmedNode[]> {
  const cubes = new Map<string, TrimmedNode[]>();
  for (const node of nodes) {
    const cube = partitionIdOf(node, CUBE);
    if (cube && !cubes.get(cube)?.push(node)) cubes.set(cube, [node]);
  }
  return cubes;
}

/** How many nodes a partition of this many chips lacks. */
export function missingHosts(nodes: KubeObject[], chips: number): number {
  return hasRealHosts(nodes) ? Math.max(0, chips / CHIPS_ON_A_HOST - nodes.length) : 0;
}

/** A cube that has no one-host partitions may be a test cluster's, on any number of nodes. */
function hasRealHosts(nodes: KubeObject[]): boolean {
  return nodes.some((node) => partitionIdOf(node, '2x2x1'));
}

/** The largest of the Node's partitions, up to this shape, that GKE calls broken. */
export function brokenShapeOf(
  node: KubeObject,
  upTo: PartitionShape = CUBE,
): PartitionShape | undefined {
  return PARTITION_SHAPES.slice(0, PARTITION_SHAPES.indexOf(upTo) + 1).findLast((shape) =>
    ['UNHEALTHY', 'INCOMPLETE'].includes(partitionStateOf(node, shape) ?? ''),
  );
}

/** The state that GKE gives the Node's cube, unless it calls a smaller partition of it broken. */
export function healthOf(node: KubeObject): string | undefined {
  return partitionStateOf(node, brokenShapeOf(node) ?? CUBE);
}

function judgeNode(node: TrimmedNode): Trouble[] {
  const mark = markOf(node) ?? (hasQuarantineTaint(node) ? 'quarantined' : undefined);
  // The webhook keeps pods off a cube in any state but these two.
  const isUsable = ['HEALTHY', 'DEGRADED'].includes(healthOf(node) ?? 'HEALTHY');
  const found: Record<Cause, boolean | string | undefined> = {
    quarantine: mark === 'quarantined',
    label: !isUsable && `a ${brokenShapeOf(node) ?? CUBE} partition ${healthOf(node)}`,
    'not-ready': node.notReadySince !== undefined,
    unfit: otherUnfitness(node),
    suspect: mark === 'suspect',
    hold: isHeld(node),
    maintenance: isUnderMaintenance(node),
    cordon: node.spec?.unschedulable,
  };
  const troubles = CAUSE_ORDER.filter((cause) => found[cause]).map((cause) => ({
    cause,
    outage: CAUSES[cause],
    detail: typeof found[cause] === 'string' ? found[cause] : '',
  }));
  return troubles.length > 0 ? troubles : NONE;
}

/** What else keeps every TPU pod off it. A taint that a ResourceFlavor may tolerate does not. */
function otherUnfitness(node: TrimmedNode): string | undefined {
  const taints = node.spec?.taints?.filter(({ key }) => key !== QUARANTINE_KEY && key !== HOLD_KEY);
  const rest = { ...node, spec: { taints }, notReadySince: undefined };
  return unfitnessOf(rest, { hasUnknownTolerations: true, chips: CHIPS_ON_A_HOST })?.detail;
}
