import { fieldName, type Path, valueAt } from './fields.js';
import type { Reader } from './reader.js';

/** A number in the job. Its value is undefined when the field is malformed. */
export interface Count {
  path: Path;
  value: number | undefined;
  isDefault: boolean;
}

export function stated({ path, value, isDefault }: Count): string {
  return `${fieldName(path)} is ${isDefault ? 'not set, which means ' : ''}${value}`;
}

/** The pods that would share one Slice, and how many times the job repeats them. */
export interface Gang {
  name: string;
  template: Path;
  /** A second template, which makes the first of the pods. */
  leaderTemplate?: Path;
  /** The field that counts the pods. Without one, there is a single pod. */
  size?: Count;
  completions?: Count;
  replicas?: Count;
  /** Set when Kueue cannot tell which replica a pod is of: the field to blame, and the fix. */
  unranked?: { path: Path; fix: string };
}

/**
 * How Kueue is told to keep a gang on whole partitions:
 * - `runs`: in one block, with each run of pods on one partition.
 * - `one-partition`: all on one, since Kueue allows no runs in a leader's pod-set group.
 * - `placed`: Kueue goes by the owner's templates, and these pods need only the Slice's selector.
 */
export type TopologyMode = 'runs' | 'one-partition' | 'placed';

export interface JobKind {
  kind: string;
  apiVersion: string;
  /** The same as in Google's controller, so either can serve the other's registration. */
  route: string;
  topologyMode: TopologyMode;
  gangs(job: Reader): Gang[];
}

function count(job: Reader, path: Path, whenMissing: number): Count {
  return { path, value: job.count(path, whenMissing), isDefault: !job.has(path) };
}

function batchJob(job: Reader, spec: Path, name: string): Gang {
  return {
    name,
    template: [...spec, 'template'],
    size: count(job, [...spec, 'parallelism'], 1),
    completions: count(job, [...spec, 'completions'], Infinity),
  };
}

function replicatedJobs(job: Reader): Gang[] {
  return job.items(['spec', 'replicatedJobs']).map((item) => {
    const mode = [...item, 'template', 'spec', 'completionMode'];
    return {
      ...batchJob(job, [...item, 'template', 'spec'], job.name([...item, 'name'])),
      replicas: count(job, [...item, 'replicas'], 1),
      unranked:
        valueAt(job.object, mode) === 'NonIndexed'
          ? { path: mode, fix: 'set it to Indexed' }
          : undefined,
    };
  });
}

function leaderAndWorkers(job: Reader): Gang[] {
  const group = ['spec', 'leaderWorkerTemplate'];
  const leader = [...group, 'leaderTemplate'];
  return [
    {
      name: 'group',
      template: [...group, 'workerTemplate'],
      leaderTemplate: job.has(leader) ? leader : undefined,
      size: count(job, [...group, 'size'], 1),
      replicas: count(job, ['spec', 'replicas'], 1),
    },
  ];
}

function rayGroups(job: Reader, cluster: Path): Gang[] {
  const head = [...cluster, 'headGroupSpec'];
  const workers = job.items([...cluster, 'workerGroupSpecs']).map((group): Gang => {
    const hosts = count(job, [...group, 'numOfHosts'], 1);
    return {
      name: job.name([...group, 'groupName']),
      template: [...group, 'template'],
      // Kueue counts 0 hosts as 1.
      size: hosts.value === 0 ? { ...hosts, value: 1 } : hosts,
      replicas: count(job, [...group, 'replicas'], 0),
      unranked: { path: [...group, 'replicas'], fix: 'use a worker group for each Slice' },
    };
  });
  return job.has(head) ? [{ name: 'head', template: [...head, 'template'] }, ...workers] : workers;
}

export const JOB_KINDS: readonly JobKind[] = [
  {
    kind: 'Job',
    apiVersion: 'batch/v1',
    route: '/mutate-batch-v1-job',
    topologyMode: 'runs',
    gangs: (job) => [batchJob(job, ['spec'], 'main')],
  },
  {
    kind: 'JobSet',
    apiVersion: 'jobset.x-k8s.io/v1alpha2',
    route: '/mutate-jobset-x-k8s-io-v1alpha2-jobset',
    topologyMode: 'runs',
    gangs: replicatedJobs,
  },
  {
    kind: 'LeaderWorkerSet',
    apiVersion: 'leaderworkerset.x-k8s.io/v1',
    route: '/mutate-leaderworkerset-x-k8s-io-v1-leaderworkerset',
    topologyMode: 'one-partition',
    gangs: leaderAndWorkers,
  },
  {
    kind: 'RayCluster',
    apiVersion: 'ray.io/v1',
    route: '/mutate-ray-io-v1-raycluster',
    topologyMode: 'runs',
    gangs: (job) => rayGroups(job, ['spec']),
  },
  {
    kind: 'RayJob',
    apiVersion: 'ray.io/v1',
    route: '/mutate-ray-io-v1-rayjob',
    topologyMode: 'runs',
    gangs: (job) => rayGroups(job, ['spec', 'rayClusterSpec']),
  },
  {
    kind: 'StatefulSet',
    apiVersion: 'apps/v1',
    route: '/mutate-apps-v1-statefulset',
    topologyMode: 'placed',
    gangs: () => [{ name: 'main', template: ['spec', 'template'] }],
  },
];
