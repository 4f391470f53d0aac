import type { Fields, Path } from './job/fields.js';
import type { Layout } from './job/layout.js';
import { keepRuntimePatches } from './edits/kept-fields.js';
import * as layouts from './job/kind-layouts.js';
import * as labels from './job/pod-labels.js';
import type { Reader } from './job/reader.js';

/** One kind of job. The webhook, its registration, `check` and `explain` all follow from this. */
export interface JobKind {
  kind: string;
  apiVersion: string;
  plural: string;
  /** The same as in Google's controller, so either can serve the other's registration. */
  route: string;
  layouts(job: Reader): Layout[];
  /** What a pod affinity can select the pods by, besides the labels in their template. */
  podLabels?: labels.PodLabels;
  /**
   * The field with which Kueue holds the job back. Without one, the job's pods are created at once
   * behind scheduling gates, before they can have the Slice's selector.
   */
  suspend?: Path;
  /** Kueue copies only the pod spec into the Workload, and none of the template's annotations. */
  dropsAnnotations?: true;
  /** Kueue makes a new Workload for each new pod, so an edit of the template takes effect. */
  workloadPerPod?: true;
  /** A replica that fits one partition asks Kueue for exactly that, as under Google's controller. */
  requiresPartition?: true;
  /** The parts of a pod spec that the kind's own validation, or Kueue's, fixes at creation. */
  immutable?: ('affinity' | 'nodeSelector' | 'tolerations')[];
  /** It is never queued itself. It holds the templates of jobs that are. */
  isRuntime?: true;
  /** Puts back, outside the pod templates, what applying an unchanged manifest has dropped. */
  keep?(object: Fields, old: Fields): void;
}

const SUSPEND = ['spec', 'suspend'];
const POD_SHAPE: JobKind['immutable'] = ['affinity', 'nodeSelector', 'tolerations'];
const TRAINER = 'trainer.kubeflow.org/v1alpha1';

const ROWS: Omit<JobKind, 'plural' | 'route'>[] = [
  {
    kind: 'Job',
    apiVersion: 'batch/v1',
    layouts: (job) => [layouts.batchJob(job, ['spec'], 'main')],
    podLabels: labels.ofJob,
    suspend: SUSPEND,
  },
  {
    kind: 'JobSet',
    apiVersion: 'jobset.x-k8s.io/v1alpha2',
    layouts: layouts.replicatedJobs,
    podLabels: labels.ofJobSet,
    suspend: SUSPEND,
    immutable: ['affinity'],
  },
  {
    kind: 'LeaderWorkerSet',
    apiVersion: 'leaderworkerset.x-k8s.io/v1',
    layouts: layouts.leaderAndWorkers,
    podLabels: labels.ofLeaderWorkerSet,
    requiresPartition: true,
    immutable: POD_SHAPE,
  },
  {
    kind: 'RayCluster',
    apiVersion: 'ray.io/v1',
    layouts: (job) => layouts.rayGroups(job, ['spec']),
    podLabels: labels.ofRayCluster,
    suspend: SUSPEND,
  },
  {
    kind: 'RayJob',
    apiVersion: 'ray.io/v1',
    layouts: (job) => layouts.rayGroups(job, ['spec', 'rayClusterSpec']),
    podLabels: labels.ofRayOwner,
    suspend: SUSPEND,
  },
  {
    kind: 'StatefulSet',
    apiVersion: 'apps/v1',
    layouts: layouts.statefulSet,
    podLabels: labels.ofStatefulSet,
    dropsAnnotations: true,
    immutable: POD_SHAPE,
  },
  {
    kind: 'Deployment',
    apiVersion: 'apps/v1',
    layouts: layouts.deployment,
    podLabels: labels.ofDeployment,
    dropsAnnotations: true,
    workloadPerPod: true,
  },
  {
    kind: 'Pod',
    apiVersion: 'v1',
    layouts: layouts.podOrGroup,
    dropsAnnotations: true,
    immutable: POD_SHAPE,
  },
  {
    kind: 'RayService',
    apiVersion: 'ray.io/v1',
    layouts: (job) => layouts.rayGroups(job, ['spec', 'rayClusterConfig']),
    podLabels: labels.ofRayOwner,
    suspend: ['spec', 'rayClusterConfig', 'suspend'],
  },
  {
    kind: 'TrainJob',
    apiVersion: TRAINER,
    layouts: layouts.runtimePatches,
    podLabels: labels.ofJobSet,
    suspend: SUSPEND,
    keep: keepRuntimePatches,
  },
  {
    kind: 'TrainingRuntime',
    apiVersion: TRAINER,
    layouts: layouts.runtimeJobs,
    podLabels: labels.ofJobSet,
    isRuntime: true,
  },
  {
    kind: 'ClusterTrainingRuntime',
    apiVersion: TRAINER,
    layouts: layouts.runtimeJobs,
    podLabels: labels.ofJobSet,
    isRuntime: true,
  },
];

/** The API group, which is empty for Pods, and the version. */
export function groupAndVersion(apiVersion: string): [string, string] {
  const slash = apiVersion.indexOf('/');
  return [apiVersion.slice(0, Math.max(0, slash)), apiVersion.slice(slash + 1)];
}

export const JOB_KINDS: readonly JobKind[] = ROWS.map((row) => {
  const [group, version] = groupAndVersion(row.apiVersion);
  const singular = row.kind.toLowerCase();
  const route = `/mutate-${group.replaceAll('.', '-')}-${version}-${singular}`;
  return { ...row, plural: `${singular}s`, route };
});

/** Serves every kind, for a job whose queue label comes from a webhook that runs after ours. */
export const QUEUED_LATER_ROUTE = '/mutate-queued-later';

/** Whether the pods exist, behind scheduling gates, before the job is admitted. */
export function gatesPods({ suspend, isRuntime }: JobKind): boolean {
  return !suspend && !isRuntime;
}
