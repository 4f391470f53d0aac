import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const PACKAGE_FOLDER = /^.*node_modules\/(@[^/]+\/)?[^/]+/;
const NOTICE_FILE = /licen[cs]e|notice|copying/i;

/** The licence notices of every package that has code in the bundle, from esbuild's metafile. */
export function noticesFor({ outputs }) {
  const folders = Object.values(outputs)
    .flatMap(({ inputs }) => Object.entries(inputs))
    .filter(([, { bytesInOutput }]) => bytesInOutput > 0)
    .flatMap(([path]) => PACKAGE_FOLDER.exec(path)?.[0] ?? []);
  const notices = [...new Set(folders)].map(noticeOf).sort();
  return ['slicegate is bundled with the packages below, each under its own licence.', ...notices]
    .join(`\n\n${'='.repeat(80)}\n`)
    .concat('\n');
}

function noticeOf(folder) {
  const read = (file) => readFileSync(join(folder, file), 'utf8').trim();
  const { name, version, license, author } = JSON.parse(read('package.json'));
  const texts = readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isFile() && NOTICE_FILE.test(entry.name))
    .map((entry) => read(entry.name));
  if (texts.length === 0) {
    if (!license) throw new Error(`${name} states no licence, so it cannot be bundled`);
    const by = author ? ` Its author is ${author.name ?? author}.` : '';
    texts.push(`The package names this licence, and includes no text of it.${by}`);
  }
  return [`${name}@${version} (${license ?? 'see below'})`, ...texts].join('\n\n');
}
