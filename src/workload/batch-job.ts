import type { KubeObject, Resource } from '../kube/types.js';

export interface BatchJob extends KubeObject {
  spec?: { completions?: number; podReplacementPolicy?: string };
}

export const BATCH_JOBS: Resource<BatchJob> = {
  apiVersion: 'batch/v1',
  kind: 'Job',
  plural: 'jobs',
};

/** What a pod's Job says, and neither the pod nor its Workload does. */
export interface JobFacts {
  completions?: number;
  /** No successor of a terminating pod is made until that pod has gone. */
  waitsForOldPods: boolean;
}

/** `job` is what now has the name of the Job with this UID. A Job that is gone waits for nothing. */
export function factsOfJob(job: BatchJob | undefined, uid: string): JobFacts {
  if (job?.metadata.uid !== uid) return { waitsForOldPods: false };
  const { completions, podReplacementPolicy } = job.spec ?? {};
  // A JobSet that restarts makes a Job again only once the old one has gone, with all its pods.
  const isLeaving = job.metadata.deletionTimestamp !== undefined;
  return { completions, waitsForOldPods: podReplacementPolicy === 'Failed' || isLeaving };
}
