import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { createSecureContext } from 'node:tls';

/** What a hook returns to have the connection closed with no answer. */
export const CUT = Symbol('cut');

/**
 * A loopback proxy that shows what a controller sends, and in which order. Each of `requests` has
 * `method`, `path`, `kind` (such as `workloads/status`), `name`, `body` and, once answered, `code`.
 * `sentAt` and `answeredAt` are places in one sequence. With `tls` it serves HTTPS.
 */
export async function startTap(cluster, { tls = false } = {}) {
  const cert = readFileSync(cluster.certificateFile);
  // Some tests connect thousands of times, and this curve has the cheapest handshake.
  const secureContext = createSecureContext({ ca: cert, ecdhCurve: 'X25519' });
  const agent = new https.Agent({ keepAlive: true, secureContext });
  const watches = new Set();
  const lagging = new Set();
  const hooks = new Set();
  const answerHooks = new Set();
  const connections = new Set();
  const frozen = new WeakSet();
  const requests = [];
  const unansweredWrites = new Set();
  let sequence = 0;

  const relay = async (incoming, outgoing) => {
    const body = await text(incoming).catch(() => undefined);
    if (body === undefined || frozen.has(incoming.socket)) return;
    const request = { ...parse(incoming), body: body && JSON.parse(body), sentAt: sequence++ };
    requests.push(request);
    const record = (code) => Object.assign(request, { code, answeredAt: sequence++ });
    for (const hook of hooks) {
      const status = await hook(request);
      if (status === CUT) return outgoing.destroy();
      if (status) return outgoing.writeHead(record(status.code).code).end(JSON.stringify(status));
    }
    const { method, headers } = incoming;
    const upstream = https.request(cluster.server + request.path, { method, headers, agent });
    upstream.on('error', () => outgoing.destroy());
    if (isWrite(request)) {
      const over = new Promise((resolve) => upstream.on('response', resolve).on('close', resolve));
      unansweredWrites.add(over);
      over.then(() => unansweredWrites.delete(over));
    }
    outgoing.on('close', () => upstream.res?.readableEnded || upstream.destroy());
    upstream.on('response', async (response) => {
      record(response.statusCode);
      let source = response.on('error', () => outgoing.destroy());
      for (const hook of answerHooks) {
        source = (await hook(request, source)) ?? source;
        if (source === CUT) break;
      }
      if (source === CUT || outgoing.destroyed)
        return [upstream, outgoing].map((end) => end.destroy());
      if (frozen.has(incoming.socket)) return;
      outgoing.writeHead(response.statusCode, response.headers).flushHeaders();
      source.on('error', () => outgoing.destroy());
      if (request.method !== 'WATCH') return source.pipe(outgoing);
      const watch = { kind: request.kind, response: source, outgoing };
      watches.add(watch);
      outgoing.on('close', () => watches.delete(watch));
      if (!lagging.has(request.kind)) source.pipe(outgoing);
    });
    upstream.end(body);
  };
  const server = tls
    ? https.createServer({ cert, key: readFileSync(cluster.keyFile), ecdhCurve: 'X25519' }, relay)
    : http.createServer(relay);
  // Like the API server, it keeps idle connections for far longer than Node's 5 s.
  server.keepAliveTimeout = 90_000;
  server.on(tls ? 'secureConnection' : 'connection', (socket) => {
    connections.add(socket);
    socket.on('close', () => connections.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cluster.onStop(() => {
    server.close().closeAllConnections();
    agent.destroy();
  });

  const url = `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}`;
  const watchesOf = (kind) => [...watches].filter((watch) => watch.kind === kind);
  return {
    requests,
    url,
    /** The client's open connections. */
    connections,
    kubeconfig: cluster.writeKubeconfig({ server: url }),

    /** The stored writes. A test can see a write's effect before its answer passes here, so that is awaited. */
    async writes(since = 0) {
      await Promise.all(unansweredWrites);
      return requests.slice(since).filter((request) => isWrite(request) && request.code < 300);
    },

    /** `hook(request)` may delay a request, change its `path`, or return a Status or `CUT`. Returns the undo. */
    intercept(hook) {
      hooks.add(hook);
      return () => hooks.delete(hook);
    },

    /** `hook(request, answer)` may delay the server's answer, or return another stream or `CUT`. */
    interceptAnswers(hook) {
      answerHooks.add(hook);
      return () => answerHooks.delete(hook);
    },

    /** The connections that are open now stay open, and never carry another byte. */
    freeze() {
      for (const socket of connections) frozen.add(socket);
      for (const { response, outgoing } of watches) response.unpipe(outgoing);
    },

    cutWatches(kind) {
      for (const { outgoing } of watchesOf(kind)) outgoing.destroy();
    },

    /** Holds back a kind's watch events until the returned function is called. */
    lag(kind) {
      lagging.add(kind);
      for (const { response, outgoing } of watchesOf(kind)) response.unpipe(outgoing);
      return () => {
        if (!lagging.delete(kind)) return;
        for (const { response, outgoing } of watchesOf(kind)) response.pipe(outgoing);
      };
    },
  };
}

export const isWrite = ({ method, kind }) =>
  !['GET', 'WATCH'].includes(method) && !kind?.endsWith('reviews');

function parse({ method, url, headers }) {
  const { pathname, searchParams } = new URL(url, 'http://127.0.0.1');
  const [plural, name, subresource] = pathname
    .replace(/^\/(api|apis\/[^/]+)\/[^/]+\/(namespaces\/[^/]+\/)?/, '')
    .split('/');
  return {
    method: searchParams.has('watch') ? 'WATCH' : method,
    path: url,
    kind: subresource ? `${plural}/${subresource}` : plural,
    name,
    token: headers.authorization?.replace('Bearer ', ''),
  };
}
