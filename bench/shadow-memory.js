// Plays days of a whole block for `shadow`, on a virtual clock, and prints its heap after each.
import { Shadow } from '../src/cli/shadow/shadow.js';
import { DEFAULT_POLICY } from '../src/config/policy.js';
import { PausedClock } from '../test/support/paused-clock.js';
import { PlayedCluster } from '../test/support/played-cluster.js';
import { stamp } from '../test/support/workloads.js';

const DAYS = 3;
const HOUR_MS = 3_600_000;

const clock = new PausedClock();
const cluster = new PlayedCluster(clock, { cubes: 144 });
const options = { clock, policy: DEFAULT_POLICY, lagMs: 20_000, redacts: true };
const shadow = new Shadow({ ...options, api: cluster, onNews() {} });
await shadow.start(new AbortController().signal);

/** Each cube runs a new job, and a quarter of the jobs are evicted for no reason. */
async function playHour(hour) {
  const endsAt = clock.now() + HOUR_MS;
  const jobs = cluster.cubes.map((cube) => {
    const workload = cluster.place(`job-${hour}-${cube.id}`, cube);
    return { workload, cube, slice: cluster.createSlice(workload, cube) };
  });
  await clock.advance(40_000);
  for (const job of jobs) {
    cluster.setState(job.slice, 'ACTIVE');
    cluster.answer(job.workload, 'Ready');
    job.pods = job.cube.nodes.map((name) => startPod(job, name));
  }
  await clock.advance(HOUR_MS / 2);
  for (const [at, { workload, slice, pods }] of jobs.entries()) {
    if (at % 4 === 0) cluster.answer(workload, 'Retry');
    for (const pod of pods) cluster.remove('pods', pod);
    cluster.edit('slices', slice, (it) => (it.metadata.deletionTimestamp = stamp(clock.now())));
    cluster.remove('slices', slice);
    cluster.remove('workloads', workload);
  }
  await clock.advance(endsAt - clock.now());
}

function startPod({ workload, slice }, nodeName) {
  const { name, namespace } = workload.metadata;
  cluster.edit('nodes', { metadata: { name: nodeName } }, ({ metadata }) => {
    metadata.labels['cloud.google.com/gke-tpu-slice'] = slice.metadata.name;
  });
  return cluster.put('pods', {
    metadata: {
      namespace,
      name: `${name}-${nodeName}`,
      labels: { 'kueue.x-k8s.io/podset': 'main' },
      annotations: { 'kueue.x-k8s.io/workload': name },
    },
    spec: { ...workload.spec.podSets[0].template.spec, nodeName },
    status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] },
  });
}

let first;
for (let day = 1; day <= DAYS; day++) {
  for (let hour = 0; hour < 24; hour++) await playHour(24 * day + hour);
  globalThis.gc();
  const mib = process.memoryUsage().heapUsed / 2 ** 20;
  const { answers, disagreements, omitted } = shadow.report();
  first ??= mib;
  console.log(
    `day ${day}: ${answers} answers, ${disagreements.length + omitted} disagreements, heap ${mib.toFixed(1)} MiB, ${(mib / first).toFixed(2)} of day 1`,
  );
}
await shadow.stop();
