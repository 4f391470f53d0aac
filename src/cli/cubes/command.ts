import type { Command } from 'commander';
import { UsageError } from '../../config/usage-error.js';
import { printable } from '../../text/terminal.js';
import { addClusterFlags, type ClusterFlags, withCluster } from '../inspect/options.js';
import { print } from '../inspect/page.js';
import { Reader } from '../inspect/reader.js';
import { cubeDetail } from './detail.js';
import { findCube } from './find.js';
import { renderDetail, renderList, renderService } from './render.js';
import { cubesNeedingAttention } from './report.js';
import { changeService } from './service.js';
import { survey } from './survey.js';

type Flags = ClusterFlags & { reason?: string };

const LONGEST_REASON = 500;

export function define(command: Command): void {
  addClusterFlags(command)
    .usage('[options] [ID | hold ID | release ID]')
    .description(
      "List the cubes that need attention, or show one cube's failures, nodes and jobs. `hold` keeps new jobs off a cube and stops none. `release` ends its hold and its quarantine.",
    )
    .argument('[words...]')
    .option('--reason <text>', 'with hold: why, for whoever finds the cube held')
    .action((words: string[], flags: Flags) => {
      const run = parse(words, flags);
      return withCluster(flags, (api) => run(new Reader(api)));
    });
}

function parse(words: string[], flags: Flags): (reader: Reader) => Promise<void> {
  const verb = words[0]?.trim().toLowerCase();
  const action = verb === 'hold' || verb === 'release' ? verb : undefined;
  if (action ? words.length !== 2 : words.length > 1)
    throw new UsageError('use cubes, cubes ID, cubes hold ID or cubes release ID.');
  const { reason, output } = flags;
  if (reason !== undefined && action !== 'hold') throw new UsageError('--reason goes with hold.');
  if (reason && reason.length > LONGEST_REASON)
    throw new UsageError(`--reason may have ${LONGEST_REASON} characters at most.`);
  if (!action) return (reader) => show(reader, words[0], flags);
  return async (reader) => {
    const report = await changeService(reader, action, words[1]!, reason && printable(reason));
    print(report, output, renderService);
    if (report.nodes.some(({ result }) => result === 'failed')) process.exitCode = 1;
  };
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
