import { dirname } from 'node:path';
import { build, transform } from 'esbuild';
import { BUNDLING } from '../../scripts/bundling.js';

/** Jest only needs the types stripped: `npm run typecheck` checks them. */
const stripTypes = (source, sourcefile) =>
  transform(source, { loader: 'ts', target: 'node20', sourcemap: true, sourcefile });

/** Jest would load the Kubernetes client's thousand modules anew for each test file. */
async function bundleClient(path) {
  const stdin = { contents: "export { KubeConfig } from './index.js';", resolveDir: dirname(path) };
  const { outputFiles } = await build({ ...BUNDLING, stdin, write: false, minifyWhitespace: true });
  return { code: outputFiles[0].text };
}

export default {
  processAsync: (source, path) =>
    path.endsWith('.ts') ? stripTypes(source, path) : bundleClient(path),
};
