import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

// One bundle, because the Kubernetes client alone takes a second and 60 MB to load unbundled.
// Split, so that a command loads only the code that it runs.
const outdir = process.env.SLICEGATE_DIST ?? 'dist';
rmSync(outdir, { recursive: true, force: true });
const entryPoints = { slicegate: 'src/cli/main.ts', manager: 'src/cli/run/manager.ts' };
await build({
  entryPoints,
  outdir,
  bundle: true,
  splitting: true,
  minify: true,
  keepNames: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  banner: {
    js: "import{createRequire as bundleRequire}from'node:module';const require=bundleRequire(import.meta.url);",
  },
  logLevel: 'warning',
});
for (const program of Object.keys(entryPoints)) chmodSync(`${outdir}/${program}.js`, 0o755);
