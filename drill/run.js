import { CUSTOM } from '../src/sandbox/kinds.js';
import { apply } from '../src/sandbox/writes.js';
import { RECOMMENDED_GATES } from '../test/stack/harness/settings.js';
import { surround } from '../test/stack/harness/surroundings.js';
import { startCluster } from '../test/support/cluster.js';
import { startController } from './controller.js';
import { sleep } from './faults.js';
import { PRIORITIES } from './jobs.js';
import { LATEST_KILL } from './plan.js';
import { routeChanges } from './site.js';
import { Trial } from './trial.js';
import { SECONDS, TIMINGS } from './world.js';

/** As docs/reference/kueue-settings.md recommends. */
const KUEUE = {
  featureGates: { ...RECOMMENDED_GATES, TASRespectNodeAffinityPreferred: true },
  waitForPodsReady: { timeout: '30m', recoveryTimeout: '0s' },
};

/**
 * Faults that every site would feel come last, a wave at a time, so that they fall into no other
 * failure's time. By the last wave its own sites are all that is left of the fleet.
 */
const WAVES = [
  { faults: ['controller killed'], kill: ({ controller }) => controller.crash() },
  {
    faults: ['Kueue killed'],
    async kill({ kueue }) {
      await kueue.kill();
      await sleep(SECONDS.kueueAway);
      kueue.start();
    },
  },
  { faults: ['fleet-wide blip', 'fleet-wide failure'] },
];

/** Starts the whole stack, and plays the plans on it. `onResult` hears of each as it ends. */
export async function runDrill(plans, options, onResult) {
  const cluster = await startCluster({ crds: [], savesCpu: false });
  try {
    const stack = { cluster, ...(await surround(cluster, KUEUE, TIMINGS)) };
    stack.sites = routeChanges(stack.caches);
    for (const [name, value] of Object.entries(PRIORITIES))
      await apply(cluster.api, CUSTOM.WorkloadPriorityClass, { metadata: { name }, value });
    stack.controller = await startController(cluster, options);
    const trials = plans.map((plan) => new Trial(stack, plan));
    await play(stack, trials, options.pace, onResult);
    const exitReport = stack.controller.exitReport();
    if (exitReport) throw new Error(`The controller ended by itself: ${exitReport}`);
    return trials.map(({ result }) => result);
  } finally {
    await cluster.stop();
  }
}

async function play(stack, trials, pace, onResult) {
  const cleanUps = [];
  const measure = async (trial) => {
    await trial.measure();
    cleanUps.push(trial.cleanUp().then(onResult));
  };
  const membersOf = ({ faults }) => trials.filter(({ plan }) => faults.includes(plan.fault));
  const inWaves = WAVES.flatMap(membersOf);
  const alone = trials.filter((trial) => !inWaves.includes(trial));
  await Promise.all(
    [...alone, ...inWaves].map(async (trial, index) => {
      await sleep(index * pace);
      await trial.prepare();
      if (alone.includes(trial)) await measure(trial);
    }),
  );
  for (const wave of WAVES) {
    const members = membersOf(wave);
    const kill = async () => {
      await sleep(LATEST_KILL);
      for (const trial of members) trial.note(trial.plan.fault);
      await wave.kill(stack);
    };
    await Promise.all([
      wave.kill && members.length > 0 && kill(),
      ...members.map(async (trial) => {
        if (wave.kill) await sleep(LATEST_KILL - trial.plan.killAfter);
        await measure(trial);
      }),
    ]);
  }
  await Promise.all(cleanUps);
}
