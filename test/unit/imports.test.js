import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { ROOT } from '../support/paths.js';

/** The files that a file imports or re-exports from, whether for values or for types alone. */
function importsOf(file, text) {
  const paths = text.matchAll(/(?:from |import[ (])'(\.[^']*)\.js'/g);
  return [...paths].map(([, path]) => join(dirname(file), `${path}.ts`));
}

/** Takes the text of each file by its path. */
function circlesIn(sources) {
  const circles = [];
  const visited = new Set();
  const visit = (file, trail) => {
    if (trail.includes(file)) circles.push([...trail.slice(trail.indexOf(file)), file].join(' > '));
    if (visited.has(file)) return;
    visited.add(file);
    for (const next of importsOf(file, sources[file])) visit(next, [...trail, file]);
  };
  for (const file of Object.keys(sources)) visit(file, []);
  return circles;
}

test('no file of the source imports itself through others, even for a type', () => {
  const src = join(ROOT, 'src');
  const files = readdirSync(src, { recursive: true }).filter((file) => file.endsWith('.ts'));
  const sources = files.map((file) => [file, readFileSync(join(src, file), 'utf8')]);
  expect(circlesIn(Object.fromEntries(sources))).toEqual([]);
});

test('a circle through a type is found', () => {
  const sources = {
    'a.ts': "import { b } from './in/b.js';",
    'in/b.ts': "import type { A } from '../a.js';",
  };
  expect(circlesIn(sources)).toEqual(['a.ts > in/b.ts > a.ts']);
});
