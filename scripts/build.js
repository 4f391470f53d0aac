import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { BUNDLING } from './bundling.js';
import { noticesFor } from './notices.js';

// One bundle, because the Kubernetes client alone takes a second and 60 MB to load unbundled.
// Split, so that a command loads only the code that it runs.
const outdir = process.env.SLICEGATE_DIST ?? 'dist';
rmSync(outdir, { recursive: true, force: true });
const programs = { slicegate: 'src/cli/main.ts', manager: 'src/cli/manager-main.ts' };
const { metafile } = await build({
  ...BUNDLING,
  entryPoints: { ...programs, webhooks: 'src/manager/webhook-thread-main.ts' },
  outdir,
  splitting: true,
  // `debug` uses it for colours if it finds it. It is here only because the test tools need it.
  external: ['supports-color'],
  // Names stay, for stack traces. `keepNames` would cost a call each time that a closure is made.
  minifySyntax: true,
  minifyWhitespace: true,
  // Node reads the maps only under --enable-source-maps, so they cost no memory otherwise.
  sourcemap: true,
  sourcesContent: false,
  metafile: true,
  target: 'node20',
  logLevel: 'warning',
});
for (const program of Object.keys(programs)) chmodSync(`${outdir}/${program}.js`, 0o755);
writeFileSync(`${outdir}/THIRD-PARTY-NOTICES.txt`, noticesFor(metafile));
