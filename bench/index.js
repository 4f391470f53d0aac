import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { BUNDLING } from '../scripts/bundling.js';

// The benchmark imports the sandbox's TypeScript, which Node 20 cannot load, so it runs bundled.
const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const outdir = mkdtempSync(join(tmpdir(), 'slicegate-bench-'));
process.on('exit', () => rmSync(outdir, { recursive: true, force: true }));
await build({
  ...BUNDLING,
  entryPoints: ['main.js', 'floor.js', 'webhook-probe.js'].map(here),
  outdir,
  outExtension: { '.js': '.mjs' },
});
process.noDeprecation = true;
const { main } = await import(pathToFileURL(join(outdir, 'main.mjs')));
await main({
  program: here('../dist/slicegate.js'),
  deployment: here('../deploy/deployment.yaml'),
  bundles: outdir,
});
