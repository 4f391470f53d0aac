import type { KubeObject, Resource } from '../kube/types.js';
import type { Toleration } from './pod-template.js';
import { KUEUE_API } from './workload.js';

/** The part of a ResourceFlavor that Kueue adds to the pods which it places there. */
export interface Flavor extends KubeObject {
  spec?: { nodeLabels?: Record<string, string>; tolerations?: Toleration[] };
}

/** The part of a ClusterQueue that says what a Workload's priority lets it do. */
export interface Queue extends KubeObject {
  spec?: {
    queueingStrategy?: string;
    preemption?: {
      withinClusterQueue?: string;
      reclaimWithinCohort?: string;
      borrowWithinCohort?: { policy?: string };
    };
  };
}

export interface QueueObjects {
  flavor: Flavor;
  queue: Queue;
}

export const QUEUE_RESOURCES: { [Kind in keyof QueueObjects]: Resource<QueueObjects[Kind]> } = {
  flavor: { apiVersion: KUEUE_API, kind: 'ResourceFlavor', plural: 'resourceflavors' },
  queue: { apiVersion: KUEUE_API, kind: 'ClusterQueue', plural: 'clusterqueues' },
};
