import type { PodSetAssignment } from '../../workload/workload.js';
import { HOSTNAME } from '../labels.js';

/** Kueue's compact form of a list that gives each pod's host, in rank order. */
export function topologyAssignmentOf(hosts: string[]): PodSetAssignment['topologyAssignment'] {
  const pods = new Map<string, number>();
  for (const host of hosts) pods.set(host, (pods.get(host) ?? 0) + 1);
  const [names, counts] = [[...pods.keys()], [...pods.values()]];
  if (names.length === 0) return undefined;
  let prefix = names[0]!;
  while (!names.every((name) => name.startsWith(prefix))) prefix = prefix.slice(0, -1);
  const roots = names.map((name) => name.slice(prefix.length));
  const chunk = {
    domainCount: names.length,
    valuesPerLevel: [
      names.length === 1 ? { universal: prefix } : { individual: { prefix, roots } },
    ],
    podCounts: new Set(counts).size === 1 ? { universal: counts[0] } : { individual: counts },
  };
  return { levels: [HOSTNAME], slices: [chunk] };
}

/** Each pod's host, in rank order. */
export function hostsOf(assignment: PodSetAssignment | undefined): string[] {
  return (assignment?.topologyAssignment?.slices ?? []).flatMap((chunk) => {
    const { universal, individual } = chunk.valuesPerLevel?.at(-1) ?? {};
    return Array.from({ length: chunk.domainCount }, (_, index) => {
      const parts = [individual?.prefix, individual?.roots?.[index], individual?.suffix];
      const pods = chunk.podCounts?.universal ?? chunk.podCounts?.individual?.[index] ?? 0;
      return Array<string>(pods).fill(universal ?? parts.join(''));
    }).flat();
  });
}
