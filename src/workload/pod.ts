import { timeOf } from '../conditions/conditions.js';
import type { Selection } from '../kube/api.js';
import type { KubeObject, OwnerReference, Resource } from '../kube/types.js';
import { HOSTNAME_LABEL } from '../node/labels.js';
import { labelValue } from '../slice/ownership.js';
import { jobOf } from './lifecycle.js';
import { type PodProgress, type PodStatus, progressOfPod } from './pod-state.js';
import { type PodSpec, tpusPerPod } from './pod-template.js';
import { SHAPE_ANNOTATION } from './request.js';
import type { Workload } from './workload.js';

const POD_SET_LABEL = 'kueue.x-k8s.io/podset';
const WORKLOAD_ANNOTATION = 'kueue.x-k8s.io/workload';
const GROUP_ANNOTATION = 'kueue.x-k8s.io/component-workload-index';
const GROUP_LABEL = 'leaderworkerset.sigs.k8s.io/group-index';

/** The labels by which a job's controller says which pods train together. */
const REPLICA_LABELS = [
  'jobset.sigs.k8s.io/job-index',
  'leaderworkerset.sigs.k8s.io/subgroup-index',
  'ray.io/worker-group-replica-name',
  // GKE's webhook for Ray sets this one.
  'replicaIndex',
];

/** The labels by which a job's controller numbers the pods of a replica. */
const INDEX_LABELS = ['batch.kubernetes.io/job-completion-index', 'apps.kubernetes.io/pod-index'];

/** While a pod has this finalizer, the Job controller counts its end as a success or a failure. */
export const JOB_TRACKING_FINALIZER = 'batch.kubernetes.io/job-tracking';

/** All but `metadata` and `spec` are set by `trimPod`, in place of the fields that it drops. */
export interface Pod extends KubeObject, Partial<PodProgress> {
  spec?: PodSpec;
  usesTpus?: boolean;
  /** It has the annotation that asks for a Slice. */
  namesShape?: boolean;
  createdAt?: number;
  podSet?: string;
  /** Which replica of its pod set it is in, if its job's controller says. */
  replica?: string;
  /** Its place within that replica. */
  index?: number;
  /** What would replace it. */
  controller?: Pick<OwnerReference, 'kind' | 'name' | 'uid'>;
  /** The host that Kueue had it select when it took the scheduling gate off. */
  assignedHostname?: string;
}

export const PODS: Resource<Pod> = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };

/** Kueue's pods, except those that have failed. A watch reports one that fails as deleted. */
export const KUEUE_PODS: Selection = {
  labelSelector: POD_SET_LABEL,
  fieldSelector: 'status.phase!=Failed',
};

/** Kueue's pods that are bound and unfinished. */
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

/** It is on a node and has not ended, so it may be using that node's chips. */
export function isBound(pod: Pod): boolean {
  return Boolean(pod.spec?.nodeName) && pod.state !== 'succeeded';
}

export function trimPod(pod: Pod & { status?: PodStatus }): Pod {
  const { name, namespace, uid, resourceVersion, deletionTimestamp, labels } = pod.metadata;
  const workload = workloadNameOf(pod);
  const annotations = workload === undefined ? undefined : { [WORKLOAD_ANNOTATION]: workload };
  const { nodeName, nodeSelector } = pod.spec ?? {};
  const hostname = nodeSelector?.[HOSTNAME_LABEL];
  const { finalizers, ownerReferences } = pod.metadata;
  const owner = ownerReferences?.find(({ controller }) => controller);
  const index = INDEX_LABELS.map((label) => labels?.[label]).find(Boolean);
  return {
    metadata: { name, namespace, uid, resourceVersion, deletionTimestamp, annotations, finalizers },
    spec: { nodeName },
    usesTpus: tpusPerPod(pod.spec) !== 0,
    namesShape: pod.metadata.annotations?.[SHAPE_ANNOTATION] !== undefined,
    createdAt: timeOf(pod.metadata.creationTimestamp),
    podSet: labels?.[POD_SET_LABEL],
    replica: REPLICA_LABELS.map((label) => labels?.[label]).find(Boolean),
    index: index === undefined ? undefined : Number(index),
    controller: owner && { kind: owner.kind, name: owner.name, uid: owner.uid },
    assignedHostname: hostname === nodeName ? nodeName : hostname,
    ...progressOfPod(pod.metadata, pod.spec, pod.status),
  };
}
