// Evictions that Kueue decided on. Those that a check asked for are told as the check's failure.
import type { ClusterView } from '../../admission/observe/view.js';
import { findCondition } from '../../conditions/conditions.js';
import { keyOf } from '../../kube/types.js';
import { ownerOf } from '../../slice/ownership.js';
import type { Workload } from '../../workload/workload.js';
import { stampOf } from './time.js';
import { type Job, jobName, ownerOfWorkload } from './workload-state.js';

/** It is part of the JSON output of `explain` and `status`. */
export interface EvictionReport {
  /** Kueue's reason, such as `Preempted` or `NodeFailures`, and its message. */
  reason: string;
  message: string;
  /** When it was evicted or, if it has had quota again, when it got that. */
  time: string | null;
  recovered: boolean;
  preemptor: Preemptor | null;
}

/** `workload` and `owner` are null if that Workload is gone, or could not be read. */
export interface Preemptor {
  uid: string;
  clusterQueue: string | null;
  workload: string | null;
  owner: Job | null;
}

type Named = Pick<Preemptor, 'workload' | 'owner'>;
export type NameByUid = (uid: string) => Named;

/** A Slice names its Workload too, which serves a user who may not read other namespaces. */
export function workloadNames({ stores }: ClusterView): NameByUid {
  let names: Map<string | undefined, Named> | undefined;
  return (uid) => {
    if (!names) {
      names = new Map();
      for (const owner of stores.slices.list().map(ownerOf))
        if (owner) names.set(owner.uid, { workload: keyOf(owner), owner: null });
      for (const one of stores.workloads.list())
        names.set(one.metadata.uid, { workload: keyOf(one.metadata), owner: ownerOfWorkload(one) });
    }
    return names.get(uid) ?? { workload: null, owner: null };
  };
}

/** Once the job has quota again, only the condition `Requeued` keeps the reason, and only these. */
const REMEMBERED_REASONS = ['Preempted', 'NodeFailures'];

export function lastEvictionOf({ status }: Workload, nameOf?: NameByUid): EvictionReport | null {
  const evicted = findCondition(status?.conditions, 'Evicted');
  if (!evicted) return null;
  const recovered = evicted.status !== 'True';
  const reason =
    (recovered ? findCondition(status?.conditions, 'Requeued') : evicted)?.reason ?? '';
  const isKueues = recovered
    ? REMEMBERED_REASONS.includes(reason)
    : !/^(AdmissionCheck|Deactivated)/.test(reason);
  if (!isKueues) return null;
  const message = (evicted.message ?? '').replace(/^Previously: /, '');
  // Kueue names the preemptor nowhere but in this message.
  const uid = reason === 'Preempted' ? /\(UID: ([\w-]+)/.exec(message)?.[1] : undefined;
  const clusterQueue = /preemptor path: [^;]*\/([^;/]+)/.exec(message)?.[1] ?? null;
  return {
    reason,
    message,
    time: stampOf(evicted.lastTransitionTime),
    recovered,
    preemptor: uid ? { uid, clusterQueue, workload: null, owner: null, ...nameOf?.(uid) } : null,
  };
}

/** Words that follow "it was". */
export function describeEviction({ reason, message, preemptor }: EvictionReport): string {
  if (preemptor) return `preempted by ${describePreemptor(preemptor)}`;
  const cause = reason === 'NodeFailures' ? 'for a failed or tainted node' : `(${reason})`;
  return `evicted by Kueue ${cause}${message && `: ${message}`}`;
}

function describePreemptor({ uid, clusterQueue, workload, owner }: Preemptor): string {
  if (workload) return owner ? `${jobName(owner)} (Workload ${workload})` : `Workload ${workload}`;
  return `a job${clusterQueue ? ` of ClusterQueue ${clusterQueue}` : ''} whose Workload has the UID ${uid}`;
}
