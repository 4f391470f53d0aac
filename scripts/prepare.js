import { execFileSync } from 'node:child_process';
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

// For `npm install --global git+URL`, npm clones the repository and runs a second npm in it to fetch
// the build tools. That one inherits --global, so it fetches nothing, and instead links the
// short-lived clone at the place where the package is about to be unpacked. Undo both.
const {
  _PACOTE_NO_PREPARE_: inGitClone,
  npm_config_global: global,
  npm_execpath: npm,
} = process.env;
if (inGitClone && global === 'true') {
  const target = join(process.env.npm_config_global_prefix, 'lib/node_modules/slicegate');
  if (
    lstatSync(target, { throwIfNoEntry: false })?.isSymbolicLink() &&
    realpathSync(target) === realpathSync('.')
  ) {
    unlinkSync(target);
    mkdirSync(target);
  }
  if (!existsSync('node_modules/esbuild')) {
    execFileSync(
      process.execPath,
      [npm, 'ci', '--global=false', '--ignore-scripts', '--prefix=.'],
      { stdio: 'inherit' },
    );
  }
}
// npm runs no `prepack` when it packs such a clone.
if (inGitClone) execFileSync(process.execPath, ['scripts/deploy-links.js', 'copy']);
await import('./build.js');
