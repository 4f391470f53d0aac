import type { Condition } from '../conditions/conditions.js';
import { resource } from '../kube/resources.js';
import type { KubeObject } from '../kube/types.js';
import type { Slice } from '../slice/slice.js';
import type { AdmissionCheck, Workload } from '../workload/workload.js';
import type { Pod } from './pod-status.js';

const KUEUE = 'kueue.x-k8s.io/v1beta2';
const ADMISSION = 'admissionregistration.k8s.io/v1';

/** The custom kinds that the sandbox can install. */
export const CUSTOM = {
  Workload: resource<Workload>(KUEUE, 'Workload', 'workloads'),
  AdmissionCheck: resource<AdmissionCheck>(KUEUE, 'AdmissionCheck', 'admissionchecks'),
  ClusterQueue: resource(KUEUE, 'ClusterQueue', 'clusterqueues'),
  LocalQueue: resource(KUEUE, 'LocalQueue', 'localqueues'),
  ResourceFlavor: resource(KUEUE, 'ResourceFlavor', 'resourceflavors'),
  Topology: resource(KUEUE, 'Topology', 'topologies'),
  WorkloadPriorityClass: resource(KUEUE, 'WorkloadPriorityClass', 'workloadpriorityclasses'),
  Slice: resource<Slice>('accelerator.gke.io/v1beta1', 'Slice', 'slices'),
  JobSet: resource('jobset.x-k8s.io/v1alpha2', 'JobSet', 'jobsets'),
  LeaderWorkerSet: resource('leaderworkerset.x-k8s.io/v1', 'LeaderWorkerSet', 'leaderworkersets'),
  RayCluster: resource('ray.io/v1', 'RayCluster', 'rayclusters'),
  RayJob: resource('ray.io/v1', 'RayJob', 'rayjobs'),
};
export type CustomKind = keyof typeof CUSTOM;

export { NAMESPACES } from '../kube/resources.js';
export const PODS = resource<Pod>('v1', 'Pod', 'pods');
export const JOBS = resource('batch/v1', 'Job', 'jobs');
export const CRDS = resource<KubeObject & { status?: { conditions?: Condition[] } }>(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
  'customresourcedefinitions',
);
export const POLICIES = resource(
  ADMISSION,
  'ValidatingAdmissionPolicy',
  'validatingadmissionpolicies',
);
export const POLICY_BINDINGS = resource(
  ADMISSION,
  'ValidatingAdmissionPolicyBinding',
  'validatingadmissionpolicybindings',
);
export const MUTATING_WEBHOOKS = resource(
  ADMISSION,
  'MutatingWebhookConfiguration',
  'mutatingwebhookconfigurations',
);
export const VALIDATING_WEBHOOKS = resource(
  ADMISSION,
  'ValidatingWebhookConfiguration',
  'validatingwebhookconfigurations',
);
