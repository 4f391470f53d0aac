import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { holds } from '../../src/sandbox/conditions.js';
import { FLEET_LABEL } from '../../src/sandbox/fleet.js';
import { CUSTOM, JOBS } from '../../src/sandbox/kinds.js';
import { furnish } from '../../src/sandbox/sandbox.js';
import { settingsFrom } from '../../src/sandbox/settings.js';
import { spedUp } from '../../src/sandbox/timings.js';
import { apply } from '../../src/sandbox/writes.js';
import { USUAL_CRDS } from '../support/cluster.js';
import { ROOT } from '../support/paths.js';
import { showOnTimeout, until } from '../support/until.js';

export const KUEUE_IN_USE = process.env.KUEUE_BIN
  ? `real Kueue (${process.env.KUEUE_BIN})`
  : 'the Kueue stand-in';

/** Real Kueue changes its CRDs, so it needs a cluster of its own. */
export const FIRST_CRDS = process.env.KUEUE_BIN ? [] : USUAL_CRDS;

export const resourceOf = ({ kind }) => (kind === 'Job' ? JOBS : CUSTOM[kind]);

export function example(name) {
  const text = readFileSync(join(ROOT, 'examples', `${name}.yaml`), 'utf8');
  return parseAllDocuments(text).map((document) => document.toJS());
}

/** Adds Kueue, GKE and pods to a cluster that was started with `FIRST_CRDS`. */
export async function startSandbox(cluster) {
  process.stderr.write(`Running on ${KUEUE_IN_USE}\n`);
  const timings = { ...spedUp(15), formMs: 0 };
  const sandbox = await furnish(cluster, { ...timings, ...settingsFrom(), onStop: cluster.onStop });
  cluster.onStop(showOnTimeout(() => sandbox.troubles().join('\n')));
  return sandbox;
}

/** Queues as in examples/kueue-setup.yaml, for the namespace and the fleet called `name`. */
export async function addQueues({ api }, name, { check: ownCheck, chips } = {}) {
  const [topology, flavor, cpuFlavor, check, queue, localQueue] = example('kueue-setup');
  flavor.metadata.name = queue.metadata.name = localQueue.metadata.namespace = name;
  flavor.spec.nodeLabels[FLEET_LABEL] = localQueue.spec.clusterQueue = name;
  const quota = queue.spec.resourceGroups[0].flavors[1];
  quota.name = name;
  if (chips) quota.resources[0].nominalQuota = chips;
  if (ownCheck) {
    check.metadata.name = queue.spec.admissionChecksStrategy.admissionChecks[0].name = ownCheck;
    check.spec.controllerName = 'example.com/by-hand';
  }
  for (const object of [topology, flavor, cpuFlavor, check, queue, localQueue]) {
    await apply(api, resourceOf(object), object);
  }
}

/** One test's own namespace, fleet and queues. */
export async function addSite(cluster, { history }, name, options = {}) {
  const { cubes = 1, blocks } = options;
  const { api } = cluster;
  await cluster.addNamespace(name);
  const fleet = await cluster.addFleet({ prefix: name, cubes, blocks });
  await addQueues(cluster, name, options);

  const site = {
    ...fleet,
    /** Creates an example job after `change`, and resolves to its id. */
    async submit(file, jobName, change = () => {}) {
      const [job] = example(file);
      Object.assign(job.metadata, { namespace: name, name: jobName });
      change(job);
      await api.create(resourceOf(job), job);
      return { kind: job.kind, namespace: name, name: jobName };
    },
    get: (job) => api.get(resourceOf(job), job),
    /** Resolves to the job's Workload, once that passes `test`. */
    waitFor: (job, what, test) =>
      until(
        `${job.name} ${what}`,
        async () => {
          const workload = history.workloadOf(job);
          return workload && (await test(workload)) && workload;
        },
        { show: () => history.workloadOf(job)?.status },
      ),
    runs: (job) =>
      site.waitFor(job, 'runs', async (workload) => {
        if (!holds(workload, 'Admitted') || holds(workload, 'Evicted')) return false;
        const { spec, status } = await site.get(job);
        return !spec.suspend && (status?.active ?? status?.replicatedJobsStatus?.[0].active);
      }),
  };
  return site;
}

/** Resolves to a `change` for `submit` that puts the job ahead of all others. */
export async function urgency({ api }) {
  await apply(api, CUSTOM.WorkloadPriorityClass, { metadata: { name: 'urgent' }, value: 1000 });
  return (job) => (job.metadata.labels['kueue.x-k8s.io/priority-class'] = 'urgent');
}
