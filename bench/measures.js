import { setTimeout as sleep } from 'node:timers/promises';
import { inParallel } from './world.js';

const SUB_SLICE = '2x2x4';
/** Between samples, so that each meets an API server that has finished with the last. */
const PAUSE_MS = 80;

/** Each resolves to lists of samples, in milliseconds. */
export const MEASURES = { latency, wide, burst };

/** One turn of the floor or the controller, from its start to a cluster that is clean again. */
export async function measureRound(bench, startContender, only = Object.keys(MEASURES)) {
  const contender = await startContender();
  const measureAll = async () => {
    // Also waits for its caches, and lets the compiler see each path once.
    await latency({ ...bench, size: { samples: 2 } }, contender);
    const samples = {};
    for (const name of only) Object.assign(samples, await MEASURES[name](bench, contender));
    return { ...samples, peakMiB: [contender.peakMiB()] };
  };
  try {
    return await Promise.race([measureAll(), contender.crashed]);
  } finally {
    await contender.stop();
    await bench.driver.clear();
  }
}

async function latency({ driver, world, size }, { writesMessages }) {
  const jobs = await inParallel(world.subSlices.slice(0, 2 * size.samples), (partition) =>
    driver.submit(SUB_SLICE, [partition]),
  );
  const [failing, finishing] = [jobs.slice(0, size.samples), jobs.slice(size.samples)];
  const sampleEach = async (some, cause, effect) => {
    await driver.settle();
    const times = [];
    for (const job of some) {
      times.push(
        await driver.time(
          () => cause(job),
          () => effect(job),
        ),
      );
      await sleep(PAUSE_MS);
    }
    return times;
  };
  const turn = (reason) => (job) => driver.setSliceState(driver.slicesOf(job)[0], reason);
  const is = (state) => (job) => driver.checkOf(job)?.state === state;

  const messages = [];
  const reserve = (job) => {
    if (writesMessages)
      messages.push(
        driver.time(
          () => {},
          () => driver.checkOf(job)?.message,
        ),
      );
    return driver.reserve(job);
  };
  const created = await sampleEach(jobs, reserve, (job) => driver.slicesOf(job).length > 0);
  const message = await Promise.all(messages);
  const ready = await sampleEach(jobs, turn('ACTIVE'), is('Ready'));
  await inParallel(jobs, (job) => driver.addCondition(job, 'Admitted'));
  const retry = await sampleEach(failing, turn('FAILED'), is('Retry'));

  for (const job of finishing) job.pods = await driver.startPods(job);
  await inParallel(finishing, (job) => driver.addCondition(job, 'Finished'));
  await inParallel(
    finishing.flatMap(({ pods }) => pods.slice(1)),
    (pod) => driver.endPod(pod),
  );
  const endLastPod = (job) => {
    if (driver.slicesOf(job).length === 0)
      throw new Error(`the Slice of ${job.name} was deleted under a live pod`);
    return driver.endPod(job.pods[0]);
  };
  const released = await sampleEach(
    finishing,
    endLastPod,
    (job) => driver.slicesOf(job).length === 0,
  );
  await driver.remove(jobs);
  return { created, message, ready, retry, released };
}

/** One Workload with a Slice on every cube of the block. */
async function wide({ driver, world, size }) {
  const times = [];
  for (let sample = 0; sample < size.wideSamples; sample++) {
    const job = await driver.submit('4x4x4', world.cubes);
    await driver.settle();
    times.push(
      await driver.time(
        () => driver.reserve(job),
        () => driver.slicesByOwner.count(job.name) === world.cubes.length,
      ),
    );
    await driver.remove([job]);
  }
  return { wide: times };
}

/** Many reservations at once, with each Slice turned ACTIVE as soon as it is seen. */
async function burst({ driver, world, size }, contender) {
  const jobs = await inParallel(world.subSlices.slice(0, size.burst), (partition) =>
    driver.submit(SUB_SLICE, [partition]),
  );
  await driver.settle();
  const activations = [];
  const stopActivating = driver.onNewSlice((slice) =>
    activations.push(driver.setSliceState(slice, 'ACTIVE')),
  );
  const stopProbe = await contender.probeWebhook();
  const cpuBefore = contender.cpuMs();
  const elapsed = await driver.time(
    () => inParallel(jobs, (job) => driver.reserve(job)),
    () => jobs.every((job) => driver.checkOf(job)?.state === 'Ready'),
  );
  const webhook = await stopProbe();
  stopActivating();
  await Promise.all(activations);
  // What the controller put off until after the burst is part of its cost.
  await driver.settle();
  return { burst: [elapsed], burstCpu: [contender.cpuMs() - cpuBefore], webhook };
}
