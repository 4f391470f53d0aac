import { listSome } from '../text/wording.js';
import type { Shape } from '../slice/shape.js';
import { assignedPods, domainsOf } from './assignment.js';
import { readRequest, type RequestOptions } from './request.js';
import type { PodSet, Workload } from './workload.js';

/** Pod sets that fill Slices of one shape together: a single one, or a pod-set group. */
export interface Demand {
  members: { podSet: PodSet; tpusPerPod: number }[];
  shape: Shape;
  toleratesDegraded: boolean;
}

export interface Demands {
  demands: Demand[];
  /** Pod sets with TPUs, no shape and no slice of their own. */
  shapeless: PodSet[];
  /** Why pod sets could not be read as a demand, each with its fix. */
  findings: string[];
}

/** The hosts of one Slice, in rank order, with the chips that the Slice's pods take on each. */
export type Placement = { hostname: string; chips: number }[];

export function readDemands(workload: Workload, options: RequestOptions): Demands {
  const result: Demands = { demands: [], shapeless: [], findings: [] };
  const groups = new Map<string, Demand>();
  for (const podSet of workload.spec.podSets) {
    if (assignedPods(workload, podSet) <= 0) continue;
    const request = readRequest(podSet.template, options);
    if (request.kind === 'invalid')
      result.findings.push(`Pod set ${podSet.name}: ${request.problem}`);
    if (request.kind === 'shapeless') result.shapeless.push(podSet);
    if (request.kind !== 'slices') continue;

    const { shape, tpusPerPod, toleratesDegraded } = request;
    const groupName = podSet.topologyRequest?.podSetGroupName;
    const group = groupName ? groups.get(groupName) : undefined;
    if (!group) {
      const demand = { members: [{ podSet, tpusPerPod }], shape, toleratesDegraded };
      result.demands.push(demand);
      if (groupName) groups.set(groupName, demand);
    } else if (group.shape.name === shape.name) {
      group.members.push({ podSet, tpusPerPod });
      group.toleratesDegraded &&= toleratesDegraded;
    } else {
      result.findings.push(
        `Pod-set group ${groupName} names both ${group.shape.name} and ${shape.name}; give its pod sets one shape`,
      );
    }
  }
  return result;
}

export function describeDemand({ members }: Demand): string {
  return `Pod set${members.length > 1 ? 's' : ''} ${listSome(
    members.map(({ podSet }) => podSet.name),
    2,
    ' and ',
  )}`;
}

export function assignedChips(workload: Workload, { members }: Demand): number {
  return members.reduce(
    (sum, { podSet, tpusPerPod }) => sum + assignedPods(workload, podSet) * tpusPerPod,
    0,
  );
}

/** Why the pods can never fill whole Slices, with the fix. */
export function fillFinding(workload: Workload, demand: Demand): string | undefined {
  const { members, shape } = demand;
  const { podSet, tpusPerPod } = members.at(-1)!;
  const replicas =
    members.length === 1 ? Math.max(1, podSet.topologyRequest?.subGroupCount ?? 1) : 1;
  const pods = members.reduce((sum, member) => sum + (member.podSet.count ?? 1), 0) / replicas;
  const chips =
    members.reduce((sum, member) => sum + (member.podSet.count ?? 1) * member.tpusPerPod, 0) /
    replicas;
  const subject = describeDemand(demand);
  if (shape.chips % tpusPerPod !== 0) {
    return `${subject}: pods of ${tpusPerPod} TPUs cannot fill the ${shape.chips} chips of ${shape.name}; give each pod 4 TPUs`;
  }
  const needed = `${shape.name} needs ${shape.chips / tpusPerPod} pods at ${tpusPerPod} TPUs a pod`;
  if (chips % shape.chips !== 0) {
    return `${subject}: ${needed}, and ${replicas > 1 ? 'each replica has' : 'there are'} ${pods}; change the number of pods or the shape`;
  }
  if (assignedChips(workload, demand) % shape.chips === 0) return undefined;
  const assigned = members.reduce((sum, member) => sum + assignedPods(workload, member.podSet), 0);
  const hasFinishedPods = workload.status?.reclaimablePods?.some(({ count }) => count > 0);
  return hasFinishedPods
    ? `${subject}: ${needed}, and so many have finished that the ${assigned} left make no whole Slices; delete the job and submit it again`
    : `${subject}: ${needed}, and Kueue admitted only ${assigned}, as some have finished or by partial admission; submit the job again, without kueue.x-k8s.io/job-min-parallelism`;
}

/** Cuts the assignment by rank into one placement for each Slice. */
export function placementsOf(
  workload: Workload,
  demand: Demand,
): { placements: Placement[]; problem?: undefined } | { placements?: undefined; problem: string } {
  const placements: Placement[] = [];
  let room = 0;
  for (const { podSet, tpusPerPod } of demand.members) {
    const { domains, problem } = domainsOf(workload, podSet);
    if (!domains) return { problem: `Pod set ${podSet.name} has no usable assignment: ${problem}` };
    for (const { hostname, pods } of domains) {
      if (pods * tpusPerPod > MOST_CHIPS_ON_A_HOST) {
        return {
          problem: `Pod set ${podSet.name} has no usable assignment: it puts more than ${MOST_CHIPS_ON_A_HOST} chips on ${hostname}`,
        };
      }
      for (let left = pods * tpusPerPod; left > 0;) {
        if (room === 0) {
          placements.push([]);
          room = demand.shape.chips;
        }
        const chips = Math.min(left, room);
        placements.at(-1)!.push({ hostname, chips });
        left -= chips;
        room -= chips;
      }
    }
  }
  return { placements };
}

/** A real host has 4, and a test cluster's a whole cube. */
const MOST_CHIPS_ON_A_HOST = 1024;
