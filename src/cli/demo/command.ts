import { constants } from 'node:os';
import type { Command } from 'commander';
import { Screen } from '../../sandbox/demo/screen.js';
import { setStage, type Stop } from '../../sandbox/demo/stage.js';
import { handOver, tellStory } from '../../sandbox/demo/story.js';

export function define(command: Command): void {
  command
    .description(
      'Starts a real etcd and kube-apiserver on loopback, with stand-ins for GKE and Kueue, and ' +
        'shows the real controller taking jobs through them. It never touches your own clusters.',
    )
    .option('--keep', 'leave the cluster up afterwards, until Ctrl-C, and print its kubeconfig')
    .addHelpText(
      'after',
      `
Environment:
  KUBEBUILDER_ASSETS  a folder with etcd, kube-apiserver and kubectl, so that none is installed
  SLICEGATE_CRD_DIR   a folder of published CRDs, in place of the sandbox's small ones
  KUEUE_BIN           a Kueue manager, in place of the stand-in; needs SLICEGATE_CRD_DIR

Exits with 0 only if every step was observed.`,
    )
    .action(demo);
}

async function demo({ keep }: { keep?: boolean }): Promise<void> {
  const screen = new Screen();
  const stops: Stop[] = [];
  const interrupted = new Promise<number>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const)
      process.once(signal, () => resolve(128 + constants.signals[signal]));
  });
  const play = async (): Promise<undefined> => {
    const stage = await setStage(screen, (stop) => stops.push(stop));
    await tellStory(stage, screen);
    if (keep) await handOver(stage, screen);
    return undefined;
  };

  let cutShort: number | undefined;
  try {
    cutShort = await Promise.race([play(), interrupted]);
    if (keep && !cutShort) await interrupted;
  } finally {
    screen.close();
    while (stops.length > 0) await stops.pop()!();
  }
  process.stdout.write('\nThe sandbox is stopped, and its files are removed.\n');
  // The story is still waiting for its next step.
  if (cutShort) process.exit(cutShort);
}
