import { on } from 'node:events';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { build } from 'esbuild';
import { ROOT } from '../support/paths.js';

/**
 * Bundles the simulation with the controller's source, and resolves to a function that runs one of
 * the tasks in worker.js on another thread, until its `stop`. `edits` change that source on its way in.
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
  const threads = { all: [], idle: [] };
  function startThread() {
    const options = { eval: true, resourceLimits: { maxYoungGenerationSizeMb: 128 } };
    threads.all.push(new Worker(outputFiles[0].text, options));
    return threads.all.at(-1);
  }
  // A thread that has compiled the bundle runs its next task many times faster.
  async function simulate(task, input, onProgress) {
    const thread = threads.idle.pop() ?? startThread();
    thread.postMessage({ task, ...input });
    for await (const [{ progress, result }] of on(thread, 'message', { close: ['exit'] })) {
      if (progress) onProgress?.(progress);
      else return (threads.idle.push(thread), result);
    }
    throw new Error('the simulation ended with no result');
  }
  const stop = () => Promise.all(threads.all.map((thread) => thread.terminate()));
  return Object.assign(simulate, { stop });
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
