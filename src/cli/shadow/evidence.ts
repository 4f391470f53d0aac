import { nodesUnder } from '../../admission/decide/occupancy.js';
import type { Snapshot } from '../../admission/decide/snapshot.js';
import { troublesOf } from '../../node/trouble.js';
import { isReady, isTerminating, readyCondition } from '../../slice/phase.js';
import { parseShape } from '../../slice/shape.js';
import type { Slice } from '../../slice/slice.js';
import { counted } from '../../text/wording.js';
import { assignedHostnames } from '../../workload/assignment.js';
import type { Pod } from '../../workload/pod.js';
import { isGkeWord } from './redaction.js';
import type { Evidence } from './report.js';

const MOST_OF_A_KIND = 4;

/** The job's Slices, and those of its Nodes and pods that are in trouble. */
export function evidenceIn(key: string, { workload, slices, cluster }: Snapshot): Evidence[] {
  const pods = cluster.podsOf(key);
  const describe = (slice: Slice): string => {
    const hosts = new Set(nodesUnder(cluster, slice.spec).map(({ metadata }) => metadata.name));
    const onIt = pods.filter((pod) => hosts.has(pod.spec?.nodeName ?? '') && !isTerminating(pod));
    const replicas = new Set(onIt.map(({ podSet, replica }) => `${podSet}/${replica}`)).size;
    const reason = readyCondition(slice)?.reason;
    return [
      parseShape(slice.spec.topology).shape?.name,
      reason === undefined ? 'no state' : isGkeWord(reason) ? reason : 'an unknown state',
      isTerminating(slice) && 'being deleted',
      onIt.length > 0 && `${counted(onIt.length, 'pod')} of ${counted(replicas, 'replica')}`,
    ]
      .filter(Boolean)
      .join(', ');
  };
  const row = (kind: Evidence['kind'], name: string, state: string, node?: string): Evidence => ({
    kind,
    name,
    state,
    node: node ?? null,
  });

  const worstFirst = slices.toSorted((a, b) => Number(isReady(a)) - Number(isReady(b)));
  const weightOf = (pod: Pod): number =>
    Number(isTerminating(pod)) + (cluster.nodeByName(pod.spec?.nodeName ?? '')?.isSilent ? 2 : 0);
  const stuck = pods
    .filter((pod) => isTerminating(pod) || (pod.state !== 'ready' && pod.state !== 'succeeded'))
    .sort((a, b) => weightOf(b) - weightOf(a))
    .slice(0, MOST_OF_A_KIND);
  const hostnames = new Set([
    ...stuck.flatMap(({ spec }) => spec?.nodeName ?? []),
    ...(workload ? assignedHostnames(workload) : []),
  ]);
  const nodes = [...hostnames].flatMap((hostname) => {
    const node = cluster.nodeByHostname(hostname) ?? cluster.nodeByName(hostname);
    const causes = node
      ? troublesOf(node).map(({ cause }) => (cause === 'label' ? 'labelled as broken' : cause))
      : ['gone'];
    return causes.length > 0 ? row('Node', hostname, causes.join(', ')) : [];
  });
  return [
    ...worstFirst
      .slice(0, MOST_OF_A_KIND)
      .map((slice) => row('Slice', slice.metadata.name, describe(slice))),
    ...nodes.slice(0, MOST_OF_A_KIND),
    ...stuck.map((pod) =>
      row(
        'Pod',
        pod.metadata.name,
        isTerminating(pod) ? 'terminating' : pod.state!,
        pod.spec?.nodeName,
      ),
    ),
  ];
}
