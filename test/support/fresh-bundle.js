import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { BUNDLE, ROOT } from './paths.js';

/** Builds `dist/` if it is older than its sources. The unit tests need no other global set-up. */
export default function freshBundle() {
  if (bundleIsStale())
    execFileSync(process.execPath, ['scripts/build.js'], { cwd: ROOT, stdio: 'inherit' });
}

function bundleIsStale() {
  if (!existsSync(BUNDLE)) return true;
  const builtAt = statSync(BUNDLE).mtimeMs;
  const sources = ['src', 'scripts'].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true }).map((path) => join(folder, path)),
  );
  return [...sources, 'package.json'].some((path) => statSync(join(ROOT, path)).mtimeMs > builtAt);
}
