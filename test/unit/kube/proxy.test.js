import { afterEach, expect, test } from '@jest/globals';
import { loadKubeConfig } from '../../../src/kube/kubeconfig.js';
import { cleanUp, kubeconfigText, scratchFiles } from './loopback.js';

const PROXY = 'http://127.0.0.1:3128';
const NAMED = 'https://api.cluster.example';
const original = process.env;

afterEach(() => {
  process.env = original;
  cleanUp();
});

/** Only reads a kubeconfig: nothing connects to these addresses. */
function proxyFor(cluster, env) {
  const kubeconfig = scratchFiles()('kubeconfig', kubeconfigText(cluster));
  process.env = env;
  return loadKubeConfig({ kubeconfig }).getCurrentCluster().proxyUrl;
}

test.each([
  [NAMED, { HTTPS_PROXY: PROXY }, PROXY],
  [NAMED, { https_proxy: ' 127.0.0.1:3128 ' }, PROXY],
  [NAMED, { HTTP_PROXY: PROXY, ALL_PROXY: PROXY }, undefined],
  ['https://127.0.0.1:6443', { HTTPS_PROXY: PROXY }, undefined],
  ['https://localhost:6443', { HTTPS_PROXY: PROXY }, undefined],
  ['https://[::1]:6443', { HTTPS_PROXY: PROXY }, undefined],
])('%s under %j goes through %s', (server, env, proxy) => {
  expect(proxyFor({ server }, env)).toBe(proxy);
});

test.each([
  [NAMED, '*', true],
  [NAMED, 'other, Cluster.Example', true],
  [NAMED, '.cluster.example', true],
  [NAMED, 'api.cluster.example:443', true],
  [NAMED, 'api.cluster.example:8443', false],
  [NAMED, 'uster.example,', false],
  ['https://192.0.2.7', '192.0.2.7', true],
  ['https://192.0.2.7', '192.0.2.0/24', true],
  ['https://192.0.2.7', '2.7,192.0.2.128/25,192.0.2.0/99,192.0.2.0/,::/0', false],
  ['https://[2001:db8::1]', '2001:db8::/32', true],
])('%s under NO_PROXY=%s is reached directly: %s', (server, NO_PROXY, isDirect) => {
  expect(proxyFor({ server }, { HTTPS_PROXY: PROXY, NO_PROXY })).toBe(isDirect ? undefined : PROXY);
});

test("the kubeconfig's proxy-url goes first", () => {
  const env = { HTTPS_PROXY: 'http://127.0.0.1:1', NO_PROXY: '*' };
  expect(proxyFor({ server: NAMED, 'proxy-url': PROXY }, env)).toBe(PROXY);
});

test('a proxy that is no URL is named, without its password', () => {
  expect(() => proxyFor({ server: NAMED }, { HTTPS_PROXY: 'http://me:secret@:x' })).toThrow(
    /^the proxy in HTTPS_PROXY or HTTP_PROXY is not a URL\. Write it as http:\/\/HOST:PORT\.$/,
  );
});
