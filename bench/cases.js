// Cases whose cost could grow faster than their size. Each is run at a tenth of its size and at the
// whole, on a controller of its own, and resolves to its figures by name. `targets.js` judges them.
import { randomBytes } from 'node:crypto';
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { decide } from '../src/admission/decide/decide.js';
import { SOURCES } from '../src/admission/observe/caches.js';
import { ClusterView } from '../src/admission/observe/view.js';
import { DEFAULT_POLICY } from '../src/config/policy.js';
import { listTrimmed } from '../src/kube/api.js';
import { systemClock } from '../src/kube/clock.js';
import { Reflector } from '../src/kube/reflector.js';
import { NODES } from '../src/kube/resources.js';
import { Store } from '../src/kube/store.js';
import { CUSTOM } from '../src/sandbox/kinds.js';
import { mergePatch } from '../src/sandbox/writes.js';
import { KUEUE_PODS, PODS } from '../src/workload/pod.js';
import { podSet } from '../test/support/workloads.js';
import { median } from './report.js';
import { inParallel, NAMESPACE } from './world.js';

const PODS_A_SECOND = 25;
const SMALL_JOBS = 12;
const BODY_BYTES = 3 * 2 ** 20;

export const CASES = {
  activation: {
    title: 'Slices of one Workload turn ACTIVE one by one',
    size: ({ cubes }) => cubes * 16 - SMALL_JOBS,
    run: activation,
  },
  drain: {
    title: `Cubes drain at ${PODS_A_SECOND} pods a second`,
    size: ({ cubes }) => cubes - 1,
    run: drain,
  },
  spares: {
    title: 'Repairs wait for a spare, while a one-host job comes and goes each second',
    size: ({ waitingRepairs }) => waitingRepairs,
    run: spares,
  },
  handover: {
    title: 'A clean handover beside Workloads of 10 KB',
    size: ({ bystanders }) => bystanders,
    run: handover,
  },
  outage: {
    title: 'Every Slice of one Workload has failed at a change of leader',
    size: ({ cubes }) => cubes * 16,
    run: outage,
  },
  heavy: { title: 'A start beside large Workloads', size: ({ burst }) => burst, run: heavy },
  stall: {
    title: 'Webhook senders stall on 3 MiB bodies',
    size: ({ senders }) => senders,
    run: stall,
  },
  pods: {
    title: 'A start beside running TPU pods',
    size: ({ cubes, blocks }) => cubes * blocks * 16,
    run: pods,
  },
};

/** Running one-host jobs, on the last hosts of the block. */
async function smallJobs({ driver, world }) {
  return inParallel(world.singleHosts.slice(-SMALL_JOBS), async (partition) => {
    const job = await driver.submit('2x2x1', [partition]);
    return { job, slice: (await driver.admit(job))[0] };
  });
}

function timeRetry(driver, { job, slice }) {
  return driver.time(
    () => driver.setSliceState(slice, 'FAILED'),
    () => driver.checkOf(job).state === 'Retry',
  );
}

/** Times the Retry of some small jobs now. The result times another each time that it is called. */
async function bystanders(bench) {
  const { driver } = bench;
  const jobs = await smallJobs(bench);
  await driver.settle();
  const [quiet, busy] = [[], []];
  for (const job of jobs.splice(0, SMALL_JOBS / 3)) quiet.push(await timeRetry(driver, job));
  const every = (steps) => Math.ceil(steps / (SMALL_JOBS - quiet.length + 1));
  return {
    atStep: (step, steps) =>
      (step + 1) % every(steps) === 0 &&
      jobs.length > 0 &&
      busy.push(timeRetry(driver, jobs.pop())),
    figures: async () => ({
      "A small job's Retry, quiet (ms)": median(quiet),
      "A small job's Retry, meanwhile (ms)": median(await Promise.all(busy)),
    }),
  };
}

/** The probes share the controller's thread, so the slowest answer bounds its longest pause. */
function watchPauses({ probeUrl }) {
  let [longest, isOn] = [0, true];
  const loop = (async () => {
    while (isOn) {
      const sentAt = performance.now();
      await (await fetch(`${probeUrl}/healthz`)).text();
      longest = Math.max(longest, performance.now() - sentAt);
      await sleep(50);
    }
  })();
  return () => ((isOn = false), loop.then(() => longest));
}

async function activation(bench, count) {
  const { driver, world } = bench;
  const controller = await bench.start();
  const small = await bystanders(bench);
  const job = await driver.submit('2x2x1', world.singleHosts.slice(0, count));
  const slices = await driver.form(job);
  await driver.settle();
  const [cpuBefore, longestPause] = [controller.cpuMs(), watchPauses(controller)];
  for (const [step, slice] of slices.entries()) {
    await driver.setSliceState(slice, 'ACTIVE');
    small.atStep(step, count);
  }
  await driver.when(() => driver.checkOf(job).state === 'Ready');
  return {
    'CPU (ms)': controller.cpuMs() - cpuBefore,
    'Longest pause (ms)': await longestPause(),
    ...(await small.figures()),
  };
}

async function drain(bench, count) {
  const { driver, world } = bench;
  const controller = await bench.start();
  const small = await bystanders(bench);
  const job = await driver.submit('4x4x4', world.cubes.slice(0, count));
  await driver.admit(job);
  const started = await driver.startPods(job);
  await driver.addCondition(job, 'Finished');
  await driver.settle();
  const watchedBytes = await countWatchedBytes(driver);
  const readBefore = controller.readMiB();
  let decisionMs;
  for (const [step, pod] of started.entries()) {
    if (step === Math.floor(started.length / 2)) decisionMs = await timeDecision(driver, job);
    await Promise.all([deletePod(driver, pod), sleep(1000 / PODS_A_SECOND)]);
    small.atStep(step, started.length);
  }
  await driver.when(() => driver.slicesOf(job).length === 0);
  const read = (controller.readMiB() - readBefore) * 2 ** 20;
  const podBytes = JSON.stringify(started).length;
  return {
    "Read in all, over the pods' bytes": read / podBytes,
    "Read beyond its watch of pods, over the pods' bytes": (read - watchedBytes()) / podBytes,
    'One decision, half drained (ms)': decisionMs,
    ...(await small.figures()),
  };
}

/** Each job that ends frees a host, which wakes every repair and is too small for any of them. */
async function spares(bench, count) {
  const { driver, world, size } = bench;
  const controller = await bench.start('--feature-gates=MoveFailedSlices=true');
  const broken = world.subSlices.slice(0, count);
  const hosts = world.singleHosts.slice(4 * count);
  const filler = await driver.submit('2x2x1', hosts.slice(1));
  await driver.reserve(filler, []);
  const slices = await inParallel(broken, async (partition) =>
    driver.admit(await driver.submit('2x2x4', [partition], 'repair')),
  );
  const cordon = (unschedulable) =>
    inParallel(broken, ({ nodes: [name] }) =>
      mergePatch(driver.api, NODES, { name }, { spec: { unschedulable } }),
    );
  await cordon(true);
  const longestPause = watchPauses(controller);
  await inParallel(slices.flat(), (slice) => driver.setSliceState(slice, 'FAILED'));
  const isWaiting = ({ status }) =>
    status?.conditions?.some(({ reason }) => reason === 'WaitingForNodes');
  await driver.when(() => driver.workloads.list().filter(isWaiting).length === count);
  await driver.settle();
  const [cpuBefore, startedAt] = [controller.cpuMs(), performance.now()];
  for (let second = 0; second < size.samples; second++) {
    const job = await driver.submit('2x2x1', hosts.slice(0, 1));
    const life = driver.admit(job).then(() => driver.addCondition(job, 'Finished'));
    await Promise.all([life, sleep(1000)]);
    await driver.when(() => driver.slicesOf(job).length === 0);
  }
  const share = (controller.cpuMs() - cpuBefore) / (performance.now() - startedAt);
  const figures = {
    'CPU while they wait (% of a core)': 100 * share,
    'Longest pause, from the failures on (ms)': await longestPause(),
  };
  await controller.stop();
  await cordon(false);
  return figures;
}

/** What any watch of Kueue's pods receives, from now until the returned function is called. */
async function countWatchedBytes({ api }) {
  let bytes = 0;
  const watch = new Reflector(api, PODS, {
    selection: KUEUE_PODS,
    clock: systemClock,
    list: () => api.currentVersion(PODS, KUEUE_PODS),
    onEvent: (event) => (bytes += JSON.stringify(event).length),
  });
  await watch.start();
  return () => (void watch.stop(), bytes);
}

/** It decides in this process, from the objects as they are now. */
async function timeDecision({ api }, { name }) {
  const stores = {};
  for (const [kind, { resource, selection = {}, trim }] of Object.entries(SOURCES)) {
    stores[kind] = new Store();
    for (const object of (await listTrimmed(api, resource, selection, trim)).items)
      stores[kind].set(object);
  }
  const times = Array.from({ length: 21 }, () => {
    const snapshot = new ClusterView(stores).observe(`${NAMESPACE}/${name}`, Date.now());
    const startedAt = performance.now();
    decide(snapshot, DEFAULT_POLICY);
    return performance.now() - startedAt;
  });
  return median(times);
}

/** Workloads with no check of ours, in a namespace that the driver does not watch. They compress by half. */
async function withOthers({ driver: { api } }, count, bytes, measure) {
  await inParallel(Array.from({ length: count }), async (_, at) => {
    const pods = podSet({ tpus: 0 });
    pods.template.spec.containers[0].args = [randomBytes(bytes / 2).toString('hex')];
    await api.create(CUSTOM.Workload, {
      metadata: { name: `other-${at}`, namespace: 'batch' },
      spec: { queueName: 'other', podSets: [pods] },
    });
  });
  const figures = await measure();
  await inParallel(Array.from({ length: count }), (_, at) =>
    api.remove(CUSTOM.Workload, { name: `other-${at}`, namespace: 'batch' }),
  );
  return figures;
}

function handover(bench, count) {
  return withOthers(bench, count, 10_000, async () => {
    let leader = await bench.start();
    const coldMiB = leader.readMiB();
    const [times, readMiB] = [[], []];
    const [last, ...jobs] = await smallJobs(bench);
    for (const running of jobs.slice(0, bench.size.handovers)) {
      const standby = await bench.start();
      await bench.driver.settle();
      const [readBefore, stoppedAt] = [standby.readMiB(), performance.now()];
      await leader.stop();
      await timeRetry(bench.driver, running);
      times.push(performance.now() - stoppedAt);
      readMiB.push(standby.readMiB() - readBefore);
      leader = standby;
    }
    const heir = await bench.start();
    await bench.driver.settle();
    const readBefore = heir.readMiB();
    await leader.kill();
    await timeRetry(bench.driver, last);
    const afterCrashMiB = heir.readMiB() - readBefore;
    await heir.stop();
    return {
      'From the stop to a verdict, median (ms)': median(times),
      'From the stop to a verdict, slowest (ms)': Math.max(...times),
      'Read again, at most (MiB)': Math.max(...readMiB),
      'Read again after a crash (MiB)': afterCrashMiB,
      'Read by a cold start (MiB)': coldMiB,
    };
  });
}

/** The Slices fail while nobody leads, so the next leader meets them all at once. */
async function outage(bench, count) {
  const { driver, world } = bench;
  const flags = ['--quarantine-after=2', '--quarantine-after-run-failures=3'];
  const leader = await bench.start(...flags);
  const job = await driver.submit('2x2x1', world.singleHosts.slice(0, count));
  const slices = await driver.admit(job);
  await driver.settle();
  await leader.kill();
  await inParallel(slices, (slice) => driver.setSliceState(slice, 'FAILED'));
  const heir = await bench.start(...flags);
  const [cpuBefore, longestPause] = [heir.cpuMs(), watchPauses(heir)];
  await driver.when(() => driver.checkOf(job).state === 'Retry');
  await driver.when(() => driver.slicesOf(job).length === 0);
  await driver.settle();
  return {
    'CPU (ms)': heir.cpuMs() - cpuBefore,
    'Longest pause, from the failures on (ms)': await longestPause(),
  };
}

async function heavy(bench, count) {
  const peakAt = (bytes) =>
    withOthers(bench, count, bytes, async () => {
      const controller = await bench.start();
      const peakMiB = controller.peakMiB();
      await controller.stop();
      return peakMiB;
    });
  return {
    'Peak memory, at 200 KB each (MiB)': await peakAt(200_000),
    'Peak memory, at 400 KB each (MiB)': await peakAt(400_000),
  };
}

async function stall(bench, count) {
  const controller = await bench.start();
  const { port, ca } = controller.webhook;
  const stopProbe = await controller.probeWebhook();
  const body = Buffer.alloc(BODY_BYTES - 1, ' ');
  const headers = { 'content-type': 'application/json', 'content-length': BODY_BYTES };
  const answers = Array.from(
    { length: count },
    () =>
      new Promise((resolve) => {
        const url = `https://127.0.0.1:${port}/mutate-batch-v1-job`;
        const request = https.request(url, { method: 'POST', ca, headers, agent: false });
        request
          .on('response', () => request.destroy())
          .on('error', () => {})
          .on('close', resolve)
          .write(body);
      }),
  );
  await Promise.all(answers);
  return {
    'Peak memory, with the senders (MiB)': controller.peakMiB(),
    "An ordinary job's review, median (ms)": median(await stopProbe()),
  };
}

async function pods(bench, count) {
  const { driver, world } = bench;
  const { template } = podSet({ shape: '4x4x4' });
  const hosts = world.nodeNames.slice(0, count);
  const started = await driver.startPods({ name: 'running', hosts, template });
  const controller = await bench.start();
  const figures = { 'Peak memory, with the pods (MiB)': controller.peakMiB() };
  await controller.stop();
  // One request to delete them all would outlast the client's timeout.
  await inParallel(started, (pod) => deletePod(driver, pod));
  return figures;
}

function deletePod({ api }, { metadata }) {
  const path = `/api/v1/namespaces/${NAMESPACE}/pods/${metadata.name}?gracePeriodSeconds=0`;
  return api.request({ method: 'DELETE', path });
}
