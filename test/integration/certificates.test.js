import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { certificatesIn } from '../../src/runtime/certificates/inspect.js';
import { issue } from '../../src/runtime/certificates/issue.js';
import { SECRETS, WEBHOOK_CONFIGURATIONS } from '../../src/runtime/certificates/resources.js';
import { StoredCertificate } from '../../src/runtime/certificates/stored.js';
import { listen } from '../../src/runtime/listener.js';
import { resource } from '../../src/kube/resources.js';
import { freePort } from '../../src/sandbox/ports.js';
import { startCluster } from '../support/cluster.js';
import { memoryLog } from '../support/memory-log.js';
import { requestTls, secretData } from '../support/tls.js';
import { until } from '../support/until.js';

const CONFIG_MAPS = resource('v1', 'ConfigMap', 'configmaps');
/** The API server's own certificate covers this name, so it can play one that Go code made. */
const SERVICE_HOST = 'kubernetes.default.svc';
const HOSTS = [SERVICE_HOST, '127.0.0.1'];
const DAY_MS = 86_400_000;

let cluster;
let api;
/** Names this test's Secret and webhook configuration, and labels the ConfigMaps that it reviews. */
let name;
let tests = 0;
let cleanUps = [];

beforeAll(async () => ({ api } = cluster = await startCluster()));
afterAll(() => cluster?.stop());
beforeEach(() => (name = `case-${++tests}`));
afterEach(async () => {
  await Promise.all(cleanUps.map((cleanUp) => cleanUp()));
  cleanUps = [];
});

const secretId = () => ({ namespace: 'default', name });
const storedText = async (key) => atob((await api.get(SECRETS, secretId())).data[key]);
const bundles = async () =>
  (await api.get(WEBHOOK_CONFIGURATIONS, { name })).webhooks.map(({ clientConfig }) =>
    atob(clientConfig.caBundle ?? ''),
  );

function register(ports, caBundle) {
  return api.create(WEBHOOK_CONFIGURATIONS, {
    metadata: { name },
    webhooks: ports.map((port) => ({
      name: `port-${port}.slicegate.dev`,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      timeoutSeconds: 30,
      clientConfig: { url: `https://127.0.0.1:${port}/`, caBundle },
      objectSelector: { matchLabels: { case: name } },
      rules: [
        { apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['CREATE'] },
      ],
    })),
  });
}

/** Allows every review, and closes the connection so that each needs a handshake. */
async function startReplica(port) {
  const log = memoryLog();
  const source = new StoredCertificate({
    api,
    log,
    secret: secretId(),
    configuration: name,
    hosts: [SERVICE_HOST],
  });
  cleanUps.push(() => source.stop());
  await source.start();
  const replica = { log, certificate: source.certificate, reviews: 0 };
  const allow = async (request, response) => {
    let body = '';
    for await (const piece of request) body += piece;
    const { apiVersion, kind, request: review } = JSON.parse(body || '{}');
    if (review) replica.reviews++;
    response.writeHead(200, { connection: 'close', 'content-type': 'application/json' });
    response.end(
      JSON.stringify({ apiVersion, kind, response: { uid: review?.uid, allowed: true } }),
    );
  };
  const listener = await listen({ host: '127.0.0.1', port }, '--test', allow, source.certificate);
  cleanUps.push(() => listener.close());
  return replica;
}

function createReviewed() {
  const metadata = { namespace: 'default', generateName: 'probe-', labels: { case: name } };
  return api.create(CONFIG_MAPS, { metadata });
}

function untilCalled(replicas) {
  return until(
    'the API server calls every replica',
    async () => (await createReviewed()) && replicas.every(({ reviews }) => reviews > 0),
  );
}

test.each([
  ['an empty Secret', () => api.create(SECRETS, { metadata: secretId() })],
  ['no Secret', () => undefined],
  [
    'a Secret of rubbish',
    () => api.create(SECRETS, { metadata: secretId(), data: { 'tls.crt': '/w==', 'ca.crt': '' } }),
  ],
])('two replicas that start together on %s agree on one certificate', async (_, prepare) => {
  await prepare();
  const ports = [await freePort(), await freePort()];
  await register(ports);
  const replicas = await Promise.all(ports.map(startReplica));

  const served = { cert: await storedText('tls.crt'), key: await storedText('tls.key') };
  expect(replicas.map(({ certificate }) => certificate.current)).toEqual([served, served]);
  const made = replicas.filter(({ log }) => log.messages.includes('made a webhook certificate'));
  expect(made).toHaveLength(1);
  const ca = await storedText('ca.crt');
  expect(await bundles()).toEqual([ca, ca]);
  await untilCalled(replicas);
  const answer = await requestTls(`https://127.0.0.1:${ports[0]}/`, {
    ca,
    servername: SERVICE_HOST,
  });
  expect(answer.code).toBe(200);
});

test("a stored RSA certificate, as Google's controller leaves, is served with no write", async () => {
  const [cert, authority] = certificatesIn(atob(cluster.caBundle)).map(String);
  const key = readFileSync(cluster.keyFile, 'utf8');
  const data = secretData({ authority: { cert: authority, key: '' }, server: { cert, key } });
  const secret = await api.create(SECRETS, { metadata: secretId(), data });
  const port = await freePort();
  const configuration = await register([port], data['ca.crt']);
  await untilCalled([await startReplica(port)]);
  expect((await api.get(SECRETS, secretId())).metadata).toEqual(secret.metadata);
  expect(await api.get(WEBHOOK_CONFIGURATIONS, { name })).toEqual(configuration);
});

test('a renewal refuses no request', async () => {
  const ports = [await freePort(), await freePort()];
  const now = Date.now();
  const expiring = await issue(HOSTS, now, { from: now - 15_000, to: now + 24_000 });
  const data = secretData(expiring);
  await api.create(SECRETS, { metadata: secretId(), data });
  await register(ports, data['ca.crt']);
  const replicas = await Promise.all(ports.map(startReplica));
  await untilCalled(replicas);
  const served = () => replicas.map(({ certificate }) => certificate.current.cert);
  expect(served()).toEqual([expiring.server.cert, expiring.server.cert]);

  const refusals = [];
  let bridged = false;
  await until('both replicas serve a new certificate', async () => {
    const stored = await storedText('tls.crt');
    const renewed = !served().includes(expiring.server.cert);
    bridged ||= stored !== expiring.server.cert && !served().includes(stored);
    await createReviewed().catch((error) => refusals.push(error.message));
    return renewed;
  });
  expect(refusals).toEqual([]);
  expect(bridged).toBe(true);
  const { certificate } = await requestTls(`https://127.0.0.1:${ports[0]}/`);
  expect(Date.parse(certificate.validTo)).toBeGreaterThan(now + 300 * DAY_MS);
});

test('a certificate that lacks a host is replaced, and its authority stays trusted', async () => {
  const theirs = await issue([SERVICE_HOST], Date.now());
  await api.create(SECRETS, { metadata: secretId(), data: secretData(theirs) });
  const port = await freePort();
  await register([port]);
  await untilCalled([await startReplica(port)]);
  const trusted = certificatesIn((await bundles())[0]).map(({ fingerprint }) => fingerprint);
  expect(trusted).toEqual([
    expect.any(String),
    new X509Certificate(theirs.authority.cert).fingerprint,
  ]);
});

test('an expired certificate is replaced, and its authority dropped', async () => {
  const now = Date.now();
  const expired = await issue(HOSTS, now, { from: now - 2 * DAY_MS, to: now - DAY_MS });
  await api.create(SECRETS, { metadata: secretId(), data: secretData(expired) });
  const port = await freePort();
  await register([port]);
  await untilCalled([await startReplica(port)]);
  expect(certificatesIn((await bundles())[0])).toHaveLength(1);
});

test('webhooks that are registered late, or lose their bundle, get it', async () => {
  const port = await freePort();
  const replica = await startReplica(port);
  expect(replica.log.messages).toContainEqual(expect.stringContaining('not registered'));
  await register([port]);
  await untilCalled([replica]);

  const removal = { op: 'remove', path: '/webhooks/0/clientConfig/caBundle' };
  await api.patch(WEBHOOK_CONFIGURATIONS, { name }, [removal]);
  await until('the bundle is back', async () => (await bundles())[0]);
  expect(await bundles()).toEqual([await storedText('ca.crt')]);
});

test('emptying the Secret replaces the certificate, and the old one is no longer trusted', async () => {
  const port = await freePort();
  await register([port]);
  const replica = await startReplica(port);
  const old = replica.certificate.current;
  await cluster.mergePatch(SECRETS, secretId(), { data: null });
  await until('a new certificate is served', () => replica.certificate.current !== old);
  await untilCalled([replica]);
  expect(certificatesIn((await bundles())[0])).toHaveLength(1);
});
