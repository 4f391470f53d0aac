import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { run } from '../../src/sandbox/process.js';
import { scratchDirectory } from '../../src/sandbox/scratch-directory.js';
import { ROOT } from '../support/paths.js';

const KUSTOMIZATION = 'deploy/kustomization.yaml';
const CHART = 'deploy/chart/Chart.yaml';
const read = (root, file) => parse(readFileSync(join(root, file), 'utf8'));
const tagIn = (root) => read(root, KUSTOMIZATION).images[0].newTag;

test('the chart and its image have the version in package.json', () => {
  const { version } = read(ROOT, 'package.json');
  expect(read(ROOT, CHART)).toMatchObject({ version, appVersion: version });
});

test('deploy/ names the image of the version in package.json', () => {
  expect(tagIn(ROOT)).toBe(JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')).version);
});

test('the script that `npm version` runs carries a new version to deploy/', async () => {
  const scratch = await scratchDirectory();
  try {
    for (const file of [KUSTOMIZATION, CHART]) cpSync(join(ROOT, file), join(scratch.path, file));
    writeFileSync(join(scratch.path, 'package.json'), '{ "version": "7.8.9-rc.1" }');
    await run(process.execPath, [join(ROOT, 'scripts/version.js')], { cwd: scratch.path });
    expect(tagIn(scratch.path)).toBe('7.8.9-rc.1');
    expect(read(scratch.path, CHART)).toMatchObject({
      apiVersion: 'v2',
      version: '7.8.9-rc.1',
      appVersion: '7.8.9-rc.1',
    });
  } finally {
    await scratch.remove();
  }
});
