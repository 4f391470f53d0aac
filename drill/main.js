import { writeFileSync } from 'node:fs';
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import { unsetVariables } from '../test/stack/harness/settings.js';
import { planOf } from './plan.js';
import { headline, render } from './report.js';
import { runDrill } from './run.js';
import { summarize } from './summary.js';

function wholeNumber(text) {
  if (!/^[1-9]\d{0,8}$/.test(text))
    throw new InvalidArgumentError('Give a whole number from 1 up.');
  return Number(text);
}

function optionsFrom(args) {
  const collect = (flag, flags) => [...flags, flag];
  return new Command('npm run drill --')
    .description(
      'Strikes a fleet with faults, and times its recovery: see docs/reference/drill.md.',
    )
    .option('--seed <n>', 'what decides the jobs and the faults', wholeNumber, 1)
    .option('--failures <n>', 'how many failures to play', wholeNumber, 40)
    .option('--only <n,...>', 'play just these failures of the seed', (list) => [
      ...new Set(list.split(',').map(wholeNumber)),
    ])
    .option('--pace <seconds>', 'the time between the starts of two sites', wholeNumber, 5)
    .option('--json <file>', 'also write the figures and every timeline there')
    .option('--command <line>', "another controller's command line")
    .option('--webhooks <file>', "that controller's webhook configurations")
    .addOption(
      new Option('--flag <flag>', "a flag for slicegate, after the chart's; it may be repeated")
        .argParser(collect)
        .default([])
        .conflicts(['command', 'webhooks']),
    )
    .exitOverride()
    .parse(args, { from: 'user' })
    .opts();
}

/** Resolves to the exit code: 0 if every target is met, 1 if one is missed, 2 if it could not run. */
export async function main(args) {
  try {
    return await drill(optionsFrom(args));
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    console.error(error.message);
    return 2;
  }
}

async function drill(options) {
  const { seed, failures, only, json, command } = options;
  const unset = unsetVariables();
  if (unset.length > 0)
    throw new Error(`Set ${unset.join(', ')}. See docs/development/whole-stack.md.`);
  if (options.webhooks && !command) throw new Error('--webhooks needs --command.');
  // A path that cannot be written should not cost a whole run.
  if (json) writeFileSync(json, '');

  const numbers = only ?? Array.from({ length: failures }, (_, index) => index + 1);
  const plans = numbers.map((number) => planOf(seed, number));
  const results = await runDrill(plans, options, (result) => console.error(headline(result)));
  const summary = summarize(results, { mayNotServe: Boolean(command) });
  if (json) writeFileSync(json, JSON.stringify({ options, ...summary, results }, null, 2));
  const text = render(results, summary, { everyTimeline: Boolean(only) });
  await new Promise((resolve) => process.stdout.write(`${text}\n`, resolve));
  return summary.passed ? 0 : 1;
}
