import { keyOf } from '../../kube/types.js';
import { hostnameOf } from '../../node/labels.js';
import type { TrimmedNode } from '../../node/trim.js';
import { judgeCube, type JudgedNode, nodesByCube } from '../../node/trouble.js';
import { drainingSince, isForeign, isIdle, isOwnedBy, ownerOf } from '../../slice/ownership.js';
import { isBroken, isTerminating, phaseOf } from '../../slice/phase.js';
import type { Slice } from '../../slice/slice.js';
import { readDemands } from '../../workload/demands.js';
import { isAdmitted } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';
import { replicaCounts } from '../decide/replicas/elastic.js';
import { isOpen, repairsOf } from '../decide/replicas/record.js';
import { hostnamesOf, replicasOf } from '../decide/replicas/replica.js';
import { type ClusterView, ownerKeyOf } from '../observe/view.js';
import { slicesOver } from '../observe/wake.js';

/** The states in which a job holds the chips. */
export const JOB_STATES = ['running', 'forming', 'repairing', 'stalled', 'draining'] as const;
export const CHIP_STATES = [...JOB_STATES, 'idle', 'free', 'unusable'] as const;

export interface ChipUse {
  state: (typeof CHIP_STATES)[number];
  /** The job that holds the chips, if it is known. */
  workload?: Workload;
  /** They are free or idle, in a cube of which a job has a part. */
  isStranded?: boolean;
}

/** What is the same for each of a job's nodes. */
interface JobFacts {
  isOurs: boolean;
  hasPods: boolean;
  /** Hostnames. */
  underRepair: Set<string | undefined>;
  /** A replica is broken, and the others cannot train without it. */
  isStalled: boolean;
}

/** Calls `count` so that each chip of each cube is counted exactly once. */
export function countChips(view: ClusterView, count: (use: ChipUse, chips: number) => void): void {
  const jobs = new Map<Workload, JobFacts>();
  const factsOf = (workload: Workload): JobFacts =>
    jobs.get(workload) ?? jobs.set(workload, jobFacts(workload, view)).get(workload)!;
  for (const members of nodesByCube(view.stores.nodes.list()).values()) {
    const { nodes, missingChips } = judgeCube(members);
    const uses = nodes.map((one) => heldUse(one.node, view, factsOf) ?? unheldUse(one, view));
    const isPartlyUsed = uses.some(({ state }, at) =>
      state === 'unusable'
        ? slicesOver(view, members[at]!).some(isForeign)
        : state !== 'draining' && !isAvailable(state),
    );
    uses.forEach((use, at) => {
      const isStranded = isPartlyUsed && isAvailable(use.state);
      count(isStranded ? { ...use, isStranded } : use, nodes[at]!.chips);
    });
    if (missingChips > 0) count({ state: 'unusable' }, missingChips);
  }
}

function isAvailable(state: ChipUse['state']): boolean {
  return state === 'free' || state === 'idle';
}

function jobFacts(workload: Workload, view: ClusterView): JobFacts {
  const key = keyOf(workload.metadata);
  const repairs = repairsOf(workload).filter(isOpen);
  const open = new Set(repairs.flatMap((one) => [one.hosts, one.move?.hosts]));
  const brokenSlices = view
    .slicesOf(key)
    .filter((slice) => isOwnedBy(slice, workload.metadata) && isBroken(slice));
  // A repair that has just begun still has its broken Slice.
  const down = Math.max(repairs.filter(({ isRestart }) => !isRestart).length, brokenSlices.length);
  const demands = open.size > 0 ? readDemands(workload, { shapeFromSelector: true }).demands : [];
  const replicas = demands.flatMap((demand) => replicasOf(workload, demand).replicas ?? []);
  return {
    isOurs: view.observe(key, 0).checks.length > 0,
    hasPods: view.podsOf(key).length > 0,
    isStalled: down > 0 && down > dispensableReplicas(workload),
    underRepair: new Set(
      replicas.flatMap(({ hosts, placement }) => (open.has(hosts) ? hostnamesOf(placement) : [])),
    ),
  };
}

function dispensableReplicas(workload: Workload): number {
  return replicaCounts(workload).reduce((sum, { total, least }) => sum + total - least, 0);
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
    const { isOurs, hasPods, underRepair, isStalled } = factsOf(workload);
    if (underRepair.has(hostnameOf(node))) return 'repairing';
    if (!isAdmitted(workload)) return isOurs ? 'forming' : undefined;
    const own = slices.find((slice) => isOwnedBy(slice, workload.metadata));
    // A job can bring its own Slice, and then only its pods show that it runs.
    if (!own) return hasReadyPod ? 'running' : undefined;
    if (isLeaving(own) || isBroken(own)) return 'draining';
    if (isStalled) return 'stalled';
    // Until its pod is ready, a job holds the chips without using them.
    return phaseOf(own) !== 'forming' && (hasReadyPod || !hasPods) ? 'running' : 'forming';
  };
  const uses = placed.flatMap((workload): ChipUse[] => {
    const state = stateIn(workload);
    return state ? [{ state, workload }] : [];
  });
  return uses.find(({ state }) => state === 'running') ?? uses[0];
}

function unheldUse({ node, troubles }: JudgedNode, view: ClusterView): ChipUse {
  const slices = slicesOver(view, node);
  const released = slices.find((slice) => ownerOf(slice) || isLeaving(slice));
  if (released || view.podsOn(node.metadata.name).length > 0) {
    const owner = released && view.stores.workloads.get(ownerKeyOf(released) ?? '');
    return { state: 'draining', workload: owner };
  }
  // No queued job can have the nodes of a probe, or of a Slice that was made by hand.
  const isBlocked = slices.some((slice) => !isIdle(slice) || isBroken(slice));
  if (isBlocked || troubles.length > 0) return { state: 'unusable' };
  return { state: slices.length > 0 ? 'idle' : 'free' };
}

function isLeaving(slice: Slice): boolean {
  return isTerminating(slice) || drainingSince(slice) !== undefined;
}
