#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { adviceFor } from '../kube/errors.js';
import { printable } from './terminal.js';
import { UsageError } from './usage-error.js';

interface CommandModule {
  /** Adds the command's arguments, options and action. The action sets `process.exitCode`. */
  define(command: Command): void;
}

const COMMANDS: Record<string, string> = {
  run: 'run the controller against a cluster',
  status: 'show what the fleet is doing',
  explain: 'say why a job is not running, and what happens next',
  check: 'say whether manifests will work, with no cluster',
  doctor: 'check that the cluster is set up right',
  uninstall: 'take back what the controller wrote',
  demo: 'watch the controller work on a local control plane',
};

async function main(args: string[]): Promise<void> {
  const program = new Command('slicegate')
    .description('A Kueue admission check that forms GKE TPU Slices.')
    .version(manifest.version)
    .exitOverride();
  for (const [name, summary] of Object.entries(COMMANDS)) {
    const command = program.command(name).summary(summary);
    // Only a command that is named gets loaded, which keeps the controller's memory small.
    if (args.includes(name))
      ((await import(`./commands/${name}.ts`)) as CommandModule).define(command);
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
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});
await main(process.argv.slice(2)).catch((error: unknown) => {
  process.exitCode = exitCodeFor(error);
});
