import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { expect, test } from '@jest/globals';
import { ROOT } from '../support/paths.js';

const read = (file) => readFileSync(join(ROOT, file), 'utf8');
const proseOf = (page) => read(page).replace(/^ *```[^]*?^ *```/gm, '');

/** The links in deploy/ are left out, because they lead to files that are listed anyway. */
function filesIn(folder) {
  return readdirSync(join(ROOT, folder), { withFileTypes: true })
    .filter((entry) => !entry.isSymbolicLink())
    .flatMap((entry) =>
      entry.isDirectory() ? filesIn(join(folder, entry.name)) : [join(folder, entry.name)],
    );
}

/** GitHub makes an anchor of a heading by dropping its punctuation and joining its words. */
function anchorsOf(page) {
  return [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

/** The targets of a page's relative links, as paths from the root with their anchors. */
function linksOf(page) {
  return [...proseOf(page).matchAll(/\]\((?!\w+:)([^)]+)\)/g)].map(([, link]) =>
    link.startsWith('#') ? page + link : relative(ROOT, join(ROOT, dirname(page), link)),
  );
}

function resolves(target) {
  const [file, anchor] = target.split('#');
  return existsSync(join(ROOT, file)) && (!anchor || anchorsOf(file).includes(anchor));
}

function brokenAmong(files, targetsOf) {
  const all = files.flatMap((file) => targetsOf(file).map((target) => ({ file, target })));
  expect(all).not.toEqual([]);
  return all.filter(({ target }) => !resolves(target));
}

const PAGES = filesIn('docs');

test('every relative link in the docs leads to a file, and to a heading if it names one', () => {
  expect(brokenAmong(['README.md', 'CONTRIBUTING.md', ...PAGES], linksOf)).toEqual([]);
});

test('every page that the source and the manifests name exists', () => {
  const pagesNamedIn = (file) => read(file).match(/\bdocs\/[\w/-]+\.md(#[\w-]+)?/g) ?? [];
  expect(brokenAmong(['src', 'deploy', 'scripts'].flatMap(filesIn), pagesNamedIn)).toEqual([]);
});

test('the README links to every page', () => {
  const linked = linksOf('README.md').map((target) => target.split('#')[0]);
  expect(PAGES.filter((page) => !linked.includes(page))).toEqual([]);
});
