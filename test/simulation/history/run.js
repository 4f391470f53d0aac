import { CUBE_LIVENESS } from '../checker/cubes.js';
import { DEAD_HOST_LIVENESS, REFUSAL_PAUSE_MS } from '../checker/dead-hosts.js';
import { EVICTION_LIVENESS } from '../checker/evictions.js';
import { hostsToTaintAgain, LIVENESS } from '../checker/liveness.js';
import { POD_LIVENESS } from '../checker/pods.js';
import { REPAIR_LIVENESS } from '../checker/repairs.js';
import { promisesSettled } from '../cluster/clock.js';
import { CALM_AFTER_FAULT_MS } from '../cluster/network.js';
import { isTainted } from '../models/objects.js';
import { CUBE_MOMENTS, CUBE_STEPS } from './cube-steps.js';
import { FAULTS } from './faults.js';
import { MOMENTS } from './moments.js';
import { STEPS } from './steps.js';
import { stopFaults } from './stop-faults.js';
import { World } from './world.js';

const ALL_LIVENESS = [
  ...LIVENESS,
  ...POD_LIVENESS,
  ...REPAIR_LIVENESS,
  ...EVICTION_LIVENESS,
  ...DEAD_HOST_LIVENESS,
  ...CUBE_LIVENESS,
];
const ALL_MOMENTS = { ...MOMENTS, ...CUBE_MOMENTS };
const ALL_STEPS = { ...STEPS, ...CUBE_STEPS };

const CALM_AFTER_CHANGE_MS = 2000;
const LONGEST_WAIT_FOR_MOMENT_MS = 4000;
/** For the faults that the last steps armed. */
const TIME_TO_STRIKE_MS = 3000;
const RESTART_MS = 3000;
/** Both are many times what the longest history needs. */
const LONGEST_SETTLING_MS = 2 * 3_600_000;
const MOST_TIMERS = 50_000;

/** Plays a trace, lets the cluster settle, and resolves to `{ violation, coverage }`. */
export async function run({ setup, steps }, narrate) {
  const world = new World(setup, narrate);
  const player = new Player(world);
  await promisesSettled();
  for (const step of steps) await player.play(step);
  await player.settle();
  return { violation: world.violation, coverage: world.coverage };
}

class Player {
  timersFired = 0;
  restsBy = Infinity;

  constructor(world) {
    this.world = world;
  }

  get calmAt() {
    const { network, changedAt, replicas } = this.world;
    if (!replicas.leader) return Infinity;
    return Math.max(network.disturbedUntil + CALM_AFTER_FAULT_MS, changedAt + CALM_AFTER_CHANGE_MS);
  }

  async play(step) {
    const { world } = this;
    await this.advanceBy(step.wait ?? 0);
    if (step.at) {
      let hasCome = false;
      world.onHappening = (happening) => (hasCome ||= ALL_MOMENTS[step.at](happening));
      await this.advanceBy(LONGEST_WAIT_FOR_MOMENT_MS, () => hasCome);
    }
    if (world.violation) return;
    world.narrate?.(`STEP ${JSON.stringify(step)}`);
    const isStep = step.do in ALL_STEPS;
    if ((isStep ? ALL_STEPS : FAULTS)[step.do].run(world, step))
      world.coverage.add(`${isStep ? 'step' : 'fault'}: ${step.do}`);
    await promisesSettled();
  }

  async settle() {
    const { world } = this;
    const { clock, setup } = world;
    await this.advanceBy(TIME_TO_STRIKE_MS);
    world.narrate?.('FAULTS STOP');
    stopFaults(world);
    this.restsBy = clock.now() + LONGEST_SETTLING_MS;
    if (setup.restartsEarly) {
      // A new leader rightly tries at once what the last one was refused.
      await this.advanceBy(world.network.refusesRepairsUntil + REFUSAL_PAUSE_MS - clock.now());
      const isLull = () => clock.nextAt > Math.max(this.calmAt, clock.now()) + 2 * RESTART_MS;
      await this.advanceBy(Infinity, isLull);
      await this.advanceBy(this.calmAt - clock.now());
      await this.expectSilentRestart();
    }
    await this.advanceBy(Infinity);
    await this.expectSilentRestart();
  }

  async expectSilentRestart() {
    const { world } = this;
    if (world.violation) return;
    const untainted = hostsToTaintAgain(world);
    const before = world.network.writesSent;
    world.replicas.restart(0);
    await this.advanceBy(RESTART_MS);
    const tainted = world.server.list('nodes').filter(isTainted);
    if (tainted.some(({ metadata }) => untainted.includes(metadata.name))) return;
    if (world.network.writesSent > before) world.fail(13, 'a restart of a settled cluster wrote');
  }

  /** Fires the timers of the next `ms`, and checks liveness at the end of each calm spell. */
  async advanceBy(ms, isDone) {
    const { world } = this;
    const { clock } = world;
    const until = clock.now() + Math.max(ms, 0);
    while (!world.violation && !isDone?.()) {
      const { nextAt } = clock;
      const quietUntil = Math.min(nextAt, until);
      if (quietUntil >= this.calmAt && quietUntil > clock.now()) this.checkLiveness(quietUntil);
      if (nextAt > until || nextAt === Infinity) {
        if (until < Infinity) clock.time = until;
        return;
      }
      if (++this.timersFired > MOST_TIMERS || nextAt > this.restsBy)
        world.fail(13, 'the cluster never comes to rest');
      if (world.violation) return;
      clock.fireNext();
      await promisesSettled();
    }
  }

  checkLiveness(now) {
    for (const [invariant, check] of ALL_LIVENESS) {
      const undone = check(this.world, now);
      if (undone) this.world.fail(invariant, undone);
    }
    this.world.ledger.noteCalm(now);
  }
}
