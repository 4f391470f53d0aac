import { join } from 'node:path';
import { build } from 'esbuild';
import freshBundle from './fresh-bundle.js';
import { ROOT } from './paths.js';

/** Runs once before all test files: builds `dist/` if stale, and installs the control plane. */
export default async function globalSetup() {
  freshBundle();
  const { controlPlanePrograms } = await importTypeScript('src/sandbox/programs/programs.ts');
  process.env.KUBEBUILDER_ASSETS = await controlPlanePrograms({ onProgress: console.error });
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
