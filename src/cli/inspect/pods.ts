import type { ClusterView } from '../../admission/observe/view.js';
import { keyOf } from '../../kube/types.js';
import { unfitnessOf } from '../../node/fitness.js';
import { TOPOLOGY_LABEL } from '../../node/labels.js';
import { isTerminating } from '../../slice/phase.js';
import { counted } from '../../text/wording.js';
import { assignedPods } from '../../workload/assignment.js';
import type { Pod } from '../../workload/pod.js';
import type { PodSet, Workload } from '../../workload/workload.js';
import { byName } from './reader.js';
import { finishedPods } from './workload-state.js';

/** Why pods are not ready, from the most serious cause to the least, with the words for each. */
const CAUSES = {
  failing: 'failing to start',
  unschedulable: 'unschedulable',
  'awaiting-node-labels': "waiting for GKE's node labels",
  gated: 'gated',
  'not-created': 'not created',
  starting: 'starting',
} as const;
export type PodCause = keyof typeof CAUSES;

export interface UnreadyPods {
  cause: PodCause;
  count: number;
  /** The first of them by name, and the scheduler's or the kubelet's reason for that one. */
  example: string | null;
  detail: string | null;
}

/** The pods of an admitted Workload. It is part of the JSON output of `explain` and `status`. */
export interface PodsReport {
  wanted: number;
  ready: number;
  succeeded: number;
  unready: UnreadyPods[];
}

export function surveyPods(workload: Workload, view: ClusterView): PodsReport {
  const all = view.allPodsOf(keyOf(workload.metadata));
  const report: PodsReport = { wanted: 0, ready: 0, succeeded: 0, unready: [] };
  const add = (one: UnreadyPods): void => {
    const alike = report.unready.find(({ cause }) => cause === one.cause);
    if (alike) alike.count += one.count;
    else if (one.count > 0) report.unready.push(one);
  };
  for (const podSet of workload.spec.podSets) {
    const own = all.filter((pod) => pod.podSet === podSet.name);
    const live = own.filter((pod) => pod.state !== 'succeeded' && !isTerminating(pod));
    // After an eviction Kueue assigns only the pods that have not finished.
    const finished = finishedPods(workload, podSet);
    const wanted = Math.min(podSet.count ?? 1, assignedPods(workload, podSet) + finished);
    const succeeded = Math.max(finished, own.filter(({ state }) => state === 'succeeded').length);
    report.wanted += wanted;
    report.succeeded += Math.min(succeeded, wanted);
    const unready = live.filter(({ state }) => state !== 'ready').sort(byName);
    report.ready += live.length - unready.length;
    for (const pod of unready)
      add({ count: 1, example: pod.metadata.name, ...causeOf(pod, podSet, workload, view) });
    const old = own.filter(isTerminating).length;
    add({
      cause: 'not-created',
      count: wanted - live.length - succeeded,
      example: null,
      detail: old > 0 ? `${counted(old, 'earlier pod')} still terminating` : null,
    });
  }
  const order = Object.keys(CAUSES);
  report.unready.sort((a, b) => order.indexOf(a.cause) - order.indexOf(b.cause));
  return report;
}

function causeOf(
  pod: Pod,
  podSet: PodSet,
  workload: Workload,
  view: ClusterView,
): Pick<UnreadyPods, 'cause' | 'detail'> {
  const said = [pod.reason, pod.message].filter(Boolean).join(': ') || null;
  if (pod.state === 'gated') return { cause: 'gated', detail: null };
  if (pod.state === 'starting') return { cause: said ? 'failing' : 'starting', detail: said };

  const node = view.nodeByHostname(pod.assignedHostname ?? '');
  if (node) {
    const { name, labels } = node.metadata;
    const unfit = unfitnessOf(node, { ...podSet.template?.spec, hasUnknownTolerations: true });
    if (unfit) return { cause: 'unschedulable', detail: `Node ${name} ${unfit.detail}` };
    const shape = selectedShape(workload, podSet);
    if (shape && labels?.[TOPOLOGY_LABEL] !== shape)
      return {
        cause: 'awaiting-node-labels',
        detail: `Node ${name} lacks the label ${TOPOLOGY_LABEL}=${shape}`,
      };
  }
  // With no reason, the scheduler has not tried the pod yet.
  return said
    ? { cause: 'unschedulable', detail: pod.message ?? said }
    : { cause: 'starting', detail: null };
}

/** The shape that a Ready check had the pods of this pod set select. */
function selectedShape({ status }: Workload, podSet: PodSet): string | undefined {
  return status?.admissionChecks
    ?.flatMap(({ podSetUpdates }) => podSetUpdates ?? [])
    .find(({ name, nodeSelector }) => name === podSet.name && nodeSelector?.[TOPOLOGY_LABEL])
    ?.nodeSelector?.[TOPOLOGY_LABEL];
}

/** `12 of 16 pods ready, 4 succeeded`. */
export function describeReadyPods({ ready, wanted, succeeded }: PodsReport): string {
  return `${ready} of ${counted(wanted, 'pod')} ready${succeeded > 0 ? `, ${succeeded} succeeded` : ''}`;
}

/** `3 gated`. */
export function describeUnreadyPods({ cause, count }: UnreadyPods): string {
  return `${count} ${CAUSES[cause]}`;
}
