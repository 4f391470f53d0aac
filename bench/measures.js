import { setTimeout as sleep } from 'node:timers/promises';
import { inParallel } from './world.js';

const SUB_SLICE = '2x2x4';
/** Between samples, so that each meets an API server that has finished with the last. */
const PAUSE_MS = 80;
/** The end of a repair takes several more writes. */
const REPAIR_PAUSE_MS = 500;

/** Each resolves to lists of samples, in milliseconds. The burst leaves its jobs behind, so it is last. */
export const MEASURES = { latency, wide, repair, burst };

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

/** One Slice after another of a running job fails, each once. There are no pods to delete. */
async function repair({ driver, world, size }, { repairs }) {
  const timesAt = async (count) => {
    const times = [];
    while (repairs && times.length < size.samples) {
      const job = await driver.submit('4x4x4', world.cubes.slice(0, count), 'repair');
      const slices = await driver.admit(job);
      await driver.settle();
      for (const { metadata } of slices.slice(0, size.samples - times.length)) {
        const replacement = () => driver.slices.get(metadata.name);
        const isReplaced = () => replacement() && replacement().metadata.uid !== metadata.uid;
        times.push(
          await driver.time(() => driver.setSliceState({ metadata }, 'FAILED'), isReplaced),
        );
        await driver.setSliceState(replacement(), 'ACTIVE');
        await sleep(REPAIR_PAUSE_MS);
      }
      await driver.remove([job]);
    }
    return times;
  };
  return {
    repairSmall: await timesAt(Math.min(4, size.cubes)),
    repairWide: await timesAt(size.cubes),
  };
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
