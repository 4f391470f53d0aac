// Small servers and kubeconfigs for the client's tests. Call `afterEach(cleanUp)`.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { connect } from '../../../src/kube/client.js';
import { resource } from '../../../src/kube/resources.js';

export const THINGS = resource('example.com/v1', 'Thing', 'things');
export const THING = { namespace: 'team', name: 'one' };

const cleanUps = [];

export function cleanUp() {
  while (cleanUps.length > 0) cleanUps.pop()();
}

/** Returns `write(name, content)`, which puts a file in a new folder and returns its path. */
export function scratchFiles() {
  const folder = mkdtempSync(join(tmpdir(), 'slicegate-test-'));
  cleanUps.push(() => rmSync(folder, { recursive: true }));
  return (name, content) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
}

export function kubeconfigText(cluster, user = { token: 'secret' }, context = {}) {
  return JSON.stringify({
    'current-context': 'test',
    clusters: [{ name: 'test', cluster }],
    users: [{ name: 'test', user }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', ...context } }],
  });
}

export function clientOf(cluster, { user, context, ...options } = {}) {
  const kubeconfig = scratchFiles()('kubeconfig', kubeconfigText(cluster, user, context));
  const client = connect({ kubeconfig }, options);
  cleanUps.push(() => client.close());
  return client;
}

/** Resolves to the port and to the list of the connections that it accepts. */
export async function listen(server) {
  const sockets = [];
  server.on('connection', (socket) => sockets.push(socket));
  cleanUps.push(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: server.address().port, sockets };
}

/** `answer(request, response)` gets a request whose `body` is read. `tls` is `{ authority, server }`. */
export async function serve(answer = (_, response) => response.end('{}'), tls) {
  const requests = [];
  const handle = async (request, response) => {
    request.body = await text(request);
    requests.push(request);
    answer(request, response);
  };
  const server = tls
    ? https.createServer({ ...tls.server, requestCert: true, rejectUnauthorized: false }, handle)
    : http.createServer(handle);
  server.keepAliveTimeout = 0;
  const { port, sockets } = await listen(server);
  const trust = tls
    ? { 'certificate-authority-data': btoa(tls.authority.cert) }
    : { 'insecure-skip-tls-verify': true };
  const cluster = { server: `${tls ? 'https' : 'http'}://127.0.0.1:${port}`, ...trust };
  return { port, cluster, requests, sockets };
}

export function watchRequest(fields = {}) {
  const events = [];
  return {
    events,
    resourceVersion: '7',
    signal: new AbortController().signal,
    onOpen() {},
    onEvent: (event) => events.push(event),
    ...fields,
  };
}
