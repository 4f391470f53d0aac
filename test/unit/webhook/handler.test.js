import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { createLog } from '../../../src/runtime/log.js';
import { createWebhookHandler, LARGEST_BODY } from '../../../src/webhook/server/handler.js';
import { DEFAULT_WEBHOOK_OPTIONS } from '../../../src/config/policy.js';
import { job, jobSet, QUEUE, statefulSet, tpuPod } from '../../support/job-manifests.js';
import { until } from '../../support/until.js';

let server;
let reports;

beforeAll(async () => {
  const onReview = (report) => reports.push(report);
  server = createServer(
    createWebhookHandler({ options: DEFAULT_WEBHOOK_OPTIONS, log: createLog('silent'), onReview }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
});
beforeEach(() => void (reports = []));
afterAll(() => {
  server.closeAllConnections();
  server.close();
});

function open({ path = '/mutate-batch-v1-job?timeout=10s', method = 'POST', headers } = {}) {
  return request({ host: '127.0.0.1', port: server.address().port, path, method, headers });
}

async function answerTo(sending) {
  const sent = sending.writableEnded ? once(sending, 'finish') : undefined;
  const [[response]] = await Promise.all([once(sending, 'response'), sent]);
  return { status: response.statusCode, body: await text(response) };
}

const send = (body, options) => answerTo(open(options).end(body));
const reviewOf = (object, rest) =>
  JSON.stringify({
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: { uid: 'u1', operation: 'CREATE', object, ...rest },
  });
const responseTo = async (body, options) => JSON.parse((await send(body, options)).body).response;
const outcomes = () => reports.map(({ outcome }) => outcome);

test('each review is answered under its uid, and reported by route and outcome', async () => {
  expect(await responseTo(reviewOf(job()))).toMatchObject({
    uid: 'u1',
    allowed: true,
    patchType: 'JSONPatch',
  });
  expect(await responseTo(reviewOf(job(tpuPod(), 17)))).toMatchObject({
    uid: 'u1',
    allowed: false,
  });
  expect(await responseTo(reviewOf({ kind: 'Anything' }))).toEqual({ uid: 'u1', allowed: true });
  expect(reports).toEqual(
    ['mutated', 'refused', 'unchanged'].map((outcome) => ({
      kind: 'Job',
      outcome,
      seconds: expect.any(Number),
    })),
  );
});

test.each([
  ['no queue label', { ...job(), metadata: {} }, {}],
  ['an empty queue label', { ...job(), metadata: { labels: { [QUEUE]: '' } } }, {}],
  ['an update', job(), { operation: 'UPDATE', oldObject: job() }],
  ['a delete', null, { operation: 'DELETE' }],
])('%s is allowed untouched', async (_, object, rest) => {
  expect(await responseTo(reviewOf(object, rest))).toEqual({ uid: 'u1', allowed: true });
});

test("a StatefulSet that is not queued, or a LeaderWorkerSet's that runs without our selector, is untouched", async () => {
  const route = { path: '/mutate-apps-v1-statefulset' };
  const plain = { ...statefulSet(), metadata: {} };
  const update = { operation: 'UPDATE', oldObject: statefulSet() };
  expect(await responseTo(reviewOf(plain), route)).toEqual({ uid: 'u1', allowed: true });
  expect(await responseTo(reviewOf(statefulSet(), update), route)).toEqual({
    uid: 'u1',
    allowed: true,
  });
});

test('a refusal lists 20 errors and counts the rest', async () => {
  const object = jobSet(...Array.from({ length: 25 }, (_, index) => [`j${index}`, tpuPod(), 17]));
  const { status } = await responseTo(reviewOf(object), {
    path: '/mutate-jobset-x-k8s-io-v1alpha2-jobset',
  });
  expect(status.message.split('\n').slice(19)).toEqual([
    expect.stringContaining('replicatedJobs[19]'),
    'and 5 more, which slicegate check lists',
  ]);
});

test.each([
  ['nothing', ''],
  ['broken JSON', '{"request":'],
  ['null', 'null'],
  ['a bare job', JSON.stringify(job())],
  ['a review with no request', '{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}'],
  ['a uid of another type', reviewOf(job(), { uid: 7 })],
  ['a create with no object', reviewOf([])],
  [
    'an object too deep to copy',
    reviewOf({ ...job(), deep: 'DEEP' }).replace('"DEEP"', '['.repeat(1e5) + ']'.repeat(1e5)),
  ],
])('%s gets 400, and the next review is served', async (_, body) => {
  expect((await send(body)).status).toBe(400);
  expect((await responseTo(reviewOf(job()))).allowed).toBe(true);
  expect(outcomes()).toEqual(['bad-request', 'mutated']);
});

test('a body of 8 MiB is served, and one byte more gets 413', async () => {
  expect(LARGEST_BODY).toBe(8 * 2 ** 20);
  const largest = reviewOf(job()).padEnd(LARGEST_BODY);
  expect((await send(largest)).status).toBe(200);
  expect((await send(`${largest} `)).status).toBe(413);
  expect(outcomes()).toEqual(['mutated', 'bad-request']);
});

test('a body of unstated length gets 413 before it ends', async () => {
  const sending = open();
  sending.write(Buffer.alloc(LARGEST_BODY + 1));
  expect((await answerTo(sending)).status).toBe(413);
  sending.end();
});

test('a sender that reads only after it has sent everything still gets its 413', async () => {
  const sending = open({ headers: { Connection: 'close' } }).end(Buffer.alloc(4 * LARGEST_BODY));
  const [[response]] = await Promise.all([once(sending, 'response'), once(sending, 'finish')]);
  expect(response.statusCode).toBe(413);
  expect(await text(response)).toBe('the body is over 8 MiB\n');
});

test('a sender that hangs up is reported once', async () => {
  const sending = open({ headers: { 'Content-Length': 100 } }).on('error', () => {});
  sending.write('{');
  await once(server, 'request');
  sending.destroy();
  await until('it is reported', () => reports.length > 0);
  expect(outcomes()).toEqual(['bad-request']);
});

test('other paths and methods are turned away, and reach no metric', async () => {
  expect((await send(reviewOf(job()), { path: '/mutate-v1-pod' })).status).toBe(404);
  expect((await send(undefined, { method: 'GET' })).status).toBe(405);
  expect(reports).toEqual([]);
});
