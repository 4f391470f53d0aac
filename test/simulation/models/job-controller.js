import { stamp, START } from '../cluster/clock.js';

/** The Job controller's delay after a failure. Until then it tracks the deleted pod. */
export const BACKOFF_MS = 10_000;
/** It and Kueue's ungater gather events for this long, which matters when many pods go at once. */
export const BATCH_MS = 1000;

/** The batch Job of this name, for as long as it has a pod. */
export function batchJobNamed(name, { pods }) {
  const own = [...pods.live, ...pods.waiting, ...pods.succeeded, ...pods.ended].filter(
    ({ ownerName }) => ownerName === name,
  );
  if (own.length === 0) return undefined;
  const { job, podSet, subGroup } = own[0];
  const isLeaving = own.some(({ holdsUpRestart }) => holdsUpRestart);
  return {
    metadata: { name, uid: name, deletionTimestamp: isLeaving ? stamp(START) : undefined },
    spec: {
      completions: subGroup === undefined ? podSet.to - podSet.from : job.hostsPerSlice,
      podReplacementPolicy: job.replaces === 'ended' ? 'Failed' : 'TerminatingOrFailed',
    },
  };
}

/**
 * The ranks for which a job's controller makes a pod now. A terminating pod is replaced according
 * to the job's `replaces`.
 */
export function missingRanks(job, count, { pods, clock }) {
  if (clock.now() < job.batchEndsAt) return [];
  const own = [...pods.live, ...pods.waiting, ...pods.succeeded].filter((pod) => pod.job === job);
  if (job.replaces === 'gone') own.push(...pods.ended.filter((pod) => pod.job === job));
  const holdsRank = (pod) =>
    !pod.isStopping ||
    job.replaces !== 'terminating' ||
    (pods.isTracked(pod) && clock.now() < pod.stoppedAt + BACKOFF_MS);
  const held = new Set(own.filter(holdsRank).map(({ rank }) => rank));
  // A JobSet that restarts makes a Job again only when all of its old pods are gone.
  const batchJobOf = (rank) => {
    const { name, topologyRequest } = job.podSets.find(({ to }) => rank < to);
    return topologyRequest?.subGroupCount ? Math.floor(rank / job.hostsPerSlice) : name;
  };
  const restarting = [...own, ...pods.ended]
    .filter((pod) => pod.job === job && pod.holdsUpRestart)
    .map(({ rank }) => batchJobOf(rank));
  const missing = [];
  for (let rank = 0; rank < count; rank++)
    if (!held.has(rank) && !restarting.includes(batchJobOf(rank))) missing.push(rank);
  return missing;
}
