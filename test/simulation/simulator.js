import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { build } from 'esbuild';
import { ROOT } from '../support/paths.js';

/**
 * Bundles the simulation with the controller's source, and resolves to a function that runs one of
 * the tasks in worker.js on a thread of its own. `edits` change that source on its way in.
 */
export async function buildSimulator(edits = []) {
  const { outputFiles } = await build({
    entryPoints: [join(ROOT, 'test/simulation/worker.js')],
    bundle: true,
    write: false,
    format: 'iife',
    platform: 'node',
    target: 'node20',
    logLevel: 'silent',
    plugins: [editing(edits)],
  });
  return (task, input, onProgress) =>
    new Promise((resolve, reject) => {
      const worker = new Worker(outputFiles[0].text, {
        eval: true,
        workerData: { task, ...input },
        resourceLimits: { maxYoungGenerationSizeMb: 128 },
      });
      worker.on('message', ({ progress, result }) =>
        progress ? onProgress?.(progress) : resolve(result),
      );
      worker.on('error', reject);
      worker.on('exit', () => reject(new Error('the simulation ended with no result')));
    });
}

/** Fails the build unless each edit's `find` is in its `file` exactly once. */
function editing(edits) {
  return {
    name: 'edit-source',
    setup(bundler) {
      const unmade = new Set(edits);
      bundler.onLoad({ filter: /\.ts$/ }, async ({ path }) => {
        const own = edits.filter(({ file }) => join(ROOT, file) === path);
        if (own.length === 0) return undefined;
        let contents = await readFile(path, 'utf8');
        for (const edit of own) {
          const parts = contents.split(edit.find);
          if (parts.length === 2) unmade.delete(edit);
          contents = parts.join(edit.put);
        }
        return { contents, loader: 'ts' };
      });
      bundler.onEnd(() => ({
        errors: [...unmade].map(({ file, find }) => ({
          text: `${file} does not hold this exactly once: ${find}`,
        })),
      }));
    },
  };
}

/** What a failure prints: the invariant, the seed, the shrunk trace and what happened in it. */
export function describeReplay({ seed, trace, story, violation }) {
  const source = seed === undefined ? 'The trace' : `Seed ${seed}`;
  const verdict = violation
    ? `breaks invariant ${violation.invariant}: ${violation.message}`
    : 'breaks no invariant';
  return [
    ...story,
    '',
    `${source} ${verdict}`,
    `Trace: ${JSON.stringify(trace)}`,
    ...(seed === undefined ? [] : [`Replay: npm run soak -- --replay ${seed}`]),
  ].join('\n');
}
