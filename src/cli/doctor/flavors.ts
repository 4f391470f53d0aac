import type { KubeObject } from '../../kube/types.js';
import { ACCELERATOR_LABEL, partitionsOfNode, TOPOLOGY_LABEL } from '../../node/labels.js';
import { ACCELERATOR } from '../../slice/shape.js';
import { TPU_RESOURCE } from '../../node/resources.js';
import { type Flavor, flavorQuotasOf, nominalChipsOf } from '../../workload/queues.js';
import type { ClusterQueue } from '../inspect/queues.js';
import { named, type Setup } from './setup.js';

export function nodesOf({ spec }: Flavor, { view }: Setup): KubeObject[] {
  const wanted = Object.entries(spec?.nodeLabels ?? {});
  return view.stores.nodes
    .list()
    .filter(({ metadata }) => wanted.every(([key, value]) => metadata.labels?.[key] === value));
}

/** The flavors through which a queue hands out TPUs that need Slices. */
export function sliceFlavorsOf(queue: ClusterQueue, setup: Setup): Flavor[] {
  return flavorQuotasOf(queue.spec).flatMap(({ name, resources }) => {
    const flavor = named(setup.flavors, name);
    const tpus = resources?.find((resource) => resource.name === TPU_RESOURCE);
    if (!flavor || !tpus) return [];
    const labels = flavor.spec?.nodeLabels ?? {};
    if (labels[TOPOLOGY_LABEL]) return [];
    const namesAccelerator = labels[ACCELERATOR_LABEL] === ACCELERATOR;
    // A flavor for CPUs selects every node, and lists TPUs with a quota of 0.
    if (!namesAccelerator && !(nominalChipsOf(queue.spec, name) > 0)) return [];
    const nodes = nodesOf(flavor, setup);
    const needsSlices =
      nodes.length > 0 ? nodes.some((node) => partitionsOfNode(node).length > 0) : namesAccelerator;
    return needsSlices ? [flavor] : [];
  });
}

export function allSliceFlavors(setup: Setup): Flavor[] {
  return [...new Set(setup.queues?.flatMap((queue) => sliceFlavorsOf(queue, setup)))];
}
