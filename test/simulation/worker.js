// The entry point of the bundle. It runs each task that its thread is sent, and posts the result.
import { parentPort } from 'node:worker_threads';
import { START } from './cluster/clock.js';
import { generate } from './history/generate.js';
import { run } from './history/run.js';
import { shrink } from './history/shrink.js';

const PROGRESS_EVERY = 1000;

const TASKS = {
  /** Runs `histories` seeds, `stride` apart, or until `mostFailures` have broken `invariant`, or any. */
  async search({ from, histories, stride = 1, mostFailures = 1, invariant }) {
    const result = { histories: 0, failures: [], coverage: {} };
    // Injected errors are thrown by the thousand, and a replay has their stacks.
    Error.stackTraceLimit = 0;
    while (result.histories < histories && result.failures.length < mostFailures) {
      const seed = from + stride * result.histories++;
      const { violation, coverage } = await run(generate(seed)).catch((cause) => {
        throw new Error(`the simulation itself failed on seed ${seed}`, { cause });
      });
      for (const name of coverage) result.coverage[name] = (result.coverage[name] ?? 0) + 1;
      if (violation && (invariant ?? violation.invariant) === violation.invariant)
        result.failures.push({ seed, ...violation });
      if (result.histories % PROGRESS_EVERY === 0)
        parentPort.postMessage({ progress: PROGRESS_EVERY });
    }
    return result;
  },

  /** Runs a trace, or a seed's, shrunk if it fails, and tells all that happened. */
  async replay({ seed, trace = generate(seed), withLog = false }) {
    Error.stackTraceLimit = 10;
    const { violation } = await run(trace);
    const shown =
      violation && seed !== undefined ? await shrink(trace, violation.invariant) : trace;
    const story = [];
    const result = await run(shown, (now, line, level) => {
      if (withLog || level !== 'log')
        story.push(`${((now - START) / 1000).toFixed(3).padStart(9)} ${line}`);
    });
    return { seed, trace: shown, story, violation: result.violation };
  },
};

parentPort.on('message', async (input) => {
  const result = await TASKS[input.task](input);
  // A rejection that nobody handled surfaces only now, and must fail the task that caused it.
  setImmediate(() => parentPort.postMessage({ result }));
});
