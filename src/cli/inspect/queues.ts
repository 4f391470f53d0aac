import type { Condition } from '../../conditions/conditions.js';
import { resource } from '../../kube/resources.js';
import type { KubeObject } from '../../kube/types.js';
import type { Flavor, Queue } from '../../workload/queues.js';
import { KUEUE_API } from '../../workload/workload.js';

export interface ClusterQueue extends KubeObject {
  spec?: Queue['spec'] & {
    concurrentAdmissionPolicy?: object;
    admissionChecksStrategy?: { admissionChecks?: { name: string; onFlavors?: string[] }[] };
  };
  status?: { conditions?: Condition[] };
}

export interface LocalQueue extends KubeObject {
  spec?: { clusterQueue?: string };
}

export interface Topology extends KubeObject {
  spec?: { levels?: { nodeLabel: string }[] };
}

export const CLUSTER_QUEUES = resource<ClusterQueue>(KUEUE_API, 'ClusterQueue', 'clusterqueues');
export const LOCAL_QUEUES = resource<LocalQueue>(KUEUE_API, 'LocalQueue', 'localqueues');
export const FLAVORS = resource<Flavor>(KUEUE_API, 'ResourceFlavor', 'resourceflavors');
export const TOPOLOGIES = resource<Topology>(KUEUE_API, 'Topology', 'topologies');

/** The names of the queue's checks: all of them, or those that apply to one flavor. */
export function checksOf({ spec }: ClusterQueue, flavor?: string): string[] {
  return (spec?.admissionChecksStrategy?.admissionChecks ?? [])
    .filter(({ onFlavors }) => !flavor || !onFlavors?.length || onFlavors.includes(flavor))
    .map(({ name }) => name);
}
