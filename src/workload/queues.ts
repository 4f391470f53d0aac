import type { KubeObject, Resource, Taint } from '../kube/types.js';
import { parseQuantity, type Quantity } from '../node/quantity.js';
import { TPU_RESOURCE } from '../node/resources.js';
import type { Toleration } from './pod-template.js';
import { KUEUE_API } from './workload.js';

/** The part of a ResourceFlavor that says which pods Kueue places there, and what it adds to them. */
export interface Flavor extends KubeObject {
  spec?: {
    topologyName?: string;
    nodeLabels?: Record<string, string>;
    nodeTaints?: Taint[];
    tolerations?: Toleration[];
  };
}

export interface ResourceQuota {
  name: string;
  nominalQuota?: Quantity;
}

export interface FlavorQuota {
  name: string;
  resources?: ResourceQuota[];
}

/** The part of a ClusterQueue that says which quota a Workload can have, and whom it may preempt. */
export interface Queue extends KubeObject {
  spec?: {
    cohortName?: string;
    stopPolicy?: string;
    resourceGroups?: { coveredResources?: string[]; flavors?: FlavorQuota[] }[];
    queueingStrategy?: string;
    preemption?: {
      withinClusterQueue?: string;
      reclaimWithinCohort?: string;
      borrowWithinCohort?: { policy?: string };
    };
  };
}

export type QueueSpec = NonNullable<Queue['spec']>;

export interface QueueObjects {
  flavor: Flavor;
  queue: Queue;
}

export const QUEUE_RESOURCES: { [Kind in keyof QueueObjects]: Resource<QueueObjects[Kind]> } = {
  flavor: { apiVersion: KUEUE_API, kind: 'ResourceFlavor', plural: 'resourceflavors' },
  queue: { apiVersion: KUEUE_API, kind: 'ClusterQueue', plural: 'clusterqueues' },
};

export function flavorQuotasOf(spec: QueueSpec | undefined): FlavorQuota[] {
  return spec?.resourceGroups?.flatMap(({ flavors }) => flavors ?? []) ?? [];
}

export function resourceQuotasOf(spec: QueueSpec | undefined, flavor: string): ResourceQuota[] {
  return flavorQuotasOf(spec).find(({ name }) => name === flavor)?.resources ?? [];
}

export function nominalChipsOf(spec: QueueSpec | undefined, flavor: string): number {
  const quota = resourceQuotasOf(spec, flavor).find(({ name }) => name === TPU_RESOURCE);
  return parseQuantity(quota?.nominalQuota ?? 0);
}
