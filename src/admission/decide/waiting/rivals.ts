import { isOwnedBy } from '../../../slice/ownership.js';
import { isTerminating } from '../../../slice/phase.js';
import type { SliceSpec } from '../../../slice/slice.js';
import { workloadKey } from '../../../workload/key.js';
import { isAdmitted } from '../../../workload/lifecycle.js';
import { workloadNameOf } from '../../../workload/pod.js';
import type { Workload } from '../../../workload/workload.js';
import { partitionsTouching, podsUsing } from '../occupancy.js';
import type { Read } from '../plan.js';
import type { Progress } from '../progress.js';
import type { WorkloadSnapshot } from '../snapshot.js';

/**
 * A running Workload that holds some of a waiting one's nodes. Kueue allows that when it does not
 * know of a move yet, or when a replica restarts on nodes that it had freed. The waiting one yields.
 */
export function findRival(
  { workload, cluster }: WorkloadSnapshot,
  progress: Progress[],
): { message: string; evidence: Read[] } | undefined {
  const isOther = ({ metadata }: Workload): boolean => metadata.uid !== workload.metadata.uid;
  const moverOn = (spec: SliceSpec): Workload | undefined =>
    [...partitionsTouching(cluster, spec)]
      .flatMap((partition) => cluster.workloadsRepairingOn(partition))
      .find(isOther);
  for (const { wanted, holders } of progress) {
    const mover = cluster.hasRepairedPartitions() && moverOn(wanted.spec);
    if (mover) return rivalry(mover, 'took some of the assigned nodes to repair a Slice', []);
    if (holders.length === 0) continue;

    const placed = new Set(
      wanted.placement.flatMap(({ hostname }) => cluster.workloadsOn(hostname)),
    );
    for (const rival of [...placed].filter((other) => isOther(other) && isAdmitted(other))) {
      const pod = holders
        .filter((slice) => isOwnedBy(slice, rival.metadata))
        .flatMap((slice) => podsUsing(cluster, slice))
        .find((one) => !isTerminating(one) && workloadNameOf(one) === rival.metadata.name);
      if (pod)
        return rivalry(rival, 'is running on some of the assigned nodes', [
          { kind: 'pods-on', nodeNames: [pod.spec!.nodeName!] },
        ]);
    }
  }
  return undefined;
}

function rivalry(
  { metadata }: Workload,
  what: string,
  reads: Read[],
): { message: string; evidence: Read[] } {
  const key = workloadKey(metadata);
  return {
    message: `Workload ${key} ${what}`,
    evidence: [{ kind: 'other-workloads', keys: [key] }, ...reads],
  };
}
