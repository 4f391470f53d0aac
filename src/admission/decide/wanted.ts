import {
  PARTITION_ID_LABEL,
  partitionIdOf,
  partitionsOfNode,
  partitionStateOf,
} from '../../node/labels.js';
import { ACCELERATOR } from '../../slice/shape.js';
import { hashOfSet, partitionsOfSlice, sliceName, type SliceSpec } from '../../slice/slice.js';
import { type Demand, describeDemand, type Run, runsOf } from '../../workload/demands.js';
import type { Workload } from '../../workload/workload.js';
import type { ClusterIndex } from './snapshot.js';

export interface WantedSlice {
  name: string;
  spec: SliceSpec;
  demand: Demand;
  run: Run;
}

/** Something wrong with a placement, and the hosts whose labels show it. */
export interface NodeFinding {
  message: string;
  hostnames: string[];
}

export interface WantedSlices {
  /** Complete only when the three lists below are empty. */
  wanted: WantedSlice[];
  /** Nodes that are gone or unhealthy. */
  broken: NodeFinding[];
  /** Nodes without a partition, or runs that are no whole partitions. */
  miscut: NodeFinding[];
  /** Pod sets with no usable assignment. */
  unplaced: string[];
}

export function hostnamesOf(run: Run): string[] {
  return [...new Set(run.map(({ hostname }) => hostname))];
}

export function hostsHash(run: Run): string {
  return hashOfSet(hostnamesOf(run));
}

/** The Slices that Kueue's assignment calls for. */
export function wantedSlices(
  workload: Workload,
  demands: Demand[],
  cluster: ClusterIndex,
): WantedSlices {
  const placement: WantedSlices = { wanted: [], broken: [], miscut: [], unplaced: [] };
  for (const demand of demands) {
    const { runs, problem } = runsOf(workload, demand);
    if (!runs) placement.unplaced.push(problem);
    for (const run of runs ?? []) addRun(placement, demand, run, cluster);
  }
  const shared = sharedHardware(placement.wanted, cluster);
  if (shared) placement.miscut.push(shared);
  return placement;
}

function addRun(placement: WantedSlices, demand: Demand, run: Run, cluster: ClusterIndex): void {
  const { shape } = demand;
  const chipsByPartition = new Map<string, number>();
  let everyHostKnown = true;
  for (const { hostname, chips } of run) {
    const node = cluster.nodeByHostname(hostname);
    const id = node && partitionIdOf(node, shape.partitionShape);
    const hostnames = [hostname];
    if (!node) {
      placement.broken.push({ message: `Node ${hostname} is gone`, hostnames });
    } else if (partitionStateOf(node, shape.partitionShape) === 'UNHEALTHY') {
      placement.broken.push({
        message: `Node ${hostname} is in an UNHEALTHY ${shape.partitionShape} partition`,
        hostnames,
      });
    } else if (!id) {
      const fix = `keep such nodes out of the ResourceFlavor, or use a GKE version that has ${shape.partitionShape} partitions`;
      placement.miscut.push({
        message: `Node ${hostname} lacks the label ${PARTITION_ID_LABEL[shape.partitionShape]}; ${fix}`,
        hostnames,
      });
    }
    if (id) chipsByPartition.set(id, (chipsByPartition.get(id) ?? 0) + chips);
    else everyHostKnown = false;
  }
  if (!everyHostKnown) return;

  const partitionChips = shape.chips / shape.partitions;
  const partial = [...chipsByPartition].find(([, chips]) => chips !== partitionChips);
  if (partial) {
    const found = `one ${shape.name} Slice would use ${partial[1]} of the ${partitionChips} chips of partition ${partial[0]}`;
    placement.miscut.push({ message: miscutMessage(demand, found), hostnames: hostnamesOf(run) });
  } else {
    const spec = {
      type: ACCELERATOR,
      topology: shape.name,
      partitionIds: [...chipsByPartition.keys()],
    };
    placement.wanted.push({ name: sliceName(spec), spec, demand, run });
  }
}

/** Two wanted Slices that would cover one node. */
function sharedHardware(wanted: WantedSlice[], cluster: ClusterIndex): NodeFinding | undefined {
  if (wanted.length < 2) return undefined;
  const takers = new Map(
    wanted.flatMap((slice) =>
      partitionsOfSlice(slice.spec).map((partition) => [partition, slice] as const),
    ),
  );
  for (const slice of wanted) {
    for (const { hostname } of slice.run) {
      const rival = partitionsOfNode(cluster.nodeByHostname(hostname)!)
        .map((partition) => takers.get(partition))
        .find((taker) => taker && taker !== slice);
      if (rival) {
        return {
          message: miscutMessage(slice.demand, `two Slices would cover node ${hostname}`),
          hostnames: hostnamesOf([...slice.run, ...rival.run]),
        };
      }
    }
  }
  return undefined;
}

function miscutMessage(demand: Demand, found: string): string {
  const level = PARTITION_ID_LABEL[demand.shape.partitionShape];
  return `${describeDemand(demand)}: the placement does not cut into whole partitions (${found}); make ${level} a level of the Topology, and submit the job through slicegate's webhook`;
}
