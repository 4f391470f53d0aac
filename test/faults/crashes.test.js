import { expect, jest, test } from '@jest/globals';
import { deferred } from '../support/paused-clock.js';
import { CUT, isWrite } from '../support/tap.js';
import { until } from '../support/until.js';
import { CEILING_MS, FAILED, isCreate, isVerdict, RAN, untilLogged, useTrials } from './trial.js';

jest.setTimeout(CEILING_MS);
const trial = useTrials();

/** What a write is for, in the words of the life cycle. */
function purposeOf(request) {
  const { method, kind, body } = request;
  const touches = (pattern, op = /./) =>
    body.some((change) => op.test(change.op) && pattern.test(JSON.stringify(change)));
  if (method !== 'PATCH') return `${method} ${kind}`;
  if (kind === 'workloads/status')
    return ['Ready', 'Retry'].find((state) => isVerdict(request, state)) ?? 'message';
  if (kind === 'workloads' && touches(/finalizers/))
    return touches(/accelerator/, /add|replace/) ? 'finalizer on' : 'finalizer off';
  if (kind === 'workloads') return 'annotations';
  if (kind !== 'slices') return kind;
  if (touches(/idle-since/)) return touches(/idle-since/, /remove/) ? 'claim' : 'idle';
  return 'drain';
}

/**
 * Runs controllers one after another. Each gets one write stored, and is killed before it hears so;
 * what else it had in flight is lost. `flags` may be changed for the next one.
 */
function killAtEveryWrite(t, flags) {
  const run = { flags, killedAt: [] };
  let [current, fatal] = [];
  t.tap.intercept((request) => {
    if (!isWrite(request)) return undefined;
    if (fatal) return CUT;
    fatal = { request, answered: deferred() };
  });
  t.tap.interceptAnswers(async (request) => {
    if (request !== fatal?.request) return undefined;
    const { signal } = await current.kill();
    if (request.code < 300 && signal === 'SIGKILL') run.killedAt.push(purposeOf(request));
    fatal.answered.resolve();
    return CUT;
  });
  void (async () => {
    while (!t.stopped) {
      current = await t.startController(run.flags, { ready: false });
      if (t.stopped) await current.kill();
      await current.exited;
      await fatal?.answered.promise;
      await until('its connections are closed', () => t.tap.connections.size === 0);
      fatal = undefined;
    }
  })();
  run.restart = () => current.kill();
  return run;
}

const LIFE_CYCLE_WRITES = [
  'finalizer on',
  'POST slices',
  'message',
  'Ready',
  'annotations',
  'Retry',
  'DELETE slices',
  'drain',
  'finalizer off',
];

test(
  'SIGKILL at each write of a life cycle loses nothing',
  trial(async (t) => {
    const run = killAtEveryWrite(t, []);
    await t.lifeCycle();
    await until('every stored write was a last one', async () => {
      return run.killedAt.length === (await t.tap.writes()).length;
    });
    expect(run.killedAt).toEqual(expect.arrayContaining(LIFE_CYCLE_WRITES));
    expect(run.killedAt.filter((purpose) => purpose === 'POST slices')).toHaveLength(4);
  }),
);

test(
  'SIGKILL at each write of a life cycle with reuse forms only what failed',
  trial(async (t) => {
    // An idle Slice has no label that ties it to this trial.
    t.isolated = false;
    const run = killAtEveryWrite(t, ['--reuse-slices']);
    await t.lifeCycle();
    expect(run.killedAt).toEqual(expect.arrayContaining([...LIFE_CYCLE_WRITES, 'idle', 'claim']));
    expect(run.killedAt.filter((purpose) => purpose === 'POST slices')).toHaveLength(3);
    run.flags = [];
    await run.restart();
  }),
);

test(
  'a create that lands long after its controller died and its job ended is not leaked',
  trial(async (t) => {
    const [arrived, lands] = [deferred(), deferred()];
    const undo = t.tap.intercept((request) => {
      if (!isCreate(request)) return undefined;
      undo();
      arrived.resolve(request);
      return lands.promise;
    });
    const first = await t.startController();
    const job = await t.job(RAN);
    await job.reserve((await t.cubes())[0].nodes);
    const create = await arrived.promise;
    await first.kill();
    await t.startController();
    await job.until('Ready');
    await job.finish();
    await job.untilReleased();

    lands.resolve();
    expect(await until('the create is answered', () => create.code)).toBe(201);
    // No guard can tie a create to its owner, so this Slice can only be cleaned up.
    job.violations = [expect.stringContaining('a Slice came with no finalizer')];
  }),
);

test(
  'the API server killed during a create, and back after the Lease ran out, evicts nobody',
  trial(async (t) => {
    const controller = await t.startController(t.leaderFlags);
    await t.running();
    const failing = await t.running(FAILED);
    const [cube] = await t.cubes();
    const starting = await t.job(RAN);
    const proceed = t.gke.holdForming(cube.id);
    const killed = deferred();
    const undo = t.tap.interceptAnswers(async (request) => {
      if (!isCreate(request)) return undefined;
      undo();
      await t.history.catchUp(starting);
      await t.cluster.killApiServer();
      killed.resolve(t.tap.requests.length);
      return CUT;
    });
    await starting.reserve(cube.nodes);
    const since = await killed.promise;
    await untilLogged(controller, /lost the Lease/);

    await t.cluster.startApiServer();
    await t.history.catchUp(starting);
    proceed();
    await t.gke.failSlice(failing.slice);
    await starting.until('Ready');
    await failing.until('Retry');
    expect(controller.running).toBe(true);
    expect((await t.tap.writes()).filter(isCreate)).toHaveLength(3);
    // Active=False, even for the moment that CRDs take to be served again, would halt the queue.
    expect(
      (await t.tap.writes(since)).filter(({ kind }) => kind === 'admissionchecks/status'),
    ).toEqual([]);
  }),
);
