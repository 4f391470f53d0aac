import { keyOf } from '../../kube/types.js';
import { unfitnessOf } from '../../node/fitness.js';
import { hostnameOf, partitionIdOf } from '../../node/labels.js';
import type { TrimmedNode } from '../../node/trim.js';
import { drainingSince, isIdle, isOwnedBy, ownerOf } from '../../slice/ownership.js';
import { isBroken, isTerminating, phaseOf } from '../../slice/phase.js';
import { CUBE, CUBE_CHIPS } from '../../slice/shape.js';
import type { Slice } from '../../slice/slice.js';
import { readDemands } from '../../workload/demands.js';
import { isAdmitted } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';
import { unusableLabelOf } from '../decide/hardware/blame.js';
import { isOpen, repairsOf } from '../decide/replicas/record.js';
import { hostnamesOf, replicasOf } from '../decide/replicas/replica.js';
import { type ClusterView, ownerKeyOf } from '../observe/view.js';
import { slicesOver } from '../observe/wake.js';

export const CHIP_STATES = [
  'running',
  'forming',
  'repairing',
  'draining',
  'idle',
  'free',
  'unusable',
] as const;

export interface ChipUse {
  state: (typeof CHIP_STATES)[number];
  /** Set where a job holds the chips. */
  clusterQueue?: string;
}

/** What is the same for each of a job's nodes. */
interface JobFacts {
  isOurs: boolean;
  hasPods: boolean;
  /** Hostnames. */
  underRepair: Set<string | undefined>;
}

const CHIPS_ON_A_HOST = 4;

/** Calls `count` so that each chip of each cube is counted exactly once. */
export function countChips(view: ClusterView, count: (use: ChipUse, chips: number) => void): void {
  const cubes = new Map<string, TrimmedNode[]>();
  for (const node of view.stores.nodes.list()) {
    const cube = partitionIdOf(node, CUBE);
    if (cube && !cubes.get(cube)?.push(node)) cubes.set(cube, [node]);
  }
  const jobs = new Map<Workload, JobFacts>();
  const factsOf = (workload: Workload): JobFacts =>
    jobs.get(workload) ?? jobs.set(workload, jobFacts(workload, view)).get(workload)!;
  for (const nodes of cubes.values()) {
    // A cube that has no one-host partitions may be a test cluster's, on any number of nodes.
    const most = partitionIdOf(nodes[0]!, '2x2x1') ? CHIPS_ON_A_HOST : CUBE_CHIPS;
    const each = Math.min(most, CUBE_CHIPS / nodes.length);
    for (const node of nodes) count(heldUse(node, view, factsOf) ?? unheldUse(node, view), each);
    const missing = Math.round(CUBE_CHIPS - each * nodes.length);
    if (missing > 0) count({ state: 'unusable' }, missing);
  }
}

function jobFacts(workload: Workload, view: ClusterView): JobFacts {
  const key = keyOf(workload.metadata);
  const open = new Set(
    repairsOf(workload).flatMap((one) => (isOpen(one) ? [one.hosts, one.move?.hosts] : [])),
  );
  const demands = open.size > 0 ? readDemands(workload, { shapeFromSelector: true }).demands : [];
  const replicas = demands.flatMap((demand) => replicasOf(workload, demand).replicas ?? []);
  return {
    isOurs: view.observe(key, 0).checks.length > 0,
    hasPods: view.podsOf(key).length > 0,
    underRepair: new Set(
      replicas.flatMap(({ hosts, run }) => (open.has(hosts) ? hostnamesOf(run) : [])),
    ),
  };
}

/** The use of a Node on which Kueue has placed a job, unless that job is done with it. */
function heldUse(
  node: TrimmedNode,
  view: ClusterView,
  factsOf: (workload: Workload) => JobFacts,
): ChipUse | undefined {
  const placed = view.workloadsOn(hostnameOf(node) ?? '');
  if (placed.length === 0) return undefined;
  const slices = slicesOver(view, node);
  const hasReadyPod = view.podsOn(node.metadata.name).some(({ state }) => state === 'ready');
  const stateIn = (workload: Workload): ChipUse['state'] | undefined => {
    const { isOurs, hasPods, underRepair } = factsOf(workload);
    if (underRepair.has(hostnameOf(node))) return 'repairing';
    if (!isAdmitted(workload)) return isOurs ? 'forming' : undefined;
    const own = slices.find((slice) => isOwnedBy(slice, workload.metadata));
    // A job can bring its own Slice, and then only its pods show that it runs.
    if (!own) return hasReadyPod ? 'running' : undefined;
    if (isLeaving(own) || isBroken(own)) return 'draining';
    // Until its pod is ready, a job holds the chips without using them.
    return phaseOf(own) !== 'forming' && (hasReadyPod || !hasPods) ? 'running' : 'forming';
  };
  const uses = placed.flatMap((workload): ChipUse[] => {
    const state = stateIn(workload);
    return state ? [{ state, clusterQueue: queueOf(workload) }] : [];
  });
  return uses.find(({ state }) => state === 'running') ?? uses[0];
}

function unheldUse(node: TrimmedNode, view: ClusterView): ChipUse {
  const slices = slicesOver(view, node);
  const released = slices.find((slice) => ownerOf(slice) || isLeaving(slice));
  if (released || view.podsOn(node.metadata.name).length > 0) {
    const owner = released && view.stores.workloads.get(ownerKeyOf(released) ?? '');
    return { state: 'draining', clusterQueue: owner && queueOf(owner) };
  }
  // No queued job can have the nodes of a probe, or of a Slice that was made by hand.
  const isBlocked = slices.some((slice) => !isIdle(slice) || isBroken(slice));
  const isUnfit = unfitnessOf(node, { hasUnknownTolerations: true }) ?? unusableLabelOf(node);
  if (isBlocked || isUnfit) return { state: 'unusable' };
  return { state: slices.length > 0 ? 'idle' : 'free' };
}

function isLeaving(slice: Slice): boolean {
  return isTerminating(slice) || drainingSince(slice) !== undefined;
}

function queueOf(workload: Workload): string | undefined {
  return workload.status?.admission?.clusterQueue;
}
