import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import nock from 'nock';
import { listAll } from '../../../src/kube/api.js';
import { pathOf } from '../../../src/kube/client.js';
import {
  adviceFor,
  ApiError,
  ConnectionError,
  FencedError,
  isNotServed,
} from '../../../src/kube/errors.js';
import { NODES } from '../../../src/kube/resources.js';
import { PausedClock } from '../../support/paused-clock.js';
import { until } from '../../support/until.js';
import { cleanUp, clientOf, THING, THINGS, watchRequest } from './loopback.js';

const SERVER = 'https://127.0.0.1:1';
const LIST = '/apis/example.com/v1/namespaces/team/things';
const ONE = `${LIST}/one`;
const NOT_FOUND = { code: 404, message: 'things "one" not found', details: { name: 'one' } };

const server = () => nock(SERVER);
const client = (options) => clientOf({ server: SERVER }, options);
const failureOf = (promise) => promise.catch((error) => error);
const untilWaiting = (clock) => until('the client waits', () => clock.waits[0]);

beforeAll(() => nock.disableNetConnect());
afterEach(() => {
  const unasked = nock.pendingMocks();
  nock.cleanAll();
  cleanUp();
  expect(unasked).toEqual([]);
});
afterAll(() => nock.restore());

describe('reads', () => {
  test('an object that the server does not find is undefined', async () => {
    server().get(ONE).reply(404, NOT_FOUND);
    expect(await client().get(THINGS, THING)).toBeUndefined();
  });

  test.each([
    ['text', '404 page not found'],
    ['a Status', { code: 404, message: 'could not find the requested resource', details: {} }],
  ])('a kind that is not served, said in %s, is no missing object', async (_, body) => {
    server().get(ONE).reply(404, body);
    expect(isNotServed(await failureOf(client().get(THINGS, THING)))).toBe(true);
  });

  test('after the first page, a list asks for as many objects as fit in `pageBytes`', async () => {
    const items = Array.from({ length: 10 }, () => ({ padding: 'x'.repeat(1000) }));
    server()
      .get(LIST)
      .query({ limit: 500 })
      .reply(200, { items, metadata: { continue: 'next' } })
      .get(LIST)
      .query({ limit: 3, continue: 'next' })
      .reply(200, { items: [], metadata: {} });
    const api = client({ pageBytes: 3000 });
    expect(await listAll(api, THINGS, { namespace: 'team' })).toHaveLength(10);
  });

  test('a list follows its pages to the end', async () => {
    server()
      .get(LIST)
      .query({ limit: 500 })
      .reply(200, { items: [1, 2], metadata: { continue: 'a+b/c=' } })
      .get(LIST)
      .query({ limit: 500, continue: 'a+b/c=' })
      .reply(200, { items: [3], metadata: {} });
    expect(await listAll(client(), THINGS, { namespace: 'team' })).toEqual([1, 2, 3]);
  });

  test('an empty list of metadata, whose items are null, is empty', async () => {
    server()
      .get('/api/v1/nodes?limit=500')
      .matchHeader('accept', /as=PartialObjectMetadataList$/)
      .reply(200, { items: null, metadata: {} });
    expect(await listAll(client(), NODES, { metadataOnly: true })).toEqual([]);
  });
});

describe('writes', () => {
  test('a create carries its kind, its field manager and unknown fields', async () => {
    const manifest = { metadata: THING, unheardOf: '×' };
    server()
      .post(`${LIST}?fieldManager=a%2Fb`, {
        apiVersion: 'example.com/v1',
        kind: 'Thing',
        ...manifest,
      })
      .reply(201, manifest);
    expect(await client({ fieldManager: 'a/b' }).create(THINGS, manifest)).toEqual(manifest);
  });

  test('a patch is a JSON patch of the subresource', async () => {
    const operations = [{ op: 'add', path: '/status', value: {} }];
    server()
      .patch(`${ONE}/status`, operations)
      .matchHeader('content-type', 'application/json-patch+json')
      .reply(200, { status: {} });
    expect(await client().patch(THINGS, THING, operations, 'status')).toEqual({ status: {} });
  });

  test('a delete names its preconditions, and returns only an object that lingers', async () => {
    const lingering = { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } };
    const guarded = (body) => body.preconditions.uid === 'u';
    server().delete(ONE, guarded).reply(200, lingering);
    server().delete(ONE, guarded).reply(200, { kind: 'Status', metadata: {} });
    server().delete(ONE, guarded).reply(404, NOT_FOUND);
    const remove = () => client().remove(THINGS, THING, { uid: 'u' });
    expect([await remove(), await remove(), await remove()]).toEqual([
      lingering,
      undefined,
      undefined,
    ]);
  });

  test.each([409, 500, 504])('a write that gets %d is not sent again', async (code) => {
    server().patch(ONE).reply(code, { message: 'no' });
    expect(await failureOf(client().patch(THINGS, THING, []))).toMatchObject({ code });
  });
});

describe('errors', () => {
  test.each([
    [403, { message: 'cannot get things' }, /^cannot get things\. Grant that permission/],
    [502, '<html>\n<h1>Bad Gateway</h1>', /answered 502: <html> <h1>Bad Gateway<\/h1>$/],
    [503, '', /answered 503: HTTP 503$/],
    [500, 'null', /answered 500: null$/],
    [500, { error: 'upstream gone' }, /answered 500: .*upstream gone/],
    [302, 'Found', /answered 302: Found$/],
    [200, '<html>Sign in</html>', /is not the JSON of an API server\. Check that/],
  ])('%d with %j gives one line', async (code, body, advice) => {
    server().get(ONE).reply(code, body);
    expect(adviceFor(await failureOf(client().get(THINGS, THING)))).toMatch(advice);
  });

  test('a 401 is tried once more, and then says to log in', async () => {
    server().get(ONE).twice().reply(401, { message: 'Unauthorized' });
    expect(adviceFor(await failureOf(client().get(THINGS, THING)))).toMatch(/Log in again/);
  });

  test('a bug gets no advice, so that its stack is shown', () => {
    expect(adviceFor(new TypeError('x is undefined'))).toBeUndefined();
  });
});

describe('429', () => {
  test.each([
    [{ 'retry-after': '7' }, 7000],
    [{ 'retry-after': '86400' }, 60_000],
    [{ 'retry-after': 'soon' }, 1000],
    [{}, 1000],
  ])('with %j the write is sent again after %d ms', async (headers, waitMs) => {
    const clock = new PausedClock();
    const codes = [];
    server().patch(ONE).reply(429, '', headers).patch(ONE).reply(200, { stored: true });
    const api = client({ clock, onRequest: ({ code }) => codes.push(code) });
    const patched = api.patch(THINGS, THING, []);
    expect(await untilWaiting(clock)).toBe(waitMs);
    await clock.advance(waitMs);
    expect(await patched).toEqual({ stored: true });
    expect(codes).toEqual([429, 200]);
  });

  test('the fifth in a row is the caller’s', async () => {
    server().get(ONE).times(5).reply(429, '', { 'retry-after': '0' });
    expect(await failureOf(client().get(THINGS, THING))).toMatchObject({ code: 429 });
  });

  test('closing the client ends the wait', async () => {
    const clock = new PausedClock();
    server().get(ONE).reply(429);
    const api = client({ clock });
    const failure = failureOf(api.get(THINGS, THING));
    await untilWaiting(clock);
    api.close();
    expect(await failure).toBeInstanceOf(ConnectionError);
  });
});

describe('the rate limit', () => {
  test('lets a burst through, spaces the rest, and leaves watches alone', async () => {
    const clock = new PausedClock();
    server().get(ONE).times(4).reply(200, {});
    server().get(LIST).query(true).reply(200, '');
    const api = client({ clock, qps: 10, burst: 2 });
    const reads = [1, 2, 3, 4].map(() => api.get(THINGS, THING));
    await Promise.all(reads.slice(0, 2));
    await api.watch(THINGS, watchRequest({ namespace: 'team' }));
    expect(clock.waits).toEqual([100, 200]);
    await clock.advance(200);
    await Promise.all(reads);
  });

  test('does not hold up the read of the version that precedes a watch', async () => {
    const clock = new PausedClock();
    server().get(ONE).reply(200, {});
    server()
      .get(`${LIST}?limit=1`)
      .reply(200, { metadata: { resourceVersion: '9' } });
    const api = client({ clock, qps: 1, burst: 1 });
    await api.get(THINGS, THING);
    expect(await api.currentVersion(THINGS, { namespace: 'team', labelSelector: 'a' })).toBe('9');
  });

  test('saves up no more than a burst', async () => {
    const clock = new PausedClock();
    server().get(ONE).twice().reply(200, {});
    const api = client({ clock, qps: 10, burst: 1 });
    await clock.advance(60_000);
    const reads = [api.get(THINGS, THING), api.get(THINGS, THING)];
    expect(clock.waits).toEqual([100]);
    await clock.advance(100);
    await Promise.all(reads);
  });
});

describe('a fenced client', () => {
  test('reads, but sends no write of any kind', async () => {
    server().get(ONE).reply(200, {});
    const api = client().fenced(() => false);
    expect(await api.get(THINGS, THING)).toEqual({});
    await expect(api.create(THINGS, { metadata: THING })).rejects.toThrow(FencedError);
    await expect(api.update(THINGS, { metadata: THING })).rejects.toThrow(FencedError);
    await expect(api.patch(THINGS, THING, [])).rejects.toThrow(FencedError);
    await expect(api.remove(THINGS, THING)).rejects.toThrow(FencedError);
  });

  test('drops a write whose right ended while it waited out a 429', async () => {
    const clock = new PausedClock();
    let leading = true;
    server().patch(ONE).reply(429);
    const api = client({ clock }).fenced(() => leading);
    const failure = failureOf(api.patch(THINGS, THING, []));
    await untilWaiting(clock);
    leading = false;
    await clock.advance(1000);
    expect(await failure).toBeInstanceOf(FencedError);
  });
});

describe('text in a URL', () => {
  test.each(['a?watch=true', 'a#b', 'a b', 'système:×', 'a\\b'])('%j stays a name', (name) => {
    const { pathname } = new URL(SERVER + pathOf(THINGS, { namespace: 'team', name }));
    expect(decodeURIComponent(pathname)).toBe(`${LIST}/${name}`);
  });

  test.each(['', '.', '..', 'one/status', '../../secrets', '%2e%2e'])(
    '%j is one step of the path, even to a server that decodes before it routes',
    (name) => {
      const sent = new URL(SERVER + pathOf(THINGS, { namespace: name || 'team', name }));
      const routed = new URL(SERVER + decodeURIComponent(sent.pathname) + '?').pathname;
      expect(routed).toMatch(/^\/apis\/example\.com\/v1\/namespaces\/[^/]+\/things\/[^/]+$/);
    },
  );

  test('a selector adds no parameter', async () => {
    const selection = { labelSelector: 'a in (b,c)&watch=true', fieldSelector: 'x=1+2#%' };
    let query;
    server()
      .get(LIST)
      .query((given) => (query = given))
      .reply(200, { items: [], metadata: {} });
    await client().listPage(THINGS, { namespace: 'team', ...selection });
    expect({ ...query }).toEqual({ ...selection, limit: '500' });
  });
});

describe('a watch', () => {
  test('asks for bookmarks, and to be ended before silence would count as a stall', async () => {
    const bookmark = { type: 'BOOKMARK', object: { metadata: { resourceVersion: '9' } } };
    server()
      .get(LIST)
      .query({ watch: true, allowWatchBookmarks: true, resourceVersion: 7, timeoutSeconds: 40 })
      .reply(200, `${JSON.stringify(bookmark)}\n`);
    const request = watchRequest({ namespace: 'team' });
    await client().watch(THINGS, request);
    expect(request.events).toEqual([bookmark]);
  });

  test('fails with the code of an ERROR event, and passes nothing on after it', async () => {
    const lines = ['{"type":"ERROR","object":{"code":410}}', '{"type":"ADDED","object":{}}', ''];
    server().get(LIST).query(true).reply(200, lines.join('\n'));
    const request = watchRequest({ namespace: 'team' });
    const failure = await failureOf(client().watch(THINGS, request));
    expect(failure).toBeInstanceOf(ApiError);
    expect(failure.code).toBe(410);
    expect(request.events).toEqual([]);
  });

  test('that is refused never counts as open', async () => {
    server().get(LIST).query(true).reply(403, { message: 'cannot watch' });
    let opened = false;
    const request = watchRequest({ namespace: 'team', onOpen: () => (opened = true) });
    await expect(client().watch(THINGS, request)).rejects.toThrow('cannot watch');
    expect(opened).toBe(false);
  });
});
