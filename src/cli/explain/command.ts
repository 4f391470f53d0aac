import type { Command } from 'commander';
import { SOURCES } from '../../admission/observe/caches.js';
import { timestamp } from '../../conditions/conditions.js';
import type { KubeClient } from '../../kube/client.js';
import { Store } from '../../kube/store.js';
import { explain } from './explain.js';
import type { ExplainReport, Explanation } from './explanation.js';
import { explainJob } from './job.js';
import { PartialView } from './partial-view.js';
import { selectorOfJob } from './pod-workloads.js';
import { readQueues } from './quota.js';
import { readRelatedObjects } from './related-objects.js';
import { renderExplanation } from './render.js';
import { find, parseTarget, type Target } from './target.js';
import { noteFlagError, readController } from '../inspect/controller.js';
import { workloadNames } from '../inspect/evictions.js';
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
  const { workloads } = found;
  const reader = new Reader(api);
  const [checks, slices, nodes, controller, queues, related] = await Promise.all([
    reader.load(SOURCES.checks),
    reader.load(SOURCES.slices),
    reader.load(SOURCES.nodes),
    readController(reader, flags.controllerNamespace),
    Promise.all(workloads.map((workload) => readQueues(reader, workload))),
    readRelatedObjects(api, workloads),
  ]);
  noteFlagError(reader, controller);
  const view = new PartialView(
    { workloads: related.workloads, checks, slices, nodes, pods: new Store() },
    new Map(),
  );
  // A part of another job, such as one of a JobSet's Jobs, selects only some of the Workload's pods.
  const isPart = found.job?.metadata.ownerReferences?.some(({ controller }) => controller);
  const wholeJob = isPart ? undefined : (found.job ?? related.statefulSet);
  await view.readPodsOf(reader, workloads, selectorOfJob(wholeJob));
  const snapshot = {
    view,
    controller,
    ...findPolicy(controller.options, checks),
    statefulSet: related.statefulSet,
    nameOf: workloadNames(view),
    now: Date.now(),
    kubectl: kubectlFor(flags),
  };
  // A user may read her own pods and no others, so the two kinds of refusal are kept apart.
  const othersReader = new Reader(api);
  const quotaReader = new Reader(api);
  let explained: Explanation[];
  do {
    const read = {
      ...snapshot,
      gaps: reader.gaps,
      lacksOtherPods: othersReader.gaps.length > 0,
      lacksRelatedObjects: !related.isComplete || quotaReader.gaps.length > 0,
    };
    explained = workloads.map((workload, at) => explain(workload, queues[at]!, read));
  } while (
    (await view.readAskedQueueObjects(quotaReader)) ||
    (await view.readAskedPods(othersReader)) ||
    (await view.readAskedUsages(othersReader)) ||
    (await view.readAskedJobs(reader))
  );
  const othersGaps = othersReader.gaps
    .slice(0, 1)
    .map((gap) =>
      gap.cause === 'forbidden' ? { ...gap, message: 'You may not list pods of other jobs' } : gap,
    );
  const bareJob = workloads.length === 0 ? found.job : undefined;
  return {
    time: timestamp(snapshot.now),
    flags: controller.options ? 'deployment' : 'defaults',
    policySource: snapshot.policySource,
    leader: controller.leader,
    workloads: explained,
    jobWithoutWorkload: bareJob ? explainJob(bareJob, snapshot.kubectl) : null,
    unreadable: bareJob ? [] : [...reader.gaps, ...othersGaps],
  };
}
