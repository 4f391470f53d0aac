import { withProbes } from './cube-steps.js';
import { FAULTS } from './faults.js';
import { MOMENTS } from './moments.js';
import { Random } from './random.js';
import { STEPS } from './steps.js';
import { drawJob } from './workload-steps.js';

/** What a trace's `setup` may leave out. */
export const DEFAULT_SETUP = {
  fleet: 'hosts',
  reuseSlices: false,
  quarantineAfter: 0,
  quarantineAfterRunFailures: 0,
  maxProbes: 0,
  maxQuarantineDurationMs: 0,
  storesHistory: false,
  maxRetries: 0,
  gkeSideRetry: false,
  moveFailedSlices: false,
  keepQueuePosition: false,
  deadHostGraceMs: 0,
  taintFailedPartitions: false,
  formReplacements: false,
  /** Kueue gives a finished replica's nodes to other jobs, as it does from v0.20. */
  freesFinished: false,
  /** A Slice that no slice controller made is there from the start. */
  foreignSlice: false,
  /** The restart that must write nothing also comes once while timers are still running. */
  restartsEarly: false,
  /** An invariant that may break, so that a mutant can reach the one behind it. */
  overlooks: undefined,
  requestMs: 2,
  watchMs: 3,
  kueueMs: 20,
  gkeMs: 20,
  formMs: 200,
  teardownMs: 100,
  podMs: 20,
};

const ACTIONS = { ...STEPS, ...FAULTS };

/**
 * The trace of a seed: a `setup`, and `steps`. A step comes `wait` ms after the one before it, and
 * then `at` the next of the `MOMENTS` that it names. Running a trace takes no further randomness.
 */
export function generate(seed) {
  const random = new Random(seed);
  const setup = {
    fleet: random.of('hosts', 'hosts', 'cubes'),
    reuseSlices: seed % 2 === 1,
    quarantineAfter: seed % 4 < 2 ? 0 : random.of(1, 2),
    taintFailedPartitions: seed % 4 >= 2 && seed % 3 > 0,
    formReplacements: seed % 5 > 1,
    maxRetries: random.of(0, 0, 0, 1, 3),
    gkeSideRetry: random.oneIn(4),
    moveFailedSlices: !random.oneIn(3),
    keepQueuePosition: random.oneIn(4),
    deadHostGraceMs: random.of(0, 10_000, 10_000, 10_000),
    freesFinished: random.oneIn(3),
    foreignSlice: random.oneIn(12),
    restartsEarly: random.oneIn(3),
    requestMs: random.of(2, 2, 15),
    watchMs: random.of(3, 3, 60),
    kueueMs: random.of(1, 20, 20, 300),
    gkeMs: random.of(20, 20, 300),
    formMs: random.of(10, 200, 200, 3000),
    teardownMs: random.of(5, 100, 100, 3000, 30_000),
    podMs: random.of(5, 20, 200),
  };
  // Each history leaves out a different two thirds, so that the rest meet each other more often.
  const bag = Object.keys(ACTIONS)
    .filter((name) => name === 'submit' || random.oneIn(3))
    .flatMap((name) => Array(ACTIONS[name].weight).fill(name));
  const firstJob = { do: 'submit', ...drawJob(random) };
  const steps = [];
  for (let left = 4 + random.below(12); left > 0; left--) {
    const name = random.of(...bag);
    const isHidden = name in STEPS && random.oneIn(3);
    const lag = isHidden && { ...drawStep('lag', random), kind: STEPS[name].hiddenBy ?? 'slices' };
    const [first, ...rest] = [lag || [], drawStep(name, random)].flat();
    steps.push({ ...first, ...drawTiming(random, ACTIONS[name]) }, ...rest);
  }
  // Bad luck that is set up before the first job has that job's whole life cycle to strike in.
  steps.splice(random.below(3), 0, firstJob);
  // A job that repairs is soon given something to repair.
  if (firstJob.repairs && !random.oneIn(4)) {
    const failure = {
      ...drawStep(random.of('fail a cube', 'kill a host', 'fail every Slice'), random),
      at: 'a pod is bound',
    };
    const meddling = random.of('place a rival on a spare', 'overwrite a move', 'crash', undefined);
    const timing =
      meddling === 'crash'
        ? {}
        : random.of({ at: 'a move is stored' }, { at: 'a replica is moved' }, { wait: 1500 });
    const next = meddling ? [{ ...drawStep(meddling, random), ...timing }] : [];
    steps.splice(steps.indexOf(firstJob) + 1, 0, failure, ...next);
  }
  // The commonest real failure.
  else if (random.oneIn(4)) {
    const death = { ...drawStep('kill a host', random), pick: 0, at: 'a pod is bound' };
    steps.splice(steps.indexOf(firstJob) + 1, 0, death);
  }
  if (setup.quarantineAfter > 0 && random.oneIn(3)) {
    const untaint = { do: 'untaint a Node', at: 'a Node is tainted' };
    if (random.oneIn(3)) steps.splice(steps.indexOf(firstJob) + 1, 0, untaint);
    steps.unshift({ ...drawStep('break a host', random), pick: 0 });
  }
  // Only a lag that begins before a pod is bound hides that pod.
  if (random.oneIn(10)) steps.unshift({ ...drawStep('lag', random), kind: 'pods' });
  return seed % 16 < 14 ? { setup, steps } : withProbes({ setup, steps }, random, drawStep);
}

function drawStep(name, random) {
  return { do: name, pick: random.below(12), ...ACTIONS[name]?.draw?.(random) };
}

function drawTiming(random, { bestAt }) {
  if (bestAt && random.oneIn(2)) return { at: bestAt };
  if (random.oneIn(3)) return { at: random.of(...Object.keys(MOMENTS)) };
  if (random.oneIn(6)) return { wait: random.of(15_000, 50_000, 100_000) };
  return { wait: random.below(random.of(1, 30, 300, 1000, 1000, 5000)) };
}
