import { mkdirSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { SetupError } from '../../../src/kube/errors.js';
import { loadKubeConfig } from '../../../src/kube/kubeconfig.js';
import { cleanUp, clientOf, kubeconfigText, scratchFiles } from './loopback.js';

const NO_HOME = { HOME: '/nonexistent' };
const url = (port) => `https://127.0.0.1:${port}`;
const yaml = (name, port) => `current-context: ${name}
clusters:
- name: ${name}
  cluster: { server: "${url(port)}" }
users:
- name: ${name}
  user: { tokenFile: token }
contexts:
- name: ${name}
  context: { cluster: ${name}, user: ${name} }
`;
const serverOf = (choice, env) =>
  loadKubeConfig(choice, { ...NO_HOME, ...env }).getCurrentCluster().server;

let write;
beforeEach(() => (write = scratchFiles()));
afterEach(cleanUp);

function complaintAbout(choice) {
  let failure;
  try {
    loadKubeConfig(choice, NO_HOME);
  } catch (error) {
    failure = error;
  }
  expect(failure).toBeInstanceOf(SetupError);
  expect(failure.message).not.toContain('\n');
  return failure.message;
}

test('the flag wins over KUBECONFIG, which wins over the pod and the home folder', () => {
  const HOME = dirname(write('flag', yaml('a', 1)));
  mkdirSync(join(HOME, '.kube'));
  write('.kube/config', yaml('c', 3));
  const KUBECONFIG = write('variable', yaml('b', 2));
  const all = { HOME, KUBECONFIG, KUBERNETES_SERVICE_HOST: '127.0.0.1' };
  expect(serverOf({ kubeconfig: join(HOME, 'flag') }, all)).toBe(url(1));
  expect(serverOf({}, all)).toBe(url(2));
  expect(serverOf({}, { HOME })).toBe(url(3));
});

test('a list of files is merged as kubectl does, past missing and empty ones', () => {
  const files = [write('1', ''), write('2', yaml('a', 1)), write('3', yaml('a', 2))];
  const KUBECONFIG = ['/nonexistent', '', ...files, write('4', yaml('b', 3))].join(delimiter);
  expect(serverOf({}, { KUBECONFIG })).toBe(url(1));
  expect(serverOf({ context: 'b' }, { KUBECONFIG })).toBe(url(3));
});

test('a file with a BOM and CRLF reads as a clean one', () => {
  const kubeconfig = write('config', `\uFEFF${yaml('a', 1).replaceAll('\n', '\r\n')}`);
  expect(serverOf({ kubeconfig })).toBe(url(1));
});

test('a broken entry for another cluster is passed over', () => {
  const text = yaml('a', 1).replace('clusters:\n', 'clusters:\n- name: old\n  cluster: {}\n');
  expect(serverOf({ kubeconfig: write('config', text) })).toBe(url(1));
});

test('a token file is looked for beside the kubeconfig', () => {
  const kubeconfig = write('config', yaml('a', 1));
  const { authProvider } = loadKubeConfig({ kubeconfig }, NO_HOME).getCurrentUser();
  expect(authProvider.config.tokenFile).toBe(join(dirname(kubeconfig), 'token'));
});

test('the client’s namespace is the context’s, or else default', () => {
  const cluster = { server: url(1) };
  expect(clientOf(cluster, { context: { namespace: 'team' } }).namespace).toBe('team');
  expect(clientOf(cluster).namespace).toBe('default');
});

test('no file at all names the place and the flag', () => {
  expect(complaintAbout({})).toBe(
    'no kubeconfig at /nonexistent/.kube/config. Pass --kubeconfig FILE, or set KUBECONFIG.',
  );
});

test('an unknown context lists the known ones', () => {
  expect(complaintAbout({ kubeconfig: write('config', yaml('a', 1)), context: 'b' })).toBe(
    'the kubeconfig has no usable context "b". Pass --context with one of: a.',
  );
});

test('a folder is no kubeconfig', () => {
  expect(complaintAbout({ kubeconfig: dirname(write('x', '')) })).toMatch(/cannot read.*EISDIR/);
});

test.each([
  ['broken YAML', 'clusters: [\n  {', /^cannot read the kubeconfig .*config: /],
  ['an empty file', '', /no current context/],
  ['another kind of file', 'just some words', /no current context/],
  ['a server with no scheme', kubeconfigText({ server: 'localhost:1' }), /not a URL/],
  ['a server with a bad port', kubeconfigText({ server: url('port') }), /not a URL/],
  ['plain HTTP', kubeconfigText({ server: 'http://127.0.0.1:1' }), /not encrypted/],
  ['a missing user', kubeconfigText({ server: url(1) }, {}, { user: 'b' }), /no usable user "b"/],
])('%s gives one line that names the cause', (_, text, cause) => {
  expect(complaintAbout({ kubeconfig: write('config', text) })).toMatch(cause);
});
