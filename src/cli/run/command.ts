import type { Command } from 'commander';
import { runsInCluster } from '../../kube/kubeconfig.js';
import { defineFlags } from '../../config/flags.js';
import { optionsOf } from '../../config/options.js';
import { runReplica } from '../../manager/replica.js';
import { keepHeapSmall } from '../../runtime/heap.js';
import { flushLog } from '../../runtime/log.js';
import { printable } from '../../text/terminal.js';

export function define(command: Command): void {
  defineFlags(command)
    .description(
      'Forms TPU Slices for the Workloads that Kueue reserves, and answers their admission check.',
    )
    .addHelpText(
      'after',
      `
A boolean is --flag or --flag=false. A duration is like 90s or 1h30m.
An address is :PORT or HOST:PORT, and 0 turns that server off.
Exits with 0 after SIGTERM or SIGINT, 1 if it cannot start, 2 for a bad flag.`,
    )
    .configureOutput({ outputError: (text, write) => write(`${printable(text).trim()}\n`) })
    .action(async () => {
      keepHeapSmall();
      await runReplica(optionsOf(command, runsInCluster()));
      await flushLog();
      // A signal may have come during start-up, whose remaining steps must not run.
      process.exit();
    });
}
