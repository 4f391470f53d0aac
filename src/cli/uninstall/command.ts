import { createInterface } from 'node:readline';
import type { Command } from 'commander';
import type { KubeClient } from '../../kube/client.js';
import { SetupError } from '../../kube/errors.js';
import { addClusterFlags, type ClusterFlags, kubectlFor, withCluster } from '../inspect/options.js';
import { print } from '../inspect/page.js';
import { printable } from '../../text/terminal.js';
import { carryOut, planned } from './carry-out.js';
import { planRemoval, type Removal, type Step } from './plan.js';
import { refusalOf } from './refusal.js';
import { renderPlan, renderResult } from './render.js';
import { UsageError } from '../../config/usage-error.js';

type Flags = ClusterFlags & { dryRun?: boolean; yes?: boolean };

export function define(command: Command): void {
  addClusterFlags(command)
    .description(
      'Take back what the controller wrote: finalizers, annotations, taints, holds, unused Slices and the failure history, and set Active=False. Stop the controller first. Running jobs keep their Slices.',
    )
    .option('--dry-run', 'show what would be done, and change nothing')
    .option('-y, --yes', 'do not ask first')
    .action((flags: Flags) => withCluster(flags, (api) => uninstall(api, flags)));
}

async function uninstall(api: KubeClient, flags: Flags): Promise<void> {
  const { dryRun = false, yes, output } = flags;
  const refuseIfRunning = async (): Promise<void> => {
    const refusal = await refusalOf(api, flags.controllerNamespace, kubectlFor(flags));
    if (refusal) throw new SetupError(`nothing was changed: ${refusal}`);
  };
  const showPlan = ({ steps, keptSlices }: Removal): void =>
    print({ dryRun, steps: steps.map(planned), keptSlices }, output, renderPlan);

  if (dryRun) {
    // The plan is worth seeing before the controller is stopped, and the refusal is part of the answer.
    showPlan(await planRemoval(api, flags.controllerNamespace));
    return refuseIfRunning();
  }
  await refuseIfRunning();
  let removal = await planRemoval(api, flags.controllerNamespace);
  if (!yes && removal.steps.length > 0) {
    if (!process.stdin.isTTY || !process.stdout.isTTY || output === 'json')
      throw new UsageError(
        'cannot ask here. Pass --yes to uninstall, or --dry-run to see the plan.',
      );
    showPlan(removal);
    if (!(await agrees(`Do this on ${printable(api.server)}?`)))
      return void process.stdout.write('Nothing was changed.\n');
    // The answer may have taken long. Only what was agreed to, and is still right, is done.
    await refuseIfRunning();
    const idOf = ({ action, name }: Step): string => `${action} ${name}`;
    const agreed = new Set(removal.steps.map(idOf));
    removal = await planRemoval(api, flags.controllerNamespace);
    removal.steps = removal.steps.filter((step) => agreed.has(idOf(step)));
  }
  const steps = await carryOut(removal.steps);
  print({ dryRun, steps, keptSlices: removal.keptSlices }, output, renderResult);
  if (steps.some(({ result }) => result === 'failed')) process.exitCode = 1;
}

/** The end of input, or Ctrl-C, is a no. */
function agrees(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  return new Promise((resolve) => {
    terminal.once('close', () => resolve(false));
    terminal.question(`${question} [y/N] `, (answer) => {
      resolve(/^y(es)?$/i.test(answer.trim()));
      terminal.close();
    });
  });
}
