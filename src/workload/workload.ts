import type { Condition } from '../conditions/conditions.js';
import type { KubeObject, Resource } from '../kube/types.js';
import type { PodTemplate, Toleration } from './pod-template.js';

/** Our controller name, Workload finalizer and field manager. It is Google's, so a swap needs no edit. */
export const CONTROLLER_NAME = 'accelerator.gke.io/slice';
export const KUEUE_API = 'kueue.x-k8s.io/v1beta2';

export interface PodSet {
  name: string;
  count?: number;
  template?: PodTemplate;
  topologyRequest?: {
    podSetGroupName?: string;
    subGroupCount?: number;
    podIndexLabel?: string;
    required?: string;
  };
}

/** Kueue calls these chunks "slices". They only compress the list, and are unrelated to TPU Slices. */
export interface AssignmentChunk {
  domainCount: number;
  valuesPerLevel?: {
    universal?: string;
    individual?: { prefix?: string; suffix?: string; roots?: string[] };
  }[];
  podCounts?: { universal?: number; individual?: number[] };
}

export interface PodSetAssignment {
  name: string;
  count?: number;
  flavors?: Record<string, string>;
  delayedTopologyRequest?: string;
  topologyAssignment?: { levels?: string[]; slices?: AssignmentChunk[] };
}

export type CheckState = 'Pending' | 'Ready' | 'Retry' | 'Rejected';

export interface PodSetUpdate {
  name: string;
  nodeSelector?: Record<string, string>;
  tolerations?: Toleration[];
}

export interface CheckEntry {
  name: string;
  state: CheckState;
  message: string;
  lastTransitionTime: string;
  podSetUpdates?: PodSetUpdate[];
  requeueAfterSeconds?: number;
  retryCount?: number;
}

export interface Workload extends KubeObject {
  /** Set by `trimWorkload`, in place of pod sets or an assignment that it could not read. */
  malformed?: string;
  spec: { active?: boolean; priority?: number; queueName?: string; podSets: PodSet[] };
  status?: {
    admission?: { clusterQueue: string; podSetAssignments?: PodSetAssignment[] };
    admissionChecks?: CheckEntry[];
    conditions?: Condition[];
    reclaimablePods?: { name: string; count: number }[];
    unhealthyNodes?: { name: string }[];
    requeueState?: { requeueAt?: string };
  };
}

export interface AdmissionCheck extends KubeObject {
  spec: { controllerName: string; parameters?: { apiGroup: string; kind: string; name: string } };
  status?: { conditions?: Condition[] };
}

export const WORKLOADS: Resource<Workload> = {
  apiVersion: KUEUE_API,
  kind: 'Workload',
  plural: 'workloads',
};
export const ADMISSION_CHECKS: Resource<AdmissionCheck> = {
  apiVersion: KUEUE_API,
  kind: 'AdmissionCheck',
  plural: 'admissionchecks',
};

/** A value of undefined takes the annotation off. */
export function withAnnotation(
  workload: Workload,
  key: string,
  value: string | undefined,
): Workload {
  const annotations = { ...workload.metadata.annotations };
  if (value === undefined) delete annotations[key];
  else annotations[key] = value;
  return { ...workload, metadata: { ...workload.metadata, annotations } };
}
