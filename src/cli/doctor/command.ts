import type { Command } from 'commander';
import { examine } from './examine.js';
import { renderFindings } from './render.js';
import { readSetup } from './setup.js';
import { addClusterFlags, type ClusterFlags, kubectlFor, withCluster } from '../inspect/options.js';
import { print } from '../inspect/page.js';
import { Reader } from '../inspect/reader.js';

export function define(command: Command): void {
  addClusterFlags(command)
    .description(
      'Check the APIs, the controller and its permissions, the queues, the Topology, Nodes, webhooks and Slices. It changes nothing, and exits with 1 if it has findings.',
    )
    // kubectl takes these with a cluster-wide question too.
    .option('-n, --namespace <name>', 'ignored: it looks at the whole cluster')
    .option('-A, --all-namespaces', 'ignored, likewise')
    .action(async (flags: ClusterFlags) => {
      const report = await withCluster(flags, async (api) =>
        examine(await readSetup(new Reader(api), flags.controllerNamespace, kubectlFor(flags))),
      );
      print(report, flags.output, renderFindings);
      if (report.findings.length > 0) process.exitCode = 1;
    });
}
