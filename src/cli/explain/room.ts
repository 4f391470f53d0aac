import { type ClusterView, ownerKeyOf } from '../../admission/observe/view.js';
import { unfitnessOf } from '../../node/fitness.js';
import { BLOCK_LABEL, partitionIdOf, partitionsOfNode } from '../../node/labels.js';
import type { TrimmedNode } from '../../node/trim.js';
import type { Demand } from '../../workload/demands.js';
import type { Workload } from '../../workload/workload.js';
import { missingHosts } from '../../node/trouble.js';
import { groupBy, sorted } from '../inspect/collections.js';
import { useOf } from '../inspect/slice-use.js';
import { slicesNeeded } from '../inspect/workload-state.js';
import type { Obstacle, Shortage } from './explanation.js';

/**
 * What keeps a queued Workload's pod sets off the fleet, for each that does not fit now. It is told
 * for the block that comes closest. Kueue alone knows about quota and the order of the queue.
 */
export function shortagesOf(workload: Workload, demands: Demand[], view: ClusterView): Shortage[] {
  return demands.flatMap((demand) => shortageOf(workload, demand, view) ?? []);
}

function shortageOf(workload: Workload, demand: Demand, view: ClusterView): Shortage | undefined {
  const { shape, members } = demand;
  const partitions = groupBy(view.stores.nodes.list(), (node) =>
    [partitionIdOf(node, shape.partitionShape) ?? []].flat(),
  );
  const blocks = sorted(
    groupBy(sorted(partitions), ([, [node]]) => [node!.metadata.labels?.[BLOCK_LABEL] ?? '']),
  ).map(([id, inBlock]) => {
    const blocked = inBlock.flatMap(([partition, nodes]) => {
      const obstacle = obstacleOn(nodes, demand, view);
      return obstacle ? [{ ...obstacle, partition }] : [];
    });
    return { id, total: inBlock.length, available: inBlock.length - blocked.length, blocked };
  });

  const slices = slicesNeeded(workload, demand);
  const needed = slices * shape.partitions;
  const inOneBlock = slices === 1 || members[0]!.podSet.topologyRequest?.required === BLOCK_LABEL;
  const room = blocks.map(({ available }) => Math.floor(available / shape.partitions));
  const fitting = inOneBlock ? Math.max(0, ...room) : room.reduce((sum, each) => sum + each, 0);
  if (fitting >= slices) return undefined;

  const isLargeEnough = ({ total }: { total: number }): number => Number(total >= needed);
  const byCloseness = blocks.toSorted(
    (a, b) => isLargeEnough(b) - isLargeEnough(a) || b.available - a.available,
  );
  const shown = inOneBlock ? byCloseness.slice(0, 1) : blocks;
  const alike = groupBy(
    shown.flatMap(({ blocked }) => blocked),
    ({ cause, workload }) => [`${cause} ${workload}`],
  );
  return {
    podSets: members.map(({ podSet }) => podSet.name),
    partitionShape: shape.partitionShape,
    block: (inOneBlock && shown[0]?.id) || null,
    needed,
    available: shown.reduce((sum, { available }) => sum + available, 0),
    total: shown.reduce((sum, { total }) => sum + total, 0),
    obstacles: [...alike.values()]
      .map((all): Obstacle => {
        const { cause, workload, detail } = all[0]!;
        return { cause, workload, detail, partitions: all.map(({ partition }) => partition) };
      })
      .sort((a, b) => b.partitions.length - a.partitions.length),
  };
}

/** Kueue does not see Slices. So one that is idle, hand-made or being released is not in its way. */
function obstacleOn(
  nodes: TrimmedNode[],
  { members, shape }: Demand,
  view: ClusterView,
): Omit<Obstacle, 'partitions'> | undefined {
  const workload = nodes
    .flatMap(partitionsOfNode)
    .flatMap((partition) => view.slicesOn(partition))
    .filter((slice) => useOf(slice) !== 'releasing')
    .map(ownerKeyOf)
    .find(Boolean);
  if (workload) return { cause: 'held', workload, detail: `held by Workload ${workload}` };

  const pod = { ...members.at(-1)!.podSet.template?.spec, hasUnknownTolerations: true };
  for (const node of nodes) {
    const unfit = unfitnessOf(node, pod);
    const detail = unfit && `Node ${node.metadata.name} ${unfit.detail}`;
    if (detail) return { cause: unfit.cause, workload: null, detail };
  }
  const missing = missingHosts(nodes, shape.chips / shape.partitions);
  return missing > 0
    ? { cause: 'nodes-missing', workload: null, detail: 'nodes are missing' }
    : undefined;
}
