#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { adviceFor } from '../kube/errors.js';
import { printable } from '../text/terminal.js';
import { UsageError } from '../config/usage-error.js';

interface CommandModule {
  /** Adds the command's arguments, options and action. The action sets `process.exitCode`. */
  define(command: Command): void;
}

/** Only the command that runs is loaded, which keeps the controller's memory small. */
const COMMANDS: Record<string, { summary: string; load: () => Promise<CommandModule> }> = {
  run: { summary: 'run the controller against a cluster', load: () => import('./run/command.js') },
  status: { summary: 'show what the fleet is doing', load: () => import('./status/command.js') },
  explain: {
    summary: 'say why a job is not running, and what happens next',
    load: () => import('./explain/command.js'),
  },
  check: {
    summary: 'say whether manifests will work, with no cluster',
    load: () => import('./check/command.js'),
  },
  doctor: {
    summary: 'check that the cluster is set up right',
    load: () => import('./doctor/command.js'),
  },
  cubes: {
    summary: 'list the cubes that need attention, or hold or test one',
    load: () => import('./cubes/command.js'),
  },
  shadow: {
    summary: 'compare slicegate with the installed controller, and write nothing',
    load: () => import('./shadow/command.js'),
  },
  uninstall: {
    summary: 'take back what the controller wrote',
    load: () => import('./uninstall/command.js'),
  },
  demo: {
    summary: 'watch the controller work on a local control plane',
    load: () => import('./demo/command.js'),
  },
};

const KUBECTL_FLAGS_WITH_VALUES = [
  '-n',
  '--namespace',
  '--kubeconfig',
  '--context',
  '-o',
  '--output',
];

/** kubectl takes flags before the command too, as in `-n team status`. */
function commandFirst(args: string[]): string[] {
  const at = args.findIndex(
    (arg, index) =>
      !arg.startsWith('-') && !KUBECTL_FLAGS_WITH_VALUES.includes(args[index - 1] ?? ''),
  );
  return at > 0 ? [args[at]!, ...args.toSpliced(at, 1)] : args;
}

async function main(args: string[]): Promise<void> {
  const program = new Command('slicegate')
    .description('A Kueue admission check that forms GKE TPU Slices.')
    .version(manifest.version)
    .configureOutput({ outputError: (text, write) => write(`${printable(text).trim()}\n`) })
    .exitOverride();
  const named = args[0] === 'help' ? args[1] : args[0];
  for (const [name, { summary, load }] of Object.entries(COMMANDS)) {
    const command = program.command(name).summary(summary);
    if (name === named) (await load()).define(command);
  }
  await program.parseAsync(args, { from: 'user' });
}

function exitCodeFor(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const advice = error instanceof UsageError ? error.message : adviceFor(error);
  if (advice === undefined) throw error;
  process.stderr.write(`slicegate: ${printable(advice)}\n`);
  return error instanceof UsageError ? 2 : 1;
}

// The bundled Kubernetes client uses `punycode` and `url.parse`, which users can do nothing about.
process.noDeprecation = true;
// A reader such as `head` may leave early.
for (const stream of [process.stdout, process.stderr])
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
  });
await main(commandFirst(process.argv.slice(2))).catch((error: unknown) => {
  process.exitCode = exitCodeFor(error);
});
