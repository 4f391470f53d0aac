import { isTerminating } from '../../../slice/phase.js';
import { isBound, type Pod } from '../../../workload/pod.js';
import type { Action, Decision, NewSlice, Read, SliceChange } from '../plan.js';
import { stepsOf } from '../progress.js';
import { isLive, type ReplicaPods } from '../replicas/replica-pods.js';
import { type MatchedReplica, recordedHostsOf } from '../replicas/slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import {
  hasMoved,
  isOpen,
  recordOf,
  type ReplicaRecord,
  storesRecord,
} from '../replicas/record.js';
import type { RepairStepPlan } from './step.js';

/** The record goes first, so that a crash at any later write finds the repair and takes it up again. */
export function writesFor(
  record: ReplicaRecord,
  steps: RepairStepPlan[],
  byHosts: Map<string, MatchedReplica>,
  pods: ReplicaPods,
  snapshot: WorkloadSnapshot,
): Pick<Decision, 'before' | 'after' | 'changes' | 'confirm' | 'createFailure'> {
  const { workload } = snapshot;
  const stored = recordOf(workload);
  // A step is only shown and never decides anything, so a new one need not hold up a create.
  const storedSteps = new Map(stored.repairs.map(({ hosts, step }) => [hosts, step]));
  const repairs = record.repairs.map((one) => ({
    ...one,
    step: storedSteps.get(one.hosts) ?? one.step,
  }));
  const isNews = !storesRecord(workload, { ...record, repairs });
  const before: Action[] = isNews ? [{ kind: 'record', record, takes: announcedBy(steps) }] : [];
  before.push(...steps.flatMap(({ move }) => move ?? []));

  const left = podsLeftBehind(record, steps, byHosts, pods);
  const doomed = [...steps.flatMap(({ restart }) => restart?.pods ?? []), ...left];
  const after: Action[] = doomed.length > 0 ? [{ kind: 'delete-pods', pods: doomed }] : [];
  if (steps.some(({ restart }) => restart) || (!isNews && !storesRecord(workload, record)))
    after.push({ kind: 'record', record: withRestarts(record, steps) });

  const abandoned = abandonedSlices(record, byHosts, snapshot);
  const confirm = [...steps.flatMap((step) => step.confirm ?? []), ...readsForNews(stored, record)];
  if (left.length > 0 || abandoned.length > 0) confirm.push({ kind: 'workload' });
  const { changes, createFailure } = stepsOf(steps.flatMap(({ progress }) => progress ?? []));
  changes.push(...steps.flatMap((step) => step.changes ?? []), ...abandoned);
  return { before, after, confirm, changes, createFailure };
}

function announcedBy(steps: RepairStepPlan[]): NewSlice[] {
  return steps
    .flatMap(({ announces }) => announces ?? [])
    .map(({ name, spec }) => ({ metadata: { name, labels: {}, annotations: {} }, spec }));
}

function withRestarts(record: ReplicaRecord, steps: RepairStepPlan[]): ReplicaRecord {
  const restarts = new Map(steps.map(({ repair, restart }) => [repair, restart]));
  const repairs = record.repairs.map((one) => ({
    ...one,
    awaitedPods: restarts.get(one)?.awaitedPods ?? one.awaitedPods,
  }));
  return { ...record, repairs };
}

/**
 * The pods on hosts that a moved replica has left. They go when the replica's pods are restarted.
 * Kueue may still send a new pod there from its cache, and that one goes whenever it shows up.
 */
function podsLeftBehind(
  record: ReplicaRecord,
  steps: RepairStepPlan[],
  byHosts: Map<string, MatchedReplica>,
  pods: ReplicaPods,
): Pod[] {
  const moved = steps.filter(({ repair }) => hasMoved(repair));
  const awaitsSlice = moved.some(
    ({ repair, restart }) => !restart && repair.awaitedPods === undefined,
  );
  if (!record.repairs.some(hasMoved) || (awaitsSlice && !moved.some(({ restart }) => restart)))
    return [];
  const podSets = new Set(
    record.repairs
      .filter(hasMoved)
      .flatMap(({ hosts }) => byHosts.get(hosts)?.demand.members ?? [])
      .map(({ podSet }) => podSet.name),
  );
  return pods
    .offAssignment()
    .filter(
      (pod) => isLive(pod) && podSets.has(pod.podSet ?? '') && (moved.length > 0 || !isBound(pod)),
    );
}

/** A Slice on hosts that a replica has left would otherwise wait for the very pods that hang on it. */
function abandonedSlices(
  { repairs }: ReplicaRecord,
  byHosts: Map<string, MatchedReplica>,
  { own }: WorkloadSnapshot,
): SliceChange[] {
  const former = new Set<string | undefined>(
    repairs.flatMap(({ formerHosts }) => formerHosts).filter((hosts) => !byHosts.has(hosts)),
  );
  return own
    .filter((slice) => !isTerminating(slice) && former.has(recordedHostsOf(slice)))
    .map((slice) => ({ kind: 'delete', slice, cause: 'failed' }));
}

/** What is new in the record may rest on a Slice that only the cache lacks, or on pods that are gone. */
function readsForNews(stored: ReplicaRecord, record: ReplicaRecord): Read[] {
  const underWay = new Set(
    stored.repairs.filter(isOpen).flatMap(({ hosts, move }) => [hosts, move?.hosts]),
  );
  const begun = record.repairs.filter((one) => isOpen(one) && !underWay.has(one.hosts));
  const reads: Read[] = [];
  if (begun.some(({ failedUid }) => failedUid === undefined)) reads.push({ kind: 'owned-slices' });
  // Succeeded pods may be those of an earlier job of this name, which one read settles for good.
  const isFirstToFinish = record.finished.length > 0 && stored.finished.length === 0;
  if (isFirstToFinish || begun.some(({ isRestart }) => isRestart)) reads.push({ kind: 'own-pods' });
  return reads;
}
