import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';

/**
 * A loopback proxy that shows what a controller sends, and in which order. Each of `requests` has
 * `method`, `path`, `kind` (such as `workloads/status`), `name`, `body` and, once answered, `code`.
 * `sentAt` and `answeredAt` are places in one sequence.
 */
export async function startTap(cluster) {
  const agent = new https.Agent({ keepAlive: true, ca: readFileSync(cluster.certificateFile) });
  const watches = new Set();
  const lagging = new Set();
  const hooks = new Set();
  const requests = [];
  let sequence = 0;

  const server = http.createServer(async (incoming, outgoing) => {
    const body = await text(incoming).catch(() => '');
    const request = { ...parse(incoming), body: body && JSON.parse(body), sentAt: sequence++ };
    requests.push(request);
    const answer = (code, headers) => {
      Object.assign(request, { code, answeredAt: sequence++ });
      return outgoing.writeHead(code, headers);
    };
    for (const hook of hooks) {
      const status = await hook(request);
      if (status) return answer(status.code).end(JSON.stringify(status));
    }
    const { method, headers } = incoming;
    const upstream = https.request(cluster.server + incoming.url, { method, headers, agent });
    upstream.on('error', () => outgoing.destroy());
    outgoing.on('close', () => outgoing.writableFinished || upstream.destroy());
    upstream.on('response', (response) => {
      answer(response.statusCode, response.headers).flushHeaders();
      response.on('error', () => outgoing.destroy());
      if (request.method === 'WATCH') watches.add({ kind: request.kind, response, outgoing });
      if (request.method !== 'WATCH' || !lagging.has(request.kind)) response.pipe(outgoing);
    });
    upstream.end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cluster.onStop(() => {
    server.close().closeAllConnections();
    agent.destroy();
  });

  const watchesOf = (kind) => [...watches].filter((watch) => watch.kind === kind);
  return {
    requests,
    kubeconfig: cluster.writeKubeconfig({ server: `http://127.0.0.1:${server.address().port}` }),

    /** Stored writes other than access reviews. */
    writes: (since = 0) =>
      requests
        .slice(since)
        .filter(
          ({ method, code, kind }) =>
            !['GET', 'WATCH'].includes(method) && code < 300 && !kind?.endsWith('reviews'),
        ),

    /** `hook(request)` may delay a request, or answer it with a Status. Returns the undo. */
    intercept(hook) {
      hooks.add(hook);
      return () => hooks.delete(hook);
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

function parse({ method, url }) {
  const { pathname, searchParams } = new URL(url, 'http://127.0.0.1');
  const [plural, name, subresource] = pathname
    .replace(/^\/(api|apis\/[^/]+)\/[^/]+\/(namespaces\/[^/]+\/)?/, '')
    .split('/');
  return {
    method: searchParams.has('watch') ? 'WATCH' : method,
    path: url,
    kind: subresource ? `${plural}/${subresource}` : plural,
    name,
  };
}
