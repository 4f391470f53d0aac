import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';

// Lays out the image's own files under `root`. Its base has no shell that could make the links, and
// no `env` that could find Node.js, so each program names the interpreter by its full path.
const [root, interpreter] = process.argv.slice(2);
const LINKS = {
  manager: 'app/dist/manager.js',
  'usr/local/bin/slicegate': 'app/dist/slicegate.js',
};

// dist/ holds the dependencies and their licence notices, so the image needs no node_modules.
for (const path of ['package.json', 'dist'])
  cpSync(path, join(root, 'app', path), { recursive: true });
for (const [link, program] of Object.entries(LINKS)) {
  const code = readFileSync(join(root, program), 'utf8');
  writeFileSync(join(root, program), code.replace(/^#!.*/, `#!${interpreter}`));
  mkdirSync(dirname(join(root, link)), { recursive: true });
  symlinkSync(relative(dirname(link), program), join(root, link));
}
