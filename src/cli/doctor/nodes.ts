import { counted, listSome } from '../../text/wording.js';
import { NODES } from '../../kube/resources.js';
import type { KubeObject } from '../../kube/types.js';
import {
  ACCELERATOR_LABEL,
  BLOCK_LABEL,
  HOSTNAME_LABEL,
  PARTITION_ID_LABEL,
  PARTITION_STATE_LABEL,
  partitionsOfNode,
} from '../../node/labels.js';
import { CUBE } from '../../slice/shape.js';
import { hides } from '../inspect/reader.js';
import type { Finding } from './finding.js';
import { allSliceFlavors, nodesOf } from './flavors.js';
import { named, namesOf, type Setup } from './setup.js';
import { levelsOf } from './topology.js';

const MODE_LABEL = 'cloud.google.com/gke-accelerator-topology-mode';
const NEEDED = [
  HOSTNAME_LABEL,
  ACCELERATOR_LABEL,
  BLOCK_LABEL,
  PARTITION_ID_LABEL[CUBE],
  PARTITION_STATE_LABEL[CUBE],
];

function needsSlices(node: KubeObject): boolean {
  return (
    partitionsOfNode(node).length > 0 || node.metadata.labels?.[MODE_LABEL] === 'PROVISION_ONLY'
  );
}

function without(label: string, nodes: KubeObject[]): string | undefined {
  const names = namesOf(nodes.filter(({ metadata }) => !metadata.labels?.[label]));
  return names.length > 0 ? `${counted(names.length, 'Node')} (${listSome(names)})` : undefined;
}

export function* examineNodes(setup: Setup): Iterable<Finding> {
  if (hides(setup.reader.gaps, NODES)) return;
  const nodes = setup.view.stores.nodes.list().filter(needsSlices);
  if (nodes.length === 0) {
    yield {
      id: 'nodes-missing',
      message: `No Node has the label ${PARTITION_ID_LABEL[CUBE]}, so there is nothing to form Slices from`,
      fix: "Create tpu7x node pools for dynamic slicing, one for each cube, as GKE's guide says",
    };
  }
  for (const label of NEEDED) {
    const lacking = without(label, nodes);
    if (!lacking) continue;
    yield {
      id: 'node-labels',
      message: `The label ${label} is missing from ${lacking}, so no job can use them`,
      fix: 'GKE sets it. If it stays missing, recreate the Node, or check the version of its node pool',
    };
  }
  for (const flavor of allSliceFlavors(setup)) {
    const topology = named(setup.topologies, flavor.spec?.topologyName ?? '');
    const selected = nodesOf(flavor, setup).filter(needsSlices);
    const level = levelsOf(topology).find((one) => !NEEDED.includes(one) && without(one, selected));
    if (!topology || !level) continue;
    yield {
      id: 'node-outside-topology',
      object: `topology/${topology.metadata.name}`,
      message: `The level ${level} of Topology ${topology.metadata.name} is no label of ${without(level, selected)}, so Kueue places nothing there`,
      fix: 'Use a Topology without that level, or upgrade the node pools: the partitions below a cube come with GKE 1.36',
    };
  }
}
