import { HOSTNAME_LABEL } from '../node/labels.js';
import type { AssignmentChunk, PodSet, PodSetAssignment, Workload } from './workload.js';

export interface Domain {
  hostname: string;
  pods: number;
}

export type Assignment =
  { domains: Domain[]; problem?: undefined } | { domains?: undefined; problem: string };

/** Ten times the nodes of the largest cluster that GKE offers. */
const MOST_DOMAINS = 650_000;

export function assignmentOf(workload: Workload, podSet: string): PodSetAssignment | undefined {
  return workload.status?.admission?.podSetAssignments?.find(({ name }) => name === podSet);
}

/** Partial admission and finished pods make this less than the pod set's count. */
export function assignedPods(workload: Workload, podSet: PodSet): number {
  return assignmentOf(workload, podSet.name)?.count ?? podSet.count ?? 1;
}

/** The hosts of a pod set in Kueue's order, which is rank order and must never be re-sorted. */
export function domainsOf(workload: Workload, podSet: PodSet): Assignment {
  const assignment = assignmentOf(workload, podSet.name);
  if (assignment?.delayedTopologyRequest === 'Pending') {
    return {
      problem:
        'Kueue delays its placement until every check is Ready; remove the ProvisioningRequest or MultiKueue check from this ClusterQueue',
    };
  }
  const { levels = [], slices: chunks = [] } = assignment?.topologyAssignment ?? {};
  if (chunks.length === 0) {
    return {
      problem: "Kueue assigned it no nodes; set topologyName in the queue's ResourceFlavor",
    };
  }
  const level = levels.indexOf(HOSTNAME_LABEL);
  if (level < 0)
    return {
      problem: `its assignment names no hosts; end the Topology's levels with ${HOSTNAME_LABEL}`,
    };

  const total = chunks.reduce((sum, chunk) => sum + chunk.domainCount, 0);
  if (!(total <= MOST_DOMAINS))
    return { problem: `its assignment lists more than ${MOST_DOMAINS} hosts` };
  const domains = chunks.flatMap((chunk) => decode(chunk, level));
  if (domains.some(({ hostname, pods }) => !hostname || !(pods > 0))) {
    return { problem: 'its topologyAssignment is malformed: a host lacks its name or pod count' };
  }
  const placed = domains.reduce((sum, { pods }) => sum + pods, 0);
  const wanted = assignedPods(workload, podSet);
  return placed === wanted
    ? { domains }
    : { problem: `its topologyAssignment places ${placed} of ${wanted} pods` };
}

export function assignedHostnames(workload: Workload, podSets = workload.spec.podSets): string[] {
  return podSets.flatMap(
    (podSet) => domainsOf(workload, podSet).domains?.map(({ hostname }) => hostname) ?? [],
  );
}

function decode(
  { domainCount, valuesPerLevel, podCounts }: AssignmentChunk,
  level: number,
): Domain[] {
  const { universal, individual } = valuesPerLevel?.[level] ?? {};
  return Array.from({ length: domainCount }, (_, at) => {
    const root = individual?.roots?.[at];
    return {
      hostname:
        root === undefined
          ? (universal ?? '')
          : `${individual?.prefix ?? ''}${root}${individual?.suffix ?? ''}`,
      pods: podCounts?.individual?.[at] ?? podCounts?.universal ?? 0,
    };
  });
}

/** The assignments of these pod sets with some hosts replaced. Every pod keeps its rank. */
export function withHostsReplaced(
  workload: Workload,
  podSets: PodSet[],
  replacements: Map<string, string>,
): Workload {
  const admission = workload.status!.admission!;
  const podSetAssignments = admission.podSetAssignments!.map((assignment) => {
    const podSet = podSets.find(({ name }) => name === assignment.name);
    const domains = podSet && domainsOf(workload, podSet).domains;
    if (!domains?.some(({ hostname }) => replacements.has(hostname))) return assignment;
    // Only the chunks that change are written out, so a large assignment stays compact.
    const slices = assignment.topologyAssignment!.slices!.map((chunk) => {
      const hostnames = decode(chunk, 0).map(({ hostname }) => hostname);
      if (!hostnames.some((hostname) => replacements.has(hostname))) return chunk;
      const moved = hostnames.map((hostname) => replacements.get(hostname) ?? hostname);
      return { ...chunk, valuesPerLevel: [encode(moved)] };
    });
    return { ...assignment, topologyAssignment: { ...assignment.topologyAssignment, slices } };
  });
  // Kueue would keep a host that the job has left on this list, and evict when the next one fails.
  const unhealthyNodes = workload.status!.unhealthyNodes?.filter(
    ({ name }) => !replacements.has(name),
  );
  return {
    ...workload,
    status: { ...workload.status, admission: { ...admission, podSetAssignments }, unhealthyNodes },
  };
}

function encode(hostnames: string[]): NonNullable<AssignmentChunk['valuesPerLevel']>[number] {
  let prefix = hostnames[0]!;
  if (hostnames.length === 1) return { universal: prefix };
  while (!hostnames.every((hostname) => hostname.startsWith(prefix))) prefix = prefix.slice(0, -1);
  const roots = hostnames.map((hostname) => hostname.slice(prefix.length));
  return { individual: { prefix: prefix || undefined, roots } };
}
