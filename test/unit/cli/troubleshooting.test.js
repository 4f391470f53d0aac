import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { SEVERITIES } from '../../../src/cli/doctor/finding.js';
import { ROOT } from '../../support/paths.js';

const page = readFileSync(join(ROOT, 'docs/reference/troubleshooting.md'), 'utf8');
const codeLines = readdirSync(join(ROOT, 'src'), { recursive: true })
  .filter((path) => path.endsWith('.ts') && !path.startsWith('sandbox'))
  .flatMap((path) => readFileSync(join(ROOT, 'src', path), 'utf8').split('\n'))
  .filter((line) => !/^\s*(\/\/|\/?\*)/.test(line));

/** In a key, `…` stands for text with a value in it. */
function isPrinted(key) {
  const literal = (text) => text.trim().replace(/[.*+?^${}()|[\]\\]/g, '\\$&');
  const pattern = new RegExp(key.split('…').map(literal).join('.*\\$\\{.*'));
  return codeLines.some((line) => pattern.test(line));
}

describe('docs/reference/troubleshooting.md', () => {
  test('is keyed by messages that the source has', () => {
    const headings = page.match(/^### .*/gm);
    expect(headings.filter((heading) => !heading.startsWith('### `'))).toEqual([]);
    const keys = headings.flatMap((heading) => heading.split('`').filter((_, at) => at % 2 === 1));
    expect(keys.filter((key) => !isPrinted(key))).toEqual([]);
    expect(isPrinted('Node … has wandered off')).toBe(false);
  });

  test('lists every finding of doctor, with its severity, and no other', () => {
    const rows = [...page.matchAll(/^\| `([a-z-]+)` +\| (\w+)/gm)];
    expect(Object.fromEntries(rows.map(([, id, severity]) => [id, severity]))).toEqual(SEVERITIES);
  });
});
