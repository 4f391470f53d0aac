import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { run } from '../../src/sandbox/process.js';
import { scratchDirectory } from '../../src/sandbox/scratch-directory.js';
import { ROOT } from '../support/paths.js';

const KUSTOMIZATION = 'deploy/kustomization.yaml';
const tagIn = (root) => parse(readFileSync(join(root, KUSTOMIZATION), 'utf8')).images[0].newTag;

test('deploy/ names the image of the version in package.json', () => {
  expect(tagIn(ROOT)).toBe(JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')).version);
});

test('the script that `npm version` runs carries a new version to deploy/', async () => {
  const scratch = await scratchDirectory();
  try {
    cpSync(join(ROOT, KUSTOMIZATION), join(scratch.path, KUSTOMIZATION));
    writeFileSync(join(scratch.path, 'package.json'), '{ "version": "7.8.9-rc.1" }');
    await run(process.execPath, [join(ROOT, 'scripts/version.js')], { cwd: scratch.path });
    expect(tagIn(scratch.path)).toBe('7.8.9-rc.1');
  } finally {
    await scratch.remove();
  }
});
