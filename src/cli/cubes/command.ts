import type { Command } from 'commander';
import { UsageError } from '../../config/usage-error.js';
import { durationValue } from '../../config/values.js';
import { printable } from '../../text/terminal.js';
import { counted, listSome } from '../../text/wording.js';
import { interruption } from '../inspect/interruption.js';
import { addClusterFlags, type ClusterFlags, kubectlFor, withCluster } from '../inspect/options.js';
import { print } from '../inspect/page.js';
import { Reader } from '../inspect/reader.js';
import { cubeDetail } from './detail.js';
import { drain, type DrainReport } from './drain.js';
import { findCube } from './find.js';
import { FATES, renderDetail, renderDrain, renderList, renderService } from './render.js';
import { renderTest } from './render-test.js';
import { cubesNeedingAttention } from './report.js';
import { hold, release } from './service.js';
import { survey } from './survey.js';
import { testCube } from './test.js';

type Flags = ClusterFlags & { reason?: string; dryRun?: boolean; timeout?: number };

const ACTIONS = ['hold', 'drain', 'test', 'release'] as const;
const LONGEST_REASON = 500;
const TEST_TIMEOUT_MS = 10 * 60_000;

export function define(command: Command): void {
  addClusterFlags(command)
    .usage('[options] [ID | hold ID | drain ID | test ID | release ID]')
    .description(
      "List the cubes that need attention, or show one cube's failures, nodes and jobs. `hold` keeps new jobs off a cube and stops none. `drain` also empties it. `test` forms and deletes a Slice on a free cube. `release` ends its hold and its quarantine.",
    )
    .argument('[words...]')
    .option('--reason <text>', 'with hold or drain: why, for whoever finds the cube held')
    .option('--dry-run', 'with drain: say what would happen, and change nothing')
    .option(
      '--timeout <duration>',
      'with drain: how long to wait (default: no limit); with test: the same for each step (default: 10m); 0 is no limit',
      durationValue,
    )
    .action((words: string[], flags: Flags) => {
      const run = parse(words, flags);
      return withCluster(flags, (api) => run(new Reader(api)));
    });
}

function parse(words: string[], flags: Flags): (reader: Reader) => Promise<void> {
  const verb = words[0]?.trim().toLowerCase();
  const action = ACTIONS.find((one) => one === verb);
  if (action ? words.length !== 2 : words.length > 1)
    throw new UsageError(
      'use cubes, cubes ID, cubes hold ID, cubes drain ID, cubes test ID or cubes release ID.',
    );
  const { dryRun, timeout, output } = flags;
  if (flags.reason !== undefined && action !== 'hold' && action !== 'drain')
    throw new UsageError('--reason goes with hold or drain.');
  if (flags.reason && flags.reason.length > LONGEST_REASON)
    throw new UsageError(`--reason may have ${LONGEST_REASON} characters at most.`);
  if (dryRun && action !== 'drain') throw new UsageError('--dry-run goes with drain.');
  if (timeout !== undefined && action !== 'drain' && action !== 'test')
    throw new UsageError('--timeout goes with drain or test.');
  if (!action) return (reader) => show(reader, words[0], flags);
  const [id, reason] = [words[1]!, flags.reason && printable(flags.reason)];
  if (action === 'test') return (reader) => test(reader, id, flags);
  if (action === 'drain')
    return async (reader) => {
      const report = await drain(reader, id, { reason, dryRun, timeoutMs: timeout, onProgress });
      print(report, output, renderDrain);
      if (report.result !== 'drained' && report.result !== 'planned') process.exitCode = 1;
    };
  return async (reader) => {
    const report = await (action === 'hold'
      ? hold(reader, id, reason)
      : release(reader, id, flags.controllerNamespace));
    print(report, output, renderService);
    if (report.nodes.some(({ result }) => result === 'failed')) process.exitCode = 1;
  };
}

/** It goes to stderr, so that stdout has the result alone. */
function onProgress(left: DrainReport['slices']): void {
  const slices = left.map(({ name, fate }) => `${name} (${FATES[fate]})`);
  process.stderr.write(
    `${printable(`${counted(left.length, 'Slice')} left: ${listSome(slices)}`)}\n`,
  );
}

async function test(reader: Reader, id: string, flags: Flags): Promise<void> {
  // The loss of the terminal must not cut the cleaning up short.
  process.stderr.on('error', () => undefined);
  const report = await testCube(reader, id, {
    timeoutMs: (flags.timeout ?? TEST_TIMEOUT_MS) || Infinity,
    signal: interruption(),
    onProgress: (text) => process.stderr.write(`${printable(text)}\n`),
  });
  print(report, flags.output, (page) => renderTest(page, report, kubectlFor(flags)));
  if (report.result !== 'passed' || report.leftBehind.length > 0) process.exitCode = 1;
}

async function show(reader: Reader, id: string | undefined, flags: Flags): Promise<void> {
  const found = await survey(reader, flags.controllerNamespace, Date.now());
  if (id !== undefined)
    return print(
      await cubeDetail(reader, findCube(id, found.cubes), found),
      flags.output,
      renderDetail,
    );
  const { windowSeconds } = found;
  const list = { windowSeconds, cubes: cubesNeedingAttention(found), gaps: reader.gaps };
  print(list, flags.output, renderList);
}
