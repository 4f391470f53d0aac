import { transformSync } from 'esbuild';

// Jest only needs the types stripped: `npm run typecheck` checks them.
export default {
  process: (source, sourcefile) =>
    transformSync(source, { loader: 'ts', target: 'node20', sourcemap: true, sourcefile }),
};
