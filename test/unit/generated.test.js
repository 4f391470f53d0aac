import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { run } from '../../src/sandbox/process.js';
import { scratchDirectory } from '../../src/sandbox/scratch-directory.js';
import { ROOT } from '../support/paths.js';

const check = (cwd) =>
  run(process.execPath, [join(ROOT, 'scripts/generate/index.js'), '--check'], { cwd });

test('the generated files are up to date', async () => {
  expect(await check(ROOT)).toMatchObject({ code: 0, stderr: '' });
}, 60_000);

test('a new row of options outdates both schemas and the flags page', async () => {
  const scratch = await scratchDirectory();
  try {
    for (const path of ['src', 'deploy', 'docs', '.prettierrc.json'])
      cpSync(join(ROOT, path), join(scratch.path, path), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(scratch.path, 'node_modules'));
    const table = join(scratch.path, 'src/config/table.ts');
    const added = "napMs: { ...row('--nap', DURATION, '0', 'queue'), help: 'how long to nap' },";
    writeFileSync(table, readFileSync(table, 'utf8').replace('const VERDICTS = {', `$&${added}`));
    const { code, stderr } = await check(scratch.path);
    expect(code).toBe(1);
    expect(stderr.match(/[^/]+(?= is out of date)/g)).toEqual([
      'values.schema.json',
      'slicepolicy.yaml',
      'flags.md',
    ]);
  } finally {
    await scratch.remove();
  }
}, 60_000);
