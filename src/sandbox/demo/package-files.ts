import { fileURLToPath } from 'node:url';

// This code runs from a chunk in dist/, which the package ships beside deploy/ and examples/.

export const PROGRAM = fileURLToPath(new URL('slicegate.js', import.meta.url));

export function packageFile(path: string): string {
  return fileURLToPath(new URL(`../${path}`, import.meta.url));
}
