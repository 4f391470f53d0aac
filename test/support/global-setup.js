import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import freshBundle from './fresh-bundle.js';
import { ROOT } from './paths.js';

/** Runs once before all test files: builds `dist/` if stale, and installs the control plane. */
export default async function globalSetup() {
  freshBundle();
  saveCpu();
  const { controlPlanePrograms } = await importTypeScript('src/sandbox/programs/programs.ts');
  process.env.KUBEBUILDER_ASSETS = await controlPlanePrograms({ onProgress: console.error });
  const folder = process.env.SLICEGATE_CRD_DIR;
  if (folder && existsSync(folder)) process.env.SLICEGATE_CRD_DIR = await asJson(folder);
}

/** The workers inherit both settings, and so does most of what they start. */
function saveCpu() {
  // Under Linux's batch policy, dozens of processes that wake each other no longer cut each other short.
  spawnSync('chrt', ['--batch', '--pid', '0', String(process.pid)]);
  // These are for esbuild, which builds every mutant of the simulation.
  Object.assign(process.env, { GOGC: '400', GOMAXPROCS: '1' });
}

/** A cached copy of the folder's manifests as JSON, since one large CRD takes seconds as YAML. */
async function asJson(folder) {
  const { cachePath, fillOnce } = await importTypeScript('src/sandbox/programs/cache.ts');
  const texts = readdirSync(folder)
    .filter((file) => /\.(ya?ml|json)$/i.test(file))
    .map((file) => readFileSync(join(folder, file), 'utf8'));
  const path = cachePath(`crds-${createHash('sha1').update(texts.join()).digest('hex')}`);
  await fillOnce(path, async (copy) => {
    const { parseAllDocuments } = await import('yaml');
    const documents = texts.flatMap((text) => parseAllDocuments(text, { uniqueKeys: false }));
    for (const [at, document] of documents.entries()) {
      if (document.errors[0]) throw document.errors[0];
      writeFileSync(join(copy, `${at}.json`), JSON.stringify(document.toJS()));
    }
  });
  return path;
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
