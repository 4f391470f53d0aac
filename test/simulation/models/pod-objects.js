import { stamp } from '../cluster/clock.js';
import { containersOf, NAMESPACE } from './jobs.js';
import { TRACKING_FINALIZER } from './objects.js';

export function statusOf(phase, ready, now) {
  return { phase, conditions: [{ type: 'Ready', status: ready, lastTransitionTime: stamp(now) }] };
}

/** A pod is gated until it has a host. */
export function specOf({ host, job }, fleet) {
  const containers = containersOf(job, fleet);
  return host
    ? { containers, nodeSelector: { 'kubernetes.io/hostname': host } }
    : { containers, schedulingGates: [{ name: 'kueue.x-k8s.io/topology' }] };
}

export function manifestOf(pod, fleet) {
  const { name, rank, podSet, subGroup, job, ownerName } = pod;
  const labels = {
    'kueue.x-k8s.io/podset': podSet.name,
    'jobset.sigs.k8s.io/jobset-name': job.name,
  };
  if (subGroup !== undefined) labels['jobset.sigs.k8s.io/job-index'] = String(subGroup);
  const isOfJob = job.replaces !== 'gone';
  labels[isOfJob ? 'batch.kubernetes.io/job-completion-index' : 'apps.kubernetes.io/pod-index'] =
    String(subGroup === undefined ? rank - podSet.from : rank % job.hostsPerSlice);
  const owner = isOfJob
    ? { apiVersion: 'batch/v1', kind: 'Job' }
    : { apiVersion: 'apps/v1', kind: 'StatefulSet' };
  return {
    metadata: {
      name,
      namespace: NAMESPACE,
      labels,
      annotations: {
        'kueue.x-k8s.io/workload': job.name,
        ...(job.sort === 'tpu' && { 'cloud.google.com/gke-tpu-slice-topology': job.shape }),
      },
      ownerReferences: [{ name: ownerName, uid: ownerName, controller: true, ...owner }],
      finalizers: isOfJob ? [TRACKING_FINALIZER] : undefined,
    },
    spec: specOf(pod, fleet),
    status: { phase: 'Pending' },
  };
}
