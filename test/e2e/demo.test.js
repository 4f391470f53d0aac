import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { run } from '../../src/sandbox/process.js';
import { isolatedEnv, runCli } from '../support/cli.js';
import { BUNDLE, ROOT } from '../support/paths.js';
import { eventually, until } from '../support/until.js';

const { KUBEBUILDER_ASSETS, KUEUE_BIN, SLICEGATE_CRD_DIR } = process.env;

let scratch, env, demo;
beforeEach(() => {
  scratch = mkdtempSync(join(tmpdir(), 'slicegate-demo-'));
  env = { KUBEBUILDER_ASSETS, KUEUE_BIN, SLICEGATE_CRD_DIR, TMPDIR: scratch };
});
afterEach(() => {
  demo?.process.kill('SIGKILL');
  rmSync(scratch, { recursive: true, force: true });
});

function startDemo(...args) {
  const child = spawn(process.execPath, ['--no-opt', BUNDLE, 'demo', ...args], {
    env: isolatedEnv(env),
  });
  demo = { process: child, output: '', closed: once(child, 'close') };
  for (const stream of [child.stdout, child.stderr])
    stream.setEncoding('utf8').on('data', (text) => (demo.output += text));
}

async function printed(pattern) {
  const ended = () => demo.process.exitCode !== null;
  await until(`it prints ${pattern}`, () => pattern.test(demo.output) || ended(), {
    timeoutMs: 170_000,
    show: () => demo.output,
  });
  expect(demo.output).toMatch(pattern);
  return pattern.exec(demo.output)[1];
}

function isListening(port) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

test("the demo observes each step; with --keep it then admits a user's job, and cleans up", async () => {
  startDemo('--keep');
  const kubeconfig = await printed(/export KUBECONFIG=(\S+)\n/);
  expect(demo.output.match(/✓ \S+ \S+/g)).toEqual([
    '✓ The AdmissionCheck',
    '✓ Pending, then',
    '✓ Retry, then',
    '✓ The webhook',
    '✓ Quarantine: after',
    '✓ evaluate runs',
    '✓ Warm handover:',
    '✓ Released: one',
    '✓ Repair: one',
  ]);
  for (const shown of ['Stand-ins', 'slicegate explain', 'slicegate status', 'needs parallelism'])
    expect(demo.output).toContain(shown);
  expect(demo.output).toMatch(
    /get admissionchecks.*tpu-slices.*get workloads.*distill.*get slices.*ACTIVE/s,
  );
  expect(demo.output).toMatch(
    /cuts the power.*is FAILED.*UNHEALTHY.*turns Unknown.*removes the pod/s,
  );
  expect(demo.output).not.toContain('\u001b');

  expect(await runCli(['doctor', '--kubeconfig', kubeconfig])).toMatchObject({ code: 0 });

  // Saved on Windows, with a shape as people type it.
  const input = readFileSync(join(ROOT, 'examples/job.yaml'), 'utf8')
    .replace('topology: 4x4x4', 'topology: 4X4X4')
    .replaceAll('\n', '\r\n');
  const applied = await run(join(KUBEBUILDER_ASSETS, 'kubectl'), ['apply', '-f', '-'], {
    input,
    env: { KUBECONFIG: kubeconfig, HOME: join(kubeconfig, '..') },
  });
  expect(applied).toMatchObject({ code: 0, stdout: 'job.batch/finetune created\n' });
  await printed(/export KUBECONFIG.*starts finetune/s);

  demo.process.kill('SIGINT');
  expect(await demo.closed).toEqual([0, null]);
  expect(readdirSync(scratch)).toEqual([]);
});

test('it exits with 1, naming the step, when what it expects does not happen', async () => {
  const copy = join(scratch, 'package');
  for (const part of ['package.json', 'dist', 'deploy', 'examples'])
    cpSync(join(ROOT, part), join(copy, part), { recursive: true });
  cpSync(join(ROOT, 'examples/job.yaml'), join(copy, 'examples/impossible-job.yaml'));
  const { code, stdout, stderr } = await run(
    process.execPath,
    [join(copy, 'dist/slicegate.js'), 'demo'],
    {
      env: isolatedEnv(env),
    },
  );
  expect(stderr).toContain('did not observe that the webhook refused the impossible job');
  expect(code).toBe(1);
  expect(stdout).not.toContain('steps were observed');
  expect(readdirSync(scratch)).toEqual(['package']);
});

test.each([
  ['SIGINT', [130, null]],
  ['SIGKILL', [null, 'SIGKILL']],
])('cut short by %s, it fails and leaves no server or file', async (signal, exit) => {
  startDemo();
  const port = Number(await printed(/up at https:\/\/127\.0\.0\.1:(\d+)\n/));
  const [folder] = readdirSync(scratch);
  expect(await isListening(port)).toBe(true);
  demo.process.kill(signal);
  expect(await demo.closed).toEqual(exit);
  await eventually(async () => expect(await isListening(port)).toBe(false));
  await until('its folder is gone', () => !existsSync(join(scratch, folder)));
});

test.each([
  [{ KUBEBUILDER_ASSETS: '/nonexistent' }, /lacks etcd, kube-apiserver, kubectl/],
  [{ KUEUE_BIN: '/nonexistent' }, /KUEUE_BIN names \/nonexistent/],
  [{ KUEUE_BIN: process.execPath, SLICEGATE_CRD_DIR: undefined }, /needs SLICEGATE_CRD_DIR/],
  [{ SLICEGATE_CRD_DIR: '/nonexistent' }, /SLICEGATE_CRD_DIR names \/nonexistent/],
])('with %j it says what is wrong in one line', async (settings, message) => {
  const { code, stderr } = await runCli(['demo'], { env: { ...env, ...settings } });
  expect(code).toBe(1);
  expect(stderr.trim().split('\n')).toEqual([expect.stringMatching(message)]);
});
