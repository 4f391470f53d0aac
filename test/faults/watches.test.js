import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { expect, jest, test } from '@jest/globals';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import { mergePatch } from '../../src/sandbox/writes.js';
import { until } from '../support/until.js';
import { isActive } from './history.js';
import { CEILING_MS, FAILED, isCreate, isList, RAN, untilLogged, useTrials } from './trial.js';

const LAG_MS = 3000;
const BACKLOG = 60;
const LONG_WAIT = { timeoutMs: 150_000 };

jest.setTimeout(CEILING_MS);
const trial = useTrials();
const isWatchOf = (request, kind) => request.method === 'WATCH' && request.kind === kind;

test.concurrent(
  'when every connection stalls silently, it notices by itself and catches up',
  trial(async (t) => {
    const controller = await t.startController();
    const [, failing, ending] = await Promise.all([t.running(), t.running(FAILED), t.running()]);
    const [cube] = await t.cubes();
    const starting = await t.job(RAN);

    t.tap.freeze();
    await t.gke.failSlice(failing.slice);
    await ending.finish();
    await starting.reserve(cube.nodes);
    for (const kind of ['slices', 'workloads'])
      await untilLogged(controller, new RegExp(`"${kind}\\..*no answer for 50s`), LONG_WAIT);
    await failing.until('Retry');
    await starting.until('Ready');
    await ending.untilReleased();
  }),
);

test.concurrent(
  'with the Slice watch seconds behind, a life cycle runs true and creates nothing twice',
  trial(async (t) => {
    let delivered = 0;
    t.tap.interceptAnswers((request, answer) => {
      if (!isWatchOf(request, 'slices')) return undefined;
      const late = new PassThrough();
      answer.on('data', (piece) => setTimeout(() => late.write(piece, () => delivered++), LAG_MS));
      answer.on('end', () => setTimeout(() => late.end(), LAG_MS));
      return late;
    });
    await t.startController();
    await t.running();
    await t.lifeCycle();
    expect(delivered).toBeGreaterThan(0);
    expect(t.tap.requests.filter(isCreate).map(({ code }) => code)).toEqual(Array(5).fill(201));
  }),
);

test.concurrent(
  'a Slice watch that lags past the activation timeout yields Ready, not Retry',
  trial(async (t) => {
    await t.startController(['--activation-timeout=20s']);
    const catchUp = t.tap.lag('slices');
    const [cube] = await t.cubes();
    const job = await t.job(RAN);
    await job.reserve(cube.nodes);
    await until('the Slice has formed', async () => isActive(await t.sliceOn(cube)));
    await job.until('Pending', /0 of 1 Slice ready/);
    await job.until('Ready');
    catchUp();
  }),
);

test.concurrent(
  'after a 410 it finds every change that its watches missed',
  trial(async (t) => {
    const controller = await t.startController();
    const [, failing, robbed, vanishing] = await Promise.all(
      [RAN, FAILED, FAILED, RAN].map((states) => t.running(states)),
    );
    const [cube] = await t.cubes();
    const starting = await t.job(RAN);
    const kinds = ['workloads', 'slices'];
    const lags = kinds.map((kind) => t.tap.lag(kind));

    await t.gke.failSlice(failing.slice);
    await t.api.remove(CUSTOM.Slice, { name: robbed.slice });
    await robbed.untilSlices(0);
    await vanishing.remove();
    await vanishing.edit(({ metadata }) => (metadata.finalizers = []));
    await starting.reserve(cube.nodes);

    for (const kind of kinds) {
      // Until it lists again, the server itself answers that the version it watches from is too old.
      const undo = t.tap.intercept((request) => {
        if (request.kind !== kind || /used-by-workload/.test(request.path)) return;
        if (isList(request)) undo();
        request.path = request.path.replace(/resourceVersion=\d+/, 'resourceVersion=1');
      });
      t.tap.interceptAnswers((request, answer) => {
        if (!isWatchOf(request, kind)) return undefined;
        answer.on('data', (piece) => (request.gone ||= String(piece).includes('"code":410')));
        return answer.pipe(new PassThrough());
      });
      t.tap.cutWatches(kind);
    }
    for (const catchUp of lags) catchUp();
    await failing.until('Retry', /a host was lost/);
    await robbed.until('Retry', /deleted/);
    await starting.until('Ready');
    await vanishing.untilSlices(0);
    const expired = t.tap.requests.filter(({ gone }) => gone).map(({ kind }) => kind);
    expect(expired.sort()).toEqual(kinds.sort());
    expect(controller.running).toBe(true);
  }),
);

test.concurrent(
  'under watches that deliver one event and then fail, a backlog holds up no verdict',
  trial(async (t) => {
    await t.startController();
    const [busy, failing] = await Promise.all([t.running(), t.running(FAILED)]);
    let cuts = 0;
    const catchUp = t.tap.lag('slices');
    for (let beat = 0; beat < BACKLOG; beat++) {
      const metadata = { annotations: { 'example.com/beat': `${beat}` } };
      await mergePatch(t.api, CUSTOM.Slice, { name: busy.slice }, { metadata });
    }
    await t.gke.failSlice(failing.slice);
    t.tap.interceptAnswers((request, answer) => {
      if (!isWatchOf(request, 'slices')) return undefined;
      const first = new PassThrough();
      createInterface(answer)
        .on('error', () => {})
        .once('line', (line) => first.end(`${line}\n`, () => cuts++));
      return first;
    });
    t.tap.cutWatches('slices');
    catchUp();
    await failing.until('Retry', /a host was lost/);
    // Each costs a backoff of a second at most.
    expect(cuts).toBeGreaterThan(0);
    expect(cuts).toBeLessThan(8);
  }),
);

/** Ends each watch just after it opens: cleanly, by a cut, or with a 410, in turn. */
function endEveryWatch(tap) {
  const storm = { reconnects: 0 };
  const line = (type, object) => `${JSON.stringify({ type, object })}\n`;
  const endings = [
    (stream) => stream.end(),
    (stream) => stream.destroy(new Error('cut')),
    (stream) => stream.end(line('ERROR', { code: 410, message: 'too old resource version' })),
  ];
  storm.stop = tap.interceptAnswers((request) => {
    if (request.method !== 'WATCH' || request.code !== 200) return undefined;
    const stream = new PassThrough();
    // After an event, the backoff stays at a second or less.
    const [, resourceVersion] = /resourceVersion=(\d+)/.exec(request.path);
    stream.write(line('BOOKMARK', { metadata: { resourceVersion } }));
    setTimeout(endings[storm.reconnects++ % endings.length], 5, stream);
    return stream;
  });
  for (const kind of ['workloads', 'slices', 'admissionchecks', 'nodes', 'pods'])
    tap.cutWatches(kind);
  return storm;
}

test.concurrent(
  'over 1,000 reconnects, sockets and heap level off',
  trial(async (t) => {
    const preload = (file) => `--import=${new URL(file, import.meta.url).href}`;
    const controller = await t.startController([], {
      nodeArgs: ['--expose-gc', preload('report-usage.js'), preload('short-waits.js')],
    });
    const usage = async () => {
      const since = controller.logs.length;
      controller.signal('SIGUSR2');
      const report = await until('it reports its usage', () =>
        controller.logs.slice(since).find(({ message }) => message === 'usage'),
      );
      return { ...report, connections: t.tap.connections.size };
    };
    await t.running();
    const storm = endEveryWatch(t.tap);
    const reconnect = (times) => {
      const target = storm.reconnects + times;
      return until(`${times} reconnects`, () => storm.reconnects >= target, LONG_WAIT);
    };

    // The first ones load and compile code, which is no leak.
    await Promise.all([reconnect(500), t.lifeCycle()]);
    const before = await usage();
    await reconnect(1000);
    const after = await usage();
    storm.stop();

    expect(after.bytes / before.bytes).toBeLessThan(1.1);
    // Five watches and their lists may each be anywhere between two connections.
    expect(after.descriptors - before.descriptors).toBeLessThanOrEqual(10);
    expect(after.connections - before.connections).toBeLessThanOrEqual(10);
  }),
);
