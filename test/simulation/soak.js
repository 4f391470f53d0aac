import { availableParallelism } from 'node:os';
import { Command, InvalidArgumentError } from 'commander';
import { buildSimulator, describeReplay } from './simulator.js';

/** Each job stops after this many, and the first is shrunk. */
const MOST_FAILURES = 10;

function atLeast(least) {
  return (text) => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least}.`);
  };
}

function seedOrTrace(text) {
  if (/^\d{1,9}$/.test(text)) return { seed: Number(text) };
  try {
    return { trace: JSON.parse(text) };
  } catch {
    throw new InvalidArgumentError('Give a seed, or a trace as a failure prints it.');
  }
}

const options = new Command('npm run soak --')
  .description('Runs seeded histories against the controller, and checks every invariant.')
  .option('--histories <count>', 'how many to run', atLeast(1), 100_000)
  .option('--from <seed>', 'the first seed', atLeast(0), 1)
  .option('--jobs <count>', 'threads', atLeast(1), availableParallelism())
  .option('--replay <seed or trace>', 'run one history, and tell what happened', seedOrTrace)
  .option('--log', "with --replay, add the controller's own log")
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

const simulate = await buildSimulator();
process.exitCode = Number(await (options.replay ? replay(options.replay) : soak(options)));
await simulate.stop();

/** This and `soak` resolve to whether an invariant broke. */
async function replay(history) {
  const result = await simulate('replay', { ...history, withLog: options.log });
  console.log(describeReplay(result));
  return result.violation !== undefined;
}

async function soak({ histories, from, jobs }) {
  let done = 0;
  const onProgress = (count) => {
    if ((done += count) % 10_000 === 0) console.error(`${done} of ${histories} histories`);
  };
  const results = await Promise.all(
    Array.from({ length: Math.min(jobs, histories) }, (_, job) => {
      const share = { from: from + job, histories: Math.ceil((histories - job) / jobs) };
      return simulate(
        'search',
        { ...share, stride: jobs, mostFailures: MOST_FAILURES },
        onProgress,
      );
    }),
  );
  const { user, system } = process.cpuUsage();
  const ran = results.reduce((sum, result) => sum + result.histories, 0);
  const failures = results.flatMap((result) => result.failures).sort((a, b) => a.seed - b.seed);

  if (failures.length > 0) await replay({ seed: failures[0].seed });
  else printCoverage(results);
  console.log();
  for (const { seed, invariant, message } of failures)
    console.log(`seed ${seed}, invariant ${invariant}: ${message}`);
  const cost = `${((user + system) / 1000 / ran).toFixed(1)} ms of CPU each`;
  console.log(
    `${ran} histories from seed ${from}, ${failures.length} failed (${process.uptime().toFixed(0)} s, ${cost})`,
  );
  return failures.length > 0;
}

function printCoverage(results) {
  const counts = new Map();
  for (const [name, count] of results.flatMap(({ coverage }) => Object.entries(coverage)))
    counts.set(name, (counts.get(name) ?? 0) + count);
  console.log('Histories in which each thing happened:');
  for (const name of [...counts.keys()].sort())
    console.log(`${String(counts.get(name)).padStart(8)}  ${name}`);
}
