import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { BUNDLE, ROOT } from './paths.js';

/** Runs once before all test files: builds `dist/` if stale, and installs the control plane. */
export default async function globalSetup() {
  if (bundleIsStale()) {
    execFileSync(process.execPath, ['scripts/build.js'], { cwd: ROOT, stdio: 'inherit' });
  }
  const { controlPlanePrograms } = await importTypeScript('src/sandbox/programs/programs.ts');
  process.env.KUBEBUILDER_ASSETS = await controlPlanePrograms({ onProgress: console.error });
}

function bundleIsStale() {
  if (!existsSync(BUNDLE)) return true;
  const builtAt = statSync(BUNDLE).mtimeMs;
  const sources = readdirSync(join(ROOT, 'src'), { recursive: true }).map((path) => `src/${path}`);
  return [...sources, 'package.json', 'scripts/build.js'].some(
    (path) => statSync(join(ROOT, path)).mtimeMs > builtAt,
  );
}

/** Jest loads this file without its TypeScript transform. */
async function importTypeScript(path) {
  const { outputFiles } = await build({
    entryPoints: [join(ROOT, path)],
    bundle: true,
    write: false,
    format: 'esm',
    platform: 'node',
  });
  return import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
}
