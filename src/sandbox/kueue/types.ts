import type { KubeObject, Node as BareNode } from '../../kube/types.js';
import type * as api from '../../workload/workload.js';
import type { HasConditions } from '../conditions.js';
import type { PodTemplate, Toleration } from '../../workload/pod-template.js';

export const KUEUE = {
  queue: 'kueue.x-k8s.io/queue-name',
  priorityClass: 'kueue.x-k8s.io/priority-class',
  jobUid: 'kueue.x-k8s.io/job-uid',
  podSet: 'kueue.x-k8s.io/podset',
  workload: 'kueue.x-k8s.io/workload',
  finalizer: 'kueue.x-k8s.io/resource-in-use',
};

export interface PodSet extends api.PodSet {
  template?: PodTemplate;
  topologyRequest?: api.PodSet['topologyRequest'] & {
    required?: string;
    preferred?: string;
    podSetSliceRequiredTopology?: string;
    podSetSliceSize?: number;
    podIndexLabel?: string;
    subGroupIndexLabel?: string;
  };
}

export interface Workload extends api.Workload {
  spec: { active?: boolean; queueName?: string; priority?: number; podSets: PodSet[] };
}

export interface ResourceGroup {
  coveredResources: string[];
  flavors: { name: string; resources: { name: string; nominalQuota: string | number }[] }[];
}

export interface ClusterQueue extends KubeObject, HasConditions {
  spec?: {
    resourceGroups?: ResourceGroup[];
    admissionChecksStrategy?: { admissionChecks?: { name: string; onFlavors?: string[] }[] };
    preemption?: { withinClusterQueue?: string };
  };
}

export interface LocalQueue extends KubeObject {
  spec?: { clusterQueue?: string };
}

export interface Flavor extends KubeObject {
  spec?: { nodeLabels?: Record<string, string>; tolerations?: Toleration[]; topologyName?: string };
}

export interface Topology extends KubeObject {
  spec?: { levels?: { nodeLabel: string }[] };
}

export interface PriorityClass extends KubeObject {
  value?: number;
}

export interface Node extends BareNode {
  status?: {
    allocatable?: Record<string, string>;
    conditions?: { type: string; status: string }[];
  };
}
