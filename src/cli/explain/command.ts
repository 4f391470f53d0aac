import type { Command } from 'commander';
import { SOURCES } from '../../admission/observe/caches.js';
import { ClusterView } from '../../admission/observe/view.js';
import { timestamp } from '../../conditions/conditions.js';
import type { KubeClient } from '../../kube/client.js';
import { explain } from './explain.js';
import type { ExplainReport } from './explanation.js';
import { explainJob } from './job.js';
import { readQueues } from './quota.js';
import { readRelatedObjects } from './related-objects.js';
import { renderExplanation } from './render.js';
import { find, parseTarget, type Target } from './target.js';
import { noteFlagError, readController } from '../inspect/controller.js';
import {
  addClusterFlags,
  addScopeFlags,
  type ClusterFlags,
  kubectlFor,
  namespaceOf,
  type ScopeFlags,
  withCluster,
} from '../inspect/options.js';
import { print } from '../inspect/page.js';
import { findPolicy } from '../inspect/policy.js';
import { Reader } from '../inspect/reader.js';

type Flags = ClusterFlags & ScopeFlags;

export function define(command: Command): void {
  addClusterFlags(addScopeFlags(command))
    .description("Say why a job is not running and what happens next, by the controller's rules.")
    .usage('[options] NAME')
    .argument('<name...>', 'a Workload, or a job: job/NAME, jobset/NAME, lws/NAME and so on')
    .action(async (words: string[], flags: Flags) => {
      const target = parseTarget(words);
      const report = await withCluster(flags, (api) => reportOn(target, api, flags));
      print(report, flags.output, renderExplanation);
    });
}

async function reportOn(target: Target, api: KubeClient, flags: Flags): Promise<ExplainReport> {
  const found = await find(new Reader(api), target, namespaceOf(flags, api));
  const workloads = 'workloads' in found ? found.workloads : [];
  const reader = new Reader(api);
  const [checks, slices, nodes, pods, controller, queues, related] = await Promise.all([
    reader.load(SOURCES.checks),
    reader.load(SOURCES.slices),
    reader.load(SOURCES.nodes),
    reader.load(SOURCES.pods),
    readController(reader, flags.controllerNamespace),
    Promise.all(workloads.map((workload) => readQueues(reader, workload))),
    readRelatedObjects(api, workloads),
  ]);
  noteFlagError(reader, controller);
  const view = new ClusterView(
    { workloads: related.workloads, checks, slices, nodes, pods },
    related.queueObjects,
  );
  const snapshot = {
    view,
    controller,
    ...findPolicy(controller.options, checks),
    gaps: reader.gaps,
    lacksRelatedObjects: !related.isComplete,
    now: Date.now(),
    kubectl: kubectlFor(flags),
  };
  return {
    time: timestamp(snapshot.now),
    flags: controller.options ? 'deployment' : 'defaults',
    policySource: snapshot.policySource,
    leader: controller.leader,
    workloads: workloads.map((workload, at) => explain(workload, queues[at]!, snapshot)),
    jobWithoutWorkload: 'job' in found ? explainJob(found.job, snapshot.kubectl) : null,
    unreadable: 'job' in found ? [] : snapshot.gaps,
  };
}
