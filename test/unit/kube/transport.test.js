import { getEventListeners } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { adviceFor, ConnectionError, FencedError } from '../../../src/kube/errors.js';
import { issue } from '../../../src/runtime/certificates/issue.js';
import { freePort } from '../../../src/sandbox/ports.js';
import { deferred } from '../../support/paused-clock.js';
import { until } from '../../support/until.js';
import { cleanUp, clientOf, listen, serve, THING, THINGS, watchRequest } from './loopback.js';

let tls;
beforeAll(async () => (tls = await issue(['127.0.0.1'], Date.now())));
afterEach(cleanUp);

const ok = (response) => response.end('{}');
const allClosed = (sockets) => until('all is closed', () => sockets.every(({ closed }) => closed));

/** A client with four idle connections. The server hands requests on those to `onOldConnection`. */
async function withWarmPool(onOldConnection, options) {
  let old = new Set();
  const server = await serve((request, response) =>
    old.has(request.socket) ? onOldConnection(request) : ok(response),
  );
  const api = clientOf(server.cluster, options);
  await Promise.all([1, 2, 3, 4].map(() => api.get(THINGS, THING)));
  old = new Set(server.sockets);
  expect(old.size).toBe(4);
  server.requests.length = 0;
  return { api, server };
}

describe('connections', () => {
  test('one serves request after request, errors and ended watches included', async () => {
    const server = await serve(({ method }, response) => {
      response.statusCode = method === 'PATCH' ? 409 : 200;
      ok(response);
    }, tls);
    const api = clientOf(server.cluster).fenced(() => true);
    for (let round = 0; round < 5; round++) {
      await api.create(THINGS, { metadata: THING });
      await expect(api.patch(THINGS, THING, [])).rejects.toMatchObject({ code: 409 });
      await api.watch(THINGS, watchRequest());
    }
    expect(server.requests).toHaveLength(15);
    expect(server.sockets).toHaveLength(1);
  });

  test('an idle one is closed before the server would do so, and a quiet watch is not', async () => {
    const stream = deferred();
    const server = await serve(
      ({ url }, response) => (url.includes('watch=') ? stream.resolve(response) : ok(response)),
      tls,
    );
    const api = clientOf(server.cluster, { idleMs: 50 });
    const watch = watchRequest();
    const watched = api.watch(THINGS, watch);
    const response = await stream.promise;
    await api.get(THINGS, THING);
    await allClosed([server.requests[1].socket]);
    response.end('{"type":"ADDED"}\n');
    await watched;
    expect(watch.events).toEqual([{ type: 'ADDED' }]);
  });

  test('a read that meets one that the server has just closed is sent again on a new one', async () => {
    const { api, server } = await withWarmPool(({ socket }) => socket.destroy());
    expect(await api.get(THINGS, THING)).toEqual({});
    expect(server.requests).toHaveLength(2);
  });

  test('a write that does so is not, since it may have been stored', async () => {
    const { api, server } = await withWarmPool(({ socket }) => socket.destroy());
    await expect(api.patch(THINGS, THING, [])).rejects.toThrow(ConnectionError);
    expect(server.requests).toHaveLength(1);
    expect(await api.patch(THINGS, THING, [])).toEqual({});
  });

  test('a pool of silently dead ones costs one timeout, not one each', async () => {
    const { api } = await withWarmPool(() => {}, { timeoutMs: 2000 });
    await expect(api.get(THINGS, THING)).rejects.toThrow('no answer for 2s');
    expect(await api.get(THINGS, THING)).toEqual({});
  });

  test('a stalled watch takes the dead ones with it', async () => {
    const { api } = await withWarmPool(() => {}, { watchSilenceMs: 100 });
    await expect(api.watch(THINGS, watchRequest())).rejects.toThrow('no answer');
    expect(await api.get(THINGS, THING)).toEqual({});
  });

  test('a watch that its caller ends leaves the others open', async () => {
    const stop = new AbortController();
    const server = await serve(({ url }, response) =>
      url.includes('watch') ? response.flushHeaders() : ok(response),
    );
    const api = clientOf(server.cluster);
    await Promise.all([api.get(THINGS, THING), api.get(THINGS, THING)]);
    await api.watch(THINGS, watchRequest({ signal: stop.signal, onOpen: () => stop.abort() }));
    await api.get(THINGS, THING);
    expect(server.sockets).toHaveLength(2);
  });

  test('closing the client fails what is in flight, and closes them all', async () => {
    const server = await serve(() => {});
    const api = clientOf(server.cluster);
    const read = api.get(THINGS, THING);
    await until('the request arrives', () => server.requests.length);
    api.close();
    await expect(read).rejects.toThrow('the client is closed');
    await expect(api.get(THINGS, THING)).rejects.toThrow('the client is closed');
    await allClosed(server.sockets);
  });

  test('a proxy-url is used, and its tunnel kept', async () => {
    const server = await serve(undefined, tls);
    const targets = [];
    const proxy = http.createServer().on('connect', ({ url }, socket) => {
      targets.push(url);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      join(socket, server.port);
    });
    const { port } = await listen(proxy);
    const cluster = { ...server.cluster, 'proxy-url': `http://127.0.0.1:${port}` };
    const api = clientOf(cluster).fenced(() => true);
    for (let round = 0; round < 3; round++) await api.patch(THINGS, THING, []);
    expect(targets).toEqual([`127.0.0.1:${server.port}`]);
  });

  test('a write whose right ends during a slow handshake is never sent', async () => {
    const server = await serve(undefined, tls);
    let leading = true;
    const relay = net.createServer((socket) => {
      leading = false;
      join(socket, server.port);
    });
    const { port, sockets } = await listen(relay);
    const api = clientOf({ ...server.cluster, server: `https://127.0.0.1:${port}` });
    await expect(api.fenced(() => leading).patch(THINGS, THING, [])).rejects.toThrow(FencedError);
    await allClosed(sockets);
    expect(server.requests).toEqual([]);
  });
});

function join(socket, port) {
  const onward = net.connect(port, '127.0.0.1');
  for (const end of [socket, onward]) end.on('error', () => end.destroy());
  socket.on('close', () => onward.destroy());
  socket.pipe(onward).pipe(socket);
}

describe('failures', () => {
  test('a server that is down gives one line that says what to check', async () => {
    const server = `https://127.0.0.1:${await freePort()}`;
    const attempts = [];
    const api = clientOf({ server }, { onRequest: (attempt) => attempts.push(attempt) });
    expect(await api.get(THINGS, THING).catch(adviceFor)).toMatch(
      /^cannot reach the API server at https:.*ECONNREFUSED.*Check that the cluster is up.*$/,
    );
    expect(attempts).toMatchObject([{ method: 'GET', resource: 'things', code: 0 }]);
  });

  test('a server with an unknown certificate is sent no token', async () => {
    const { cluster, requests } = await serve(undefined, tls);
    const api = clientOf({ server: cluster.server });
    await expect(api.get(THINGS, THING)).rejects.toThrow(/cannot reach.*certificate/);
    expect(requests).toEqual([]);
  });

  test('an answer that trickles in forever still times out', async () => {
    const server = await serve((_, response) => {
      const trickle = setInterval(() => response.write(' '), 10);
      response.on('close', () => clearInterval(trickle));
    });
    const api = clientOf(server.cluster, { timeoutMs: 200 });
    await expect(api.get(THINGS, THING)).rejects.toThrow('no answer for 0.2s');
    await allClosed(server.sockets);
  });

  test('an answer that is cut short is an error, not a shorter answer', async () => {
    const server = await serve(({ socket }, response) => response.write('{}', () => socket.end()));
    await expect(clientOf(server.cluster).get(THINGS, THING)).rejects.toThrow(ConnectionError);
  });
});

describe('a watch', () => {
  const event = { type: 'ADDED', object: { note: '4×4 日本 🧊' } };
  const line = `${JSON.stringify(event)}\n`;

  test('keeps characters and lines whole when they arrive byte by byte', async () => {
    const server = await serve(async (_, response) => {
      for (const byte of Buffer.from(line + line)) {
        response.write(Buffer.of(byte));
        await sleep(0);
      }
      response.end('{"type":"ADD');
    });
    const request = watchRequest();
    await clientOf(server.cluster).watch(THINGS, request);
    expect(request.events).toEqual([event, event]);
    expect(getEventListeners(request.signal, 'abort')).toEqual([]);
  });

  test('lives past every limit while events come, and fails once they stop', async () => {
    const server = await serve(async (_, response) => {
      for (let sent = 0; sent < 25; sent++) await sleep(100, response.write(line));
    });
    const request = watchRequest();
    const api = clientOf(server.cluster, { timeoutMs: 2000, watchSilenceMs: 2000 });
    await expect(api.watch(THINGS, request)).rejects.toThrow('no answer for 2s');
    expect(request.events).toHaveLength(25);
  });

  test('that the server never accepts fails as soon as any request would', async () => {
    const api = clientOf((await serve(() => {})).cluster, { timeoutMs: 100 });
    await expect(api.watch(THINGS, watchRequest())).rejects.toThrow('no answer for 0.1s');
  });

  test('that is cut rejects, and one that its caller ends resolves', async () => {
    const server = await serve((_, response) => response.flushHeaders());
    const api = clientOf(server.cluster);
    const cut = watchRequest({ onOpen: () => server.sockets[0].destroy() });
    await expect(api.watch(THINGS, cut)).rejects.toThrow(ConnectionError);

    const [stop, opened] = [new AbortController(), deferred()];
    const ended = api.watch(THINGS, watchRequest({ signal: stop.signal, onOpen: opened.resolve }));
    await opened.promise;
    stop.abort();
    await expect(ended).resolves.toBeUndefined();
    await allClosed(server.sockets);
  });

  test.each(['onOpen', 'onEvent'])('rejects with what %s throws', async (handler) => {
    const server = await serve((_, response) => response.write(line));
    const request = watchRequest({
      [handler]() {
        throw new RangeError('a bug');
      },
    });
    await expect(clientOf(server.cluster).watch(THINGS, request)).rejects.toThrow(RangeError);
    await allClosed(server.sockets);
  });
});
