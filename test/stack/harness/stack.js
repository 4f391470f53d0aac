import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Cache } from '../../../src/kube/cache.js';
import { NODES } from '../../../src/kube/resources.js';
import { CUSTOM, PODS } from '../../../src/sandbox/kinds.js';
import { Kubelet } from '../../../src/sandbox/kubelet.js';
import { Nodes } from '../../../src/sandbox/nodes.js';
import { urgency } from '../../e2e/site.js';
import { startCluster } from '../../support/cluster.js';
import { startManagers } from './managers.js';
import { QUICK_TIMINGS, stackPaths, unsetVariables } from './settings.js';
import { Site } from './site.js';
import { installSlicegate } from './slicegate.js';

const QUICK_FLAGS = ['--retry-delay-on-slice-failure=1s'];

/**
 * Gives a file the whole stack, with Kueue's feature gates, slicegate's flags and the played
 * actors' timings as passed. It returns a function that declares a case; docs/development/whole-stack.md has an
 * example.
 *
 * Cases run side by side, each on a site of its own. One that stops or restarts slicegate, or does
 * anything else that the others would feel, is declared with `.alone`.
 */
export function useStack({
  kueueGates,
  waitForPodsReady,
  flags = [],
  timings = QUICK_TIMINGS,
} = {}) {
  const unset = unsetVariables();
  if (unset.length > 0) {
    process.stderr.write(
      `Skipped: set ${unset.join(', ')}. See docs/development/whole-stack.md.\n`,
    );
    const skip = (name) => test.skip(name, () => {});
    return Object.assign(skip, { alone: skip });
  }

  const patienceMs = Math.max(90_000, 6 * timings.nodeUnknownMs);
  const ceilingMs = 4 * patienceMs;
  const stack = { sites: new Map(), siteCount: 0, timings, patienceMs };
  beforeAll(() => start(stack, { featureGates: kueueGates, waitForPodsReady }, flags), ceilingMs);
  afterAll(() => stack.cluster?.stop());
  const declare = (name, body, options) =>
    test.concurrent(name, () => runCase(stack, body, options), ceilingMs);
  declare.alone = (name, body, options) =>
    test(name, () => runCase(stack, body, options).finally(() => restore(stack)), ceilingMs);
  return declare;
}

async function start(stack, kueue, flags) {
  const paths = stackPaths();
  const cluster = (stack.cluster = await startCluster({ crds: [] }));
  const { api } = cluster;
  await startManagers(cluster, paths, kueue);
  await api.create(NODES, cpuNode());
  await urgency(cluster);

  stack.caches = {
    pods: new Cache(api, PODS),
    nodes: new Cache(api, NODES),
    slices: new Cache(api, CUSTOM.Slice),
    workloads: new Cache(api, CUSTOM.Workload),
  };
  stack.versions = [];
  stack.caches.workloads.onChange((_, after) => after && stack.versions.push(after));
  stack.caches.pods.onChange((before, after) =>
    stack.sites.get((after ?? before).metadata.namespace)?.judgePodChange(before, after),
  );
  for (const cache of Object.values(stack.caches)) {
    await cache.start();
    cluster.onStop(() => cache.stop());
  }
  stack.nodes = new Nodes(api);
  stack.kubelet = cluster.adopt(new Kubelet(api, stack.caches.pods, stack.timings));
  stack.gke = await cluster.startGke({ formMs: stack.timings.formMs });
  // deploy/ gives a dead host as long as Kubernetes gives a pod.
  const deadHostGrace = `--dead-host-grace=${stack.timings.podGraceMs}ms`;
  stack.slicegate = await installSlicegate(cluster, [...QUICK_FLAGS, deadHostGrace, ...flags]);
}

/** For Ray heads and other pods without TPUs. */
function cpuNode() {
  const capacity = { cpu: '1000', memory: '4Ti', pods: '1000' };
  return {
    metadata: { name: 'cpu', labels: { 'kubernetes.io/hostname': 'cpu' } },
    status: {
      capacity,
      conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: new Date().toISOString() }],
    },
  };
}

/** Every case ends by deleting its jobs, and fails if anything of them stays. */
async function runCase(stack, body, options) {
  const { cluster, gke, kubelet, nodes, slicegate } = stack;
  const site = await Site.create(stack, `site${++stack.siteCount}`, options);
  const { outages } = site;
  stack.sites.set(site.name, site);
  try {
    await body({ site, cluster, gke, kubelet, nodes, outages, slicegate }).finally(() =>
      site.vacate(),
    );
    await site.isClean();
    expect(gke.collisions.filter(({ slice }) => slice.startsWith(`${site.name}-`))).toEqual([]);
  } finally {
    await site.dismantle();
  }
}

async function restore({ slicegate }) {
  if (!slicegate.process.running || slicegate.extraFlags.length > 0) await slicegate.restart();
}
