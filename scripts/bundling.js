import { join } from 'node:path';

/** The modules of the Kubernetes client that lead to its models, WebSockets and tar archives. */
const OPTIONAL = /\/(ObjectSerializer|serializer|all|attach|exec|portforward|cp)\.js$/;

/** Lets esbuild leave them out unless they are used. Loading them would double a command's start. */
const leanClient = {
  name: 'lean-client',
  setup: (bundler) =>
    bundler.onResolve({ filter: OPTIONAL }, ({ path, resolveDir }) =>
      path.startsWith('.') && resolveDir.includes(join('@kubernetes', 'client-node'))
        ? { path: join(resolveDir, path), sideEffects: false }
        : undefined,
    ),
};

/** The esbuild options of every bundle that holds the Kubernetes client. */
export const BUNDLING = {
  bundle: true,
  format: 'esm',
  platform: 'node',
  plugins: [leanClient],
  // node-fetch loads this large package, and uses it only where Node has no URL class.
  alias: { 'whatwg-url': 'node:url' },
  banner: {
    js: "import{createRequire as bundleRequire}from'node:module';const require=bundleRequire(import.meta.url);",
  },
};
