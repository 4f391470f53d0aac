import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { startCluster } from '../../support/cluster.js';
import { QUICK_TIMINGS, unsetVariables } from './settings.js';
import { Site } from './site.js';
import { installSlicegate } from './slicegate.js';
import { surround } from './surroundings.js';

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
  const cluster = (stack.cluster = await startCluster({ crds: [] }));
  Object.assign(stack, await surround(cluster, kueue, stack.timings));
  stack.versions = [];
  stack.caches.workloads.onChange((_, after) => after && stack.versions.push(after));
  stack.caches.pods.onChange((before, after) =>
    stack.sites.get((after ?? before).metadata.namespace)?.judgePodChange(before, after),
  );
  // deploy/ gives a dead host as long as Kubernetes gives a pod.
  const deadHostGrace = `--dead-host-grace=${stack.timings.podGraceMs}ms`;
  stack.slicegate = await installSlicegate(cluster, [...QUICK_FLAGS, deadHostGrace, ...flags]);
}

/** Every case ends by deleting its jobs, and fails if anything of them stays. */
async function runCase(stack, body, options) {
  const { cluster, gke, kubelet, kueue, nodes, slicegate } = stack;
  const site = await Site.create(stack, `site${++stack.siteCount}`, options);
  const { outages } = site;
  stack.sites.set(site.name, site);
  try {
    await body({ site, cluster, gke, kubelet, kueue, nodes, outages, slicegate }).finally(() =>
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
