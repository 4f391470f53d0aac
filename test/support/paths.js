import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
/** The built program, which the global set-up keeps fresh. */
export const BUNDLE = join(ROOT, 'dist', 'slicegate.js');
