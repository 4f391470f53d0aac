import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { isolatedEnv, runCli } from '../../support/cli.js';
import { BUNDLE, ROOT } from '../../support/paths.js';

test.each([
  [['status', '--kubeconfig', '/no/such/file']],
  [['--kubeconfig', '/no/such/file', '-n', 'check', 'status']],
  [['-A', '--kubeconfig=/no/such/file', 'status']],
])('flags may stand before the command, as in kubectl: %j', async (args) => {
  const { stderr } = await runCli(args);
  expect(stderr).toMatch(/^slicegate: no kubeconfig at \/no\/such\/file/);
});

test('help names the flags of a command', async () => {
  expect(await runCli(['help', 'run'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('--activation-timeout'),
  });
});

test('a reader that leaves early, as `2>&1 | head` does, leaves the exit code alone', async () => {
  const args = [BUNDLE, 'check', '--print', join(ROOT, 'examples/job.yaml')];
  const child = spawn(process.execPath, args, { env: isolatedEnv() });
  child.stdout.destroy();
  child.stderr.destroy();
  expect(await once(child, 'exit')).toEqual([0, null]);
});

test('an unknown command is a usage error, and its name stays text', async () => {
  const { code, stderr } = await runCli(['\u001b[2Jstatsu']);
  expect([code, stderr]).toEqual([
    2,
    expect.stringContaining("unknown command '\\u001b[2Jstatsu'"),
  ]);
});
