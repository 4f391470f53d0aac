import type { Selection } from '../kube/api.js';
import type { KubeObject, Resource } from '../kube/types.js';
import { labelValue } from '../slice/ownership.js';
import { jobOf } from './lifecycle.js';
import { type PodSpec, tpusPerPod } from './pod-template.js';
import type { Workload } from './workload.js';

const POD_SET_LABEL = 'kueue.x-k8s.io/podset';
const WORKLOAD_ANNOTATION = 'kueue.x-k8s.io/workload';
const GROUP_ANNOTATION = 'kueue.x-k8s.io/component-workload-index';
const GROUP_LABEL = 'leaderworkerset.sigs.k8s.io/group-index';

export interface Pod extends KubeObject {
  spec?: PodSpec;
  /** Set by `trimPod`, which drops the containers. */
  usesTpus?: boolean;
}

export const PODS: Resource<Pod> = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };

/** Kueue's pods that are bound and unfinished. A watch reports one that ends as deleted. */
export const LIVE_KUEUE_PODS: Selection = {
  labelSelector: POD_SET_LABEL,
  fieldSelector: 'spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed',
};

const JOB_NAME_LABELS: Record<string, string> = {
  'batch/Job': 'batch.kubernetes.io/job-name',
  'jobset.x-k8s.io/JobSet': 'jobset.sigs.k8s.io/jobset-name',
  'leaderworkerset.x-k8s.io/LeaderWorkerSet': 'leaderworkerset.sigs.k8s.io/name',
  'ray.io/RayCluster': 'ray.io/cluster',
};

/**
 * A selector that matches all of a Workload's pods. No label names the Workload, so the job's name
 * narrows it where that is known, which keeps a list from growing with the namespace.
 */
export function podSelectorFor(workload: Workload | undefined): string {
  const job = workload && jobOf(workload);
  const label = job && JOB_NAME_LABELS[`${job.apiVersion.split('/')[0]}/${job.kind}`];
  if (!label || labelValue(job.name) !== job.name) return POD_SET_LABEL;
  // A LeaderWorkerSet has a Workload for each group.
  const group =
    job.kind === 'LeaderWorkerSet' ? workload.metadata.annotations?.[GROUP_ANNOTATION] : undefined;
  const ofGroup = group && /^\d{1,9}$/.test(group) ? `,${GROUP_LABEL}=${group}` : '';
  return `${POD_SET_LABEL},${label}=${job.name}${ofGroup}`;
}

export function workloadNameOf(pod: Pod): string | undefined {
  return pod.metadata.annotations?.[WORKLOAD_ANNOTATION];
}

export function trimPod(pod: Pod): Pod {
  const { name, namespace, uid, resourceVersion, deletionTimestamp } = pod.metadata;
  const workload = workloadNameOf(pod);
  const annotations = workload === undefined ? undefined : { [WORKLOAD_ANNOTATION]: workload };
  return {
    metadata: { name, namespace, uid, resourceVersion, deletionTimestamp, annotations },
    spec: { nodeName: pod.spec?.nodeName },
    usesTpus: tpusPerPod(pod.spec) !== 0,
  };
}
