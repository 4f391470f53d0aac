import type { Command } from 'commander';
import { examine } from './examine.js';
import { renderFindings } from './render.js';
import { readSetup } from './setup.js';
import {
  addClusterFlags,
  type ClusterFlags,
  kubectlFor,
  namespaceFlag,
  type ScopeFlags,
  withCluster,
} from '../inspect/options.js';
import { print } from '../inspect/page.js';
import { Reader } from '../inspect/reader.js';

export function define(command: Command): void {
  addClusterFlags(command)
    .description(
      "Check the APIs, Kueue's settings, the controller and its permissions, the queues, the Topology, Nodes, webhooks and Slices. It changes nothing, and exits with 1 if it finds an error or a warning.",
    )
    .option(
      '-n, --namespace <name>',
      "where to call the webhooks by a dry run; else the context's",
      namespaceFlag,
    )
    // kubectl takes this with a cluster-wide question too.
    .option('-A, --all-namespaces', 'ignored: it always looks at the whole cluster')
    .action(async (flags: ClusterFlags & ScopeFlags) => {
      const report = await withCluster(flags, async (api) => {
        const scope = { ...flags, namespace: flags.namespace || api.namespace };
        return examine(await readSetup(new Reader(api), scope, kubectlFor(flags)));
      });
      print(report, flags.output, renderFindings);
      if (report.findings.some(({ severity }) => severity !== 'advice')) process.exitCode = 1;
    });
}
