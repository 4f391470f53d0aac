import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build } from 'esbuild';

// The drill imports the sandbox's TypeScript, which Node 20 cannot load, so it runs bundled.
const folder = mkdtempSync(join(tmpdir(), 'slicegate-drill-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
const outfile = join(folder, 'main.mjs');
await build({
  entryPoints: [fileURLToPath(new URL('main.js', import.meta.url))],
  outfile,
  bundle: true,
  format: 'esm',
  platform: 'node',
  // That file finds the checkout by its own place.
  define: {
    'import.meta.url': JSON.stringify(new URL('../test/support/paths.js', import.meta.url)),
  },
  banner: {
    js: "import{createRequire as bundleRequire}from'node:module';const require=bundleRequire(import.meta.url);",
  },
});
process.noDeprecation = true;
const { main } = await import(pathToFileURL(outfile));
process.exit(await main(process.argv.slice(2)));
