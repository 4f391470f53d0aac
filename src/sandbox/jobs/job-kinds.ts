import type { Condition } from '../../conditions/conditions.js';
import type { KubeObject, Resource } from '../../kube/types.js';
import type { PodTemplate } from '../../workload/pod-template.js';
import { holds, now, putCondition } from '../conditions.js';
import { CUSTOM, JOBS } from '../kinds.js';

interface JobSpec {
  parallelism?: number;
  completions?: number;
  template?: PodTemplate;
}

/** A Job or a JobSet. */
export interface Job extends KubeObject {
  spec: JobSpec & {
    suspend?: boolean;
    replicatedJobs?: { name: string; replicas?: number; template: { spec: JobSpec } }[];
  };
  status?: {
    conditions?: Condition[];
    active?: number;
    replicatedJobsStatus?: { active: number }[];
  };
}

export interface PodGroup {
  name: string;
  count: number;
  /** The job's own, so a change to it changes the job. */
  template: PodTemplate;
  replicas?: number;
}

export interface JobKind {
  resource: Resource<Job>;
  groupsOf(job: Job): PodGroup[];
  /** The labels by which the kind's own controller tells a pod's place in its job. */
  labelsOf(job: Job, group: PodGroup, rank: number): Record<string, string>;
  isActive(job: Job): boolean;
  /** Sets the status that the kind's own controller would. */
  report(draft: Job, state: 'stopped' | 'running' | 'complete'): void;
}

export const JOB_INDEX = 'jobset.sigs.k8s.io/job-index';

export function hasEnded(job: Job): boolean {
  return ['Complete', 'Completed', 'Failed'].some((type) => holds(job, type));
}

function podsOf({ parallelism = 1, completions = parallelism }: JobSpec): number {
  return Math.min(parallelism, completions);
}

function declare(draft: Job, type: string, reason: string): void {
  putCondition(draft, { type, status: 'True', reason, message: 'every pod succeeded' });
}

function indexLabels(jobName: string, index: number): Record<string, string> {
  return {
    'batch.kubernetes.io/job-name': jobName,
    'batch.kubernetes.io/job-completion-index': String(index),
  };
}

const JOB: JobKind = {
  resource: JOBS as Resource<Job>,
  groupsOf: ({ spec }) => [{ name: 'main', count: podsOf(spec), template: spec.template ?? {} }],
  labelsOf: ({ metadata }, _, rank) => indexLabels(metadata.name, rank),
  isActive: (job) => Boolean(job.status?.active),
  report(draft, state) {
    const pods = state === 'running' ? podsOf(draft.spec) : 0;
    const status = Object.assign((draft.status ??= {}), { active: pods || undefined, ready: pods });
    if (state !== 'complete') return;
    const succeeded = draft.spec.completions ?? podsOf(draft.spec);
    Object.assign(status, { succeeded, startTime: now(), completionTime: now() });
    declare(draft, 'SuccessCriteriaMet', 'CompletionsReached');
    declare(draft, 'Complete', 'CompletionsReached');
  },
};

const JOB_SET: JobKind = {
  resource: CUSTOM.JobSet as Resource<Job>,
  groupsOf: ({ spec }) =>
    (spec.replicatedJobs ?? []).map(({ name, replicas = 1, template }) => ({
      name,
      replicas,
      count: replicas * podsOf(template.spec),
      template: template.spec.template ?? {},
    })),
  labelsOf({ metadata }, { name, count, replicas = 1 }, rank) {
    const size = count / replicas;
    const replica = Math.floor(rank / size);
    return {
      ...indexLabels(`${metadata.name}-${name}-${replica}`, rank % size),
      'jobset.sigs.k8s.io/jobset-name': metadata.name,
      'jobset.sigs.k8s.io/replicatedjob-name': name,
      [JOB_INDEX]: String(replica),
    };
  },
  isActive: (job) => job.status?.replicatedJobsStatus?.some(({ active }) => active > 0) ?? false,
  report(draft, state) {
    (draft.status ??= {}).replicatedJobsStatus = this.groupsOf(draft).map(({ name, replicas }) => {
      const when = (wanted: typeof state): number => (state === wanted ? replicas! : 0);
      const [active, succeeded, suspended] = [when('running'), when('complete'), when('stopped')];
      return { name, active, ready: active, succeeded, suspended, failed: 0 };
    });
    if (state === 'complete') declare(draft, 'Completed', 'AllJobsCompleted');
  },
};

export const JOB_KINDS = { Job: JOB, JobSet: JOB_SET };
