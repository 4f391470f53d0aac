// With this gate on, Kueue mishandles each of these jobs. Turning it off is the fix that we advise.
import { job, jobSet } from './harness/jobs.js';
import { uidsOf } from './harness/site.js';
import { useStack } from './harness/stack.js';

const test = useStack({ kueueGates: { ReclaimablePods: false } });

/** Resolves to a JobSet of three replicas whose first has finished. */
async function partlyFinished({ site, kubelet }) {
  const set = await site.submit(jobSet(3, '2x2x4'));
  await site.runs(set);
  await kubelet.finish(site.pods(set, 0));
  await site.until('JobSet has seen it', async () => {
    const { status } = await site.get(set);
    return status.replicatedJobsStatus[0].succeeded;
  });
  return set;
}

test('a JobSet with a finished replica comes back whole from an eviction, and can restart', async (stack) => {
  const { site, kubelet, gke } = stack;
  const set = await partlyFinished(stack);
  const before = site.pods(set);
  await gke.failSlice(site.sliceUnder(before[0]).metadata.name);
  const pods = await site.runs(set, {
    replicas: 2,
    evictions: ['AdmissionCheck'],
    replacing: before,
  });

  await kubelet.crash([pods[0]]);
  await site.runs(set, { atMost: 2, replacing: pods });
});

test('a JobSet that restarted after a replica had finished can still be evicted', async (stack) => {
  const { site, kubelet, gke } = stack;
  const set = await partlyFinished(stack);
  const before = site.pods(set);
  await kubelet.crash([before[0]]);
  const pods = await site.runs(set, { atMost: 1, replacing: before });

  const evictions = [...site.evictions(set), 'AdmissionCheck'];
  await gke.failSlice(site.sliceUnder(pods[0]).metadata.name);
  await site.runs(set, { evictions, replacing: pods });
});

test('an evicted Job with a finished pod runs its other pods again', async ({
  site,
  kubelet,
  gke,
}) => {
  const running = await site.submit(job('2x2x4'));
  const pods = await site.runs(running);
  await kubelet.finish([pods[0]]);
  await site.until(
    'the Job has counted it',
    async () => (await site.get(running)).status.succeeded,
  );
  await gke.failSlice(site.sliceUnder(pods[0]).metadata.name);

  const runsAgain = (pod) =>
    !uidsOf(pods).includes(pod.metadata.uid) &&
    pod.status.phase === 'Running' &&
    site.sliceUnder(pod) === site.slices(running)[0];
  await site.until('three new pods run', () => site.pods(running).filter(runsAgain).length === 3);
});
