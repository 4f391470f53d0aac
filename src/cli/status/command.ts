import type { Command } from 'commander';
import { SOURCES } from '../../admission/observe/caches.js';
import { ClusterView } from '../../admission/observe/view.js';
import type { KubeClient } from '../../kube/client.js';
import {
  addClusterFlags,
  addScopeFlags,
  type ClusterFlags,
  namespaceOf,
  type ScopeFlags,
  withCluster,
} from '../inspect/options.js';
import { print } from '../inspect/page.js';
import { Reader } from '../inspect/reader.js';
import { readLeader } from './follow.js';
import { renderStatus } from './render.js';
import { statusReport } from './report.js';
import { watchStatus } from './watch.js';

type Flags = ClusterFlags & ScopeFlags & { watch?: boolean };

export function define(command: Command): void {
  addClusterFlags(addScopeFlags(command))
    .description(
      "Show a map of each block's cubes, the AdmissionChecks, the leader, and the Workloads that wait for Slices or hold them.",
    )
    .option('-w, --watch', 'keep showing it as it changes')
    .action((flags: Flags) => withCluster(flags, (api) => status(api, flags)));
}

async function status(api: KubeClient, flags: Flags): Promise<void> {
  const { controllerNamespace, output } = flags;
  const namespace = namespaceOf(flags, api);
  if (flags.watch) return watchStatus(api, { namespace, controllerNamespace }, output);

  const reader = new Reader(api);
  const [workloads, checks, slices, nodes, pods, { gaps, ...controller }] = await Promise.all([
    reader.load(SOURCES.workloads, namespace),
    reader.load(SOURCES.checks),
    reader.load(SOURCES.slices),
    reader.load(SOURCES.nodes),
    reader.load(SOURCES.pods, namespace),
    readLeader(api, controllerNamespace),
  ]);
  const view = new ClusterView({ workloads, checks, slices, nodes, pods });
  const snapshot = { view, namespace, ...controller, gaps: [...reader.gaps, ...gaps] };
  print(statusReport(snapshot, Date.now()), output, renderStatus);
}
