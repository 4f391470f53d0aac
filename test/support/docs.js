import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './paths.js';

/** The text of each YAML example on a page of docs/, so that a test follows the page itself. */
export function yamlBlocksOf(page) {
  const text = readFileSync(join(ROOT, 'docs', `${page}.md`), 'utf8');
  return [...text.matchAll(/```yaml\n([^`]*)/g)].map(([, block]) => block);
}
