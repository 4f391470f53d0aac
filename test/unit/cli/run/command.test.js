import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { Command } from 'commander';
import { defineFlags } from '../../../../src/config/flags.js';
import { runCli } from '../../../support/cli.js';
import { ROOT } from '../../../support/paths.js';

const flags = defineFlags(new Command()).options.map(({ long }) => long);
const flagsIn = (text) => [...new Set(text.match(/--[a-z][a-z0-9-]+/g))].sort();

test('--help has every flag and gate, and fits a terminal', async () => {
  const { code, stdout } = await runCli(['run', '--help']);
  expect(code).toBe(0);
  expect(flagsIn(stdout)).toEqual(expect.arrayContaining(flags));
  expect(stdout).toMatch(/--activation-timeout <duration>\n.*\(default: 3m\)/);
  expect(stdout).toMatch(/FailOnUntoleratedDegradedSlice=false/);
  expect(stdout.split('\n').filter((line) => line.length > 80)).toEqual([]);
});

test('the docs have a row for every flag, and for no other', () => {
  const rows = readFileSync(join(ROOT, 'docs/reference/flags.md'), 'utf8').match(
    /^\| (Gate in )?`--[^|]+/gm,
  );
  expect(flagsIn(rows.join())).toEqual(flags.toSorted());
});

test.each([
  ['--turbo', /unknown option '--turbo'/],
  ['--feature-gates=Turbo=true', /Turbo is no gate/],
  ['--drain-timeout=10', /--drain-timeout.*'10' is invalid/],
  ['--log-level=\u001b[2J', /'\\u001b\[2J' is invalid/],
  ['stray', /too many arguments/],
])('%j exits with 2 and one line', async (arg, message) => {
  const { code, stderr } = await runCli(['run', arg]);
  expect(code).toBe(2);
  expect(stderr).toMatch(message);
  expect(stderr.split('\n')).toHaveLength(2);
});
