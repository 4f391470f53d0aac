import { ON_SIGTERM } from '../src/sandbox/kubelet.js';
import { ACCELERATOR } from '../src/sandbox/labels.js';
import { example } from '../test/e2e/site.js';
import * as make from '../test/stack/harness/jobs.js';
import { HABITS } from './world.js';

export const JOB_LABEL = 'sandbox.slicegate.dev/job';
export const PRIORITIES = { low: 10, normal: 100, high: 500, urgent: 1000 };

/**
 * The jobs of the fleet, from examples/. A job that `waits` cannot train again until its old pods
 * have gone. `needs` is how many replicas it takes to train at all, and by default all of them.
 */
export const JOBS = [
  { kind: 'Job', recovery: 'evict', replicas: 1 },
  { kind: 'Job', recovery: 'evict', replicas: 1, waits: true },
  { kind: 'Job', recovery: 'repair', replicas: 1 },
  { kind: 'JobSet', recovery: 'evict', replicas: 2, waits: true },
  { kind: 'JobSet', recovery: 'evict', replicas: 3, waits: true },
  { kind: 'JobSet', recovery: 'repair', replicas: 2 },
  { kind: 'JobSet', recovery: 'repair', replicas: 3 },
  { kind: 'JobSet', recovery: 'min-replicas', replicas: 2, needs: 1 },
  { kind: 'JobSet', recovery: 'min-replicas', replicas: 3, needs: 2 },
  { kind: 'LeaderWorkerSet', recovery: 'evict', replicas: 2, needs: 1, waits: true },
  { kind: 'LeaderWorkerSet', recovery: 'repair', replicas: 2, needs: 1, waits: true },
  { kind: 'StatefulSet', recovery: 'evict', replicas: 1, waits: true },
  { kind: 'Deployment', recovery: 'evict', replicas: 2, needs: 1, shape: '2x2x1' },
  { kind: 'RayCluster', recovery: 'repair', replicas: 1 },
  { kind: 'RayJob', recovery: 'evict', replicas: 1, waits: true },
  { kind: 'RayService', recovery: 'evict', replicas: 1, waits: true },
];

const MANIFESTS = {
  Job: ({ shape, waits }) => withSpec(make.job(shape), waits && { podReplacementPolicy: 'Failed' }),
  JobSet: ({ replicas, shape, recovery }) =>
    (recovery === 'evict' ? make.jobSet : make.repairable)(replicas, shape),
  LeaderWorkerSet: ({ replicas, shape }) => make.leaderWorkerSet(replicas, shape),
  StatefulSet: ({ shape }) => make.statefulSet(shape),
  Deployment: ({ replicas }) => withSpec(example('deployment')[0], { replicas }),
  RayCluster: ({ shape }) => make.rayCluster([1], shape),
  RayJob: ({ shape }) => make.rayExample('rayjob', shape),
  RayService: ({ shape }) => make.rayExample('rayservice', shape),
};

/** A Job that shares a site with the one that is struck. */
export function neighbour(name, shape, priority) {
  return { name, kind: 'Job', recovery: 'evict', replicas: 1, shape, priority, habit: 'quits' };
}

export function manifestOf(job, namespace) {
  const manifest = MANIFESTS[job.kind](job);
  Object.assign(manifest.metadata, { namespace, name: job.name });
  manifest.metadata.labels['kueue.x-k8s.io/priority-class'] = job.priority;
  const { onSigterm, grace } = HABITS[job.habit];
  for (const { metadata, spec } of make.templatesOf(manifest)) {
    metadata.labels = { ...metadata.labels, [JOB_LABEL]: job.name };
    metadata.annotations[ON_SIGTERM] = onSigterm;
    if (job.recovery !== 'evict') metadata.annotations[make.RECOVERY] = 'repair';
    if (job.recovery === 'min-replicas')
      metadata.annotations['slicegate.dev/min-replicas'] = String(job.needs);
    spec.terminationGracePeriodSeconds = grace;
    // Another controller may know a TPU job by this selector alone.
    spec.nodeSelector = { [ACCELERATOR]: 'tpu7x' };
  }
  const { spec } = manifest;
  const head = (spec.rayClusterSpec ?? spec.rayClusterConfig ?? spec).headGroupSpec;
  if (head) head.template.metadata = { annotations: { [ON_SIGTERM]: 'quit' } };
  return manifest;
}

function withSpec(manifest, fields) {
  return { ...manifest, spec: { ...manifest.spec, ...fields } };
}
