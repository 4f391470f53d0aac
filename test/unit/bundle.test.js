import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { BUNDLE, ROOT } from '../support/paths.js';

const dist = dirname(BUNDLE);
const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
const { packages } = readJson(ROOT, 'package-lock.json');
const sources = readdirSync(dist)
  .filter((file) => file.endsWith('.map'))
  .flatMap((file) => readJson(dist, file).sources);
/** The folders of the bundled packages, as the lock file names them. */
const bundled = [
  ...new Set(
    sources.flatMap(
      (path) => /node_modules\/(.*node_modules\/)?(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
    ),
  ),
];

test('every bundled package is one that `npm audit --omit=dev` sees', () => {
  expect(bundled).toContain('node_modules/pino');
  expect(bundled.filter((folder) => packages[folder].dev)).toEqual([]);
});

test('every bundled package has a licence notice', () => {
  const notices = readFileSync(join(dist, 'THIRD-PARTY-NOTICES.txt'), 'utf8');
  const headings = bundled.map(
    (folder) => `\n${folder.split('node_modules/').at(-1)}@${packages[folder].version} (`,
  );
  expect(headings.filter((heading) => !notices.includes(heading))).toEqual([]);
});

test('only the parts of zod that are in use are bundled', () => {
  expect(sources.filter((path) => /zod\/.*(locales\/(?!en\.)|json-schema)/.test(path))).toEqual([]);
});
