import { keyOf, type KubeObject } from '../../kube/types.js';
import { jobOf } from '../../workload/lifecycle.js';
import { PODS, workloadNameOf } from '../../workload/pod.js';
import type { Workload } from '../../workload/workload.js';
import type { Reader } from '../inspect/reader.js';

/** It is the Workload's name. Kueue keeps it in a label or in an annotation, depending on its release. */
const POD_GROUP = 'kueue.x-k8s.io/pod-group-name';

interface Selector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: string; values?: string[] }[];
}

type SelectingJob = KubeObject & { spec?: { selector?: Selector } };

/**
 * The Workloads of a pod, or of the pods that a job selects. Kueue queues a Deployment, a pod group
 * and, in older releases, a StatefulSet through their pods, so their Workloads name no job as owner.
 */
export async function workloadsOfPods(
  reader: Reader,
  job: SelectingJob & { kind: string },
  workloads: Workload[],
): Promise<Workload[]> {
  const { namespace } = job.metadata;
  const labelSelector = selectorOfJob(job);
  const selection = { namespace, labelSelector, metadataOnly: true };
  const pods = job.kind === 'Pod' ? [job] : labelSelector && (await reader.list(PODS, selection));
  const [uids, keys] = [new Set<string | undefined>(), new Set<string>()];
  for (const { metadata } of pods || []) {
    const { uid, labels, annotations } = metadata;
    const name = workloadNameOf({ metadata }) ?? annotations?.[POD_GROUP] ?? labels?.[POD_GROUP];
    if (name) keys.add(keyOf({ namespace, name }));
    uids.add(uid);
  }
  return workloads.filter((one) => keys.has(keyOf(one.metadata)) || uids.has(jobOf(one)?.uid));
}

/** Empty for a job that selects no pods by their labels. */
export function selectorOfJob(job: SelectingJob | undefined): string {
  const { matchLabels = {}, matchExpressions = [] } = job?.spec?.selector ?? {};
  return [
    ...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`),
    ...matchExpressions.map(({ key, operator, values }) => {
      if (values?.length) return `${key} ${operator.toLowerCase()} (${values.join()})`;
      return operator === 'Exists' ? key : `!${key}`;
    }),
  ].join();
}
