import type { Command } from 'commander';
import { defineFlags } from '../../config/flags.js';
import { optionsOf } from '../../config/options.js';
import { positiveDurationValue } from '../../config/values.js';
import { connect } from '../../kube/client.js';
import { sleep, systemClock } from '../../kube/clock.js';
import { keepHeapSmall } from '../../runtime/heap.js';
import { formatDuration } from '../../text/wording.js';
import { interruption } from '../inspect/interruption.js';
import { outputOption } from '../inspect/options.js';
import { Page, print } from '../inspect/page.js';
import { renderNews, renderSummary } from './render.js';
import { Shadow } from './shadow.js';

interface Flags {
  for?: number;
  lag: number;
  redact?: boolean;
  output: 'text' | 'json';
}

/** Longer than a change of leader, and than GKE takes to label a broken partition. */
const DEFAULT_LAG_MS = 20_000;
const SHOWN_GROUPS = ['Verdicts:', 'Reuse and quarantine:'];

export function define(command: Command): void {
  command
    .description(
      'Watch a cluster beside its installed controller, and report where slicegate would have acted otherwise and what GKE really does. It writes nothing. It takes every flag of `run`, and decides by them.',
    )
    .option('--for <duration>', 'stop after this long; else at Ctrl-C', positiveDurationValue)
    .addOption(
      command
        .createOption('--lag <duration>', 'a difference that ends sooner is none')
        .argParser(positiveDurationValue)
        .default(DEFAULT_LAG_MS, formatDuration(DEFAULT_LAG_MS)),
    )
    .option('--redact', 'replace names and free text, for a report that you can publish')
    .addOption(outputOption());
  defineFlags(command).action((flags: Flags) => shadow(command, flags));
  for (const option of command.options) {
    const isChoice = ['kubeconfig', 'context'].includes(option.name());
    const group = option.helpGroupHeading;
    if (group && !isChoice && !SHOWN_GROUPS.includes(group)) option.hideHelp();
  }
  // The flags of `run` are read as Go reads them, which would turn `-ojson` into `--ojson`.
  const parseOptions = command.parseOptions.bind(command);
  command.parseOptions = (args) =>
    parseOptions(args.map((arg) => arg.replace(/^-o(?=json$|text$)/, '--output=')));
}

async function shadow(command: Command, flags: Flags): Promise<void> {
  keepHeapSmall();
  const { cluster, policy } = optionsOf(command, true);
  const api = connect(cluster).fenced(() => false);
  // With JSON, stdout has the one object alone.
  const live = flags.output === 'json' ? process.stderr : process.stdout;
  const watcher = new Shadow({
    api,
    clock: systemClock,
    policy,
    lagMs: flags.lag,
    redacts: flags.redact ?? false,
    onNews(news) {
      const page = new Page();
      renderNews(page, news);
      live.write(page.toString());
    },
  });
  const interrupted = interruption();
  try {
    await watcher.start(interrupted);
    const end = Date.now() + (flags.for ?? Infinity);
    while (!interrupted.aborted && Date.now() < end)
      await sleep(systemClock, end - Date.now(), interrupted);
    print(
      { version: command.parent!.version()!, ...watcher.report() },
      flags.output,
      renderSummary,
    );
  } finally {
    api.close();
    await watcher.stop();
  }
}
