import type { Read } from '../plan.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { findFinished } from './finished.js';
import { isOpen, recordOf, type Repair } from './record.js';
import { ReplicaPods } from './replica-pods.js';
import { matchSlices, type SliceMatches } from './slice-matches.js';

/** What is known of a running Workload's replicas. Repair and the other rules all start from it. */
export interface Account extends SliceMatches {
  pods: ReplicaPods;
  /** The digests of the hosts of the replicas that are done, and so need no Slice. */
  finished: Set<string>;
  /** Each unfinished replica's last repair, by the digest of the hosts that it has now. */
  repairs: Map<string, Repair>;
  /** Repairs whose hosts someone has taken out of the assignment, with `isUndone` if ours was a move. */
  overtaken: { repair: Repair; isUndone: boolean }[];
  /** What must be read, and when to look again, to tell which replicas have finished. */
  confirm: Read[];
  wakeAt?: number;
}

export function accountOf(snapshot: WorkloadSnapshot): Account {
  const matches = matchSlices(snapshot);
  const pods = new ReplicaPods(snapshot, matches.replicas);
  const { finished, ...pending } = findFinished(snapshot, matches.replicas, pods);
  const assigned = new Set(matches.replicas.map(({ hosts }) => hosts));
  const stored = recordOf(snapshot.workload).repairs.map((one) => afterRewrite(one, assigned));
  const current = stored.filter(({ hosts }) => assigned.has(hosts) && !finished.has(hosts));
  // Kueue may replace a node of a replica that was repaired long ago, but may not undo a move.
  const overtaken = stored
    .filter(({ hosts }) => !assigned.has(hosts))
    .map((repair) => ({ repair, isUndone: repair.formerHosts.some((old) => assigned.has(old)) }))
    .filter(({ repair, isUndone }) => isUndone || isOpen(repair));
  const repairs = new Map(current.map((repair) => [repair.hosts, repair]));
  return { ...matches, ...pending, pods, finished, repairs, overtaken };
}

/** A move is over once the assignment shows its hosts. */
function afterRewrite(repair: Repair, assigned: Set<string>): Repair {
  const { hosts, move, formerHosts } = repair;
  if (!move || assigned.has(hosts) || !assigned.has(move.hosts)) return repair;
  return {
    ...repair,
    hosts: move.hosts,
    move: undefined,
    movedAt: move.at,
    formerHosts: [...new Set([...formerHosts, hosts])].slice(-8),
  };
}
