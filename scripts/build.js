import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

// One bundle, because the Kubernetes client alone takes a second and 60 MB to load unbundled.
// Split, so that a command loads only the code that it runs.
const outdir = process.env.SLICEGATE_DIST ?? 'dist';
rmSync(outdir, { recursive: true, force: true });
const programs = { slicegate: 'src/cli/main.ts', manager: 'src/cli/manager-main.ts' };
await build({
  entryPoints: { ...programs, webhooks: 'src/manager/webhook-thread-main.ts' },
  outdir,
  bundle: true,
  splitting: true,
  // Names stay, for stack traces. `keepNames` would cost a call each time that a closure is made.
  minifySyntax: true,
  minifyWhitespace: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  banner: {
    js: "import{createRequire as bundleRequire}from'node:module';const require=bundleRequire(import.meta.url);",
  },
  logLevel: 'warning',
});
for (const program of Object.keys(programs)) chmodSync(`${outdir}/${program}.js`, 0o755);
