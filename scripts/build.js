import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

// One bundle, because the Kubernetes client alone takes a second and 60 MB to load unbundled.
// Split, so that a command loads only the code that it runs.
const outdir = process.env.SLICEGATE_DIST ?? 'dist';
rmSync(outdir, { recursive: true, force: true });
await build({
  entryPoints: { slicegate: 'src/cli/main.ts' },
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
chmodSync(`${outdir}/slicegate.js`, 0o755);
