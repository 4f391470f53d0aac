import {
  PARTITION_ID_LABEL,
  partitionIdOf,
  partitionsOfNode,
  partitionStateOf,
} from '../../node/labels.js';
import { ACCELERATOR } from '../../slice/shape.js';
import { partitionsOfSlice, sliceName, type SliceSpec } from '../../slice/slice.js';
import { type Demand, describeDemand } from '../../workload/demands.js';
import type { Workload } from '../../workload/workload.js';
import { hostnamesOf, type Replica, replicasOf } from './replicas/replica.js';
import type { ClusterIndex } from './snapshot.js';

export interface WantedSlice extends Replica {
  name: string;
  spec: SliceSpec;
}

/** Something wrong with an assignment, and the hosts whose Nodes show it. */
export interface NodeFinding {
  message: string;
  hostnames: string[];
}

export interface WantedSlices {
  /** It is complete only when the three lists below are empty. */
  wanted: WantedSlice[];
  /** Nodes that are gone or in an unusable partition. */
  broken: NodeFinding[];
  /** Nodes without a partition, or replicas that are no whole partitions. */
  notWhole: NodeFinding[];
  /** Pod sets with no usable assignment. */
  unplaced: string[];
}

/** The Slices that Kueue's assignment calls for. */
export function wantedSlices(
  workload: Workload,
  demands: Demand[],
  cluster: ClusterIndex,
): WantedSlices {
  const all: WantedSlices = { wanted: [], broken: [], notWhole: [], unplaced: [] };
  for (const demand of demands) {
    const { replicas = [], problem } = replicasOf(workload, demand);
    if (problem) all.unplaced.push(problem);
    for (const replica of replicas) {
      const { wanted, broken, notWhole } = wantedBy(replica, cluster);
      if (wanted) all.wanted.push(wanted);
      all.broken.push(...broken);
      all.notWhole.push(...notWhole);
    }
  }
  const shared = sharedHardware(all.wanted, cluster);
  if (shared) all.notWhole.push(shared);
  return all;
}

/** The Slice under one replica's hosts. There is none unless they make up whole partitions. */
export function wantedBy(
  replica: Replica,
  cluster: ClusterIndex,
): { wanted?: WantedSlice } & Pick<WantedSlices, 'broken' | 'notWhole'> {
  const { demand, placement, hosts } = replica;
  const { shape } = demand;
  const [broken, notWhole]: [NodeFinding[], NodeFinding[]] = [[], []];
  const chipsByPartition = new Map<string, number>();
  let everyHostKnown = true;
  for (const { hostname, chips } of placement) {
    const node = cluster.nodeByHostname(hostname);
    const id = node && partitionIdOf(node, shape.partitionShape);
    const state = node && partitionStateOf(node, shape.partitionShape);
    const hostnames = [hostname];
    if (!node) {
      broken.push({ message: `Node ${hostname} is gone`, hostnames });
    } else if (state === 'UNHEALTHY' || state === 'INCOMPLETE') {
      broken.push({
        message: `Node ${hostname} is in an ${state} ${shape.partitionShape} partition`,
        hostnames,
      });
    } else if (!id) {
      const fix = `keep such nodes out of the ResourceFlavor, or use a GKE version that has ${shape.partitionShape} partitions`;
      notWhole.push({
        message: `Node ${hostname} lacks the label ${PARTITION_ID_LABEL[shape.partitionShape]}; ${fix}`,
        hostnames,
      });
    }
    if (id) chipsByPartition.set(id, (chipsByPartition.get(id) ?? 0) + chips);
    else everyHostKnown = false;
  }
  if (!everyHostKnown) return { broken, notWhole };

  const partitionChips = shape.chips / shape.partitions;
  const partial = [...chipsByPartition].find(([, chips]) => chips !== partitionChips);
  if (partial) {
    const found = `one ${shape.name} Slice would use ${partial[1]} of the ${partitionChips} chips of partition ${partial[0]}`;
    return {
      broken,
      notWhole: [{ message: notWholeMessage(demand, found), hostnames: hostnamesOf(placement) }],
    };
  }
  const spec = {
    type: ACCELERATOR,
    topology: shape.name,
    partitionIds: [...chipsByPartition.keys()],
  };
  return { wanted: { demand, placement, hosts, name: sliceName(spec), spec }, broken, notWhole };
}

/** Two wanted Slices that would cover one node. */
function sharedHardware(wanted: WantedSlice[], cluster: ClusterIndex): NodeFinding | undefined {
  if (wanted.length < 2) return undefined;
  const takers = new Map<string, WantedSlice>();
  for (const slice of wanted)
    for (const partition of partitionsOfSlice(slice.spec)) takers.set(partition, slice);
  for (const slice of wanted) {
    for (const { hostname } of slice.placement) {
      const rival = partitionsOfNode(cluster.nodeByHostname(hostname)!)
        .map((partition) => takers.get(partition))
        .find((taker) => taker && taker !== slice);
      if (rival) {
        return {
          message: notWholeMessage(slice.demand, `two Slices would cover node ${hostname}`),
          hostnames: hostnamesOf([...slice.placement, ...rival.placement]),
        };
      }
    }
  }
  return undefined;
}

function notWholeMessage(demand: Demand, found: string): string {
  const level = PARTITION_ID_LABEL[demand.shape.partitionShape];
  return `${describeDemand(demand)}: the placement does not cut into whole partitions (${found}); make ${level} a level of the Topology, and submit the job through slicegate's webhook`;
}
