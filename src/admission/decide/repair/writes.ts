import type { Policy } from '../../../config/policy.js';
import { isReady, isTerminating, phaseOf } from '../../../slice/phase.js';
import { isBound, type Pod } from '../../../workload/pod.js';
import { type Action, type Decision, earliest, type Read, type SliceChange } from '../plan.js';
import { stepsOf } from '../progress.js';
import type { Account } from '../replicas/account.js';
import {
  hasMoved,
  isOpen,
  recordOf,
  type Repair,
  type ReplicaRecord,
  storesRecord,
} from '../replicas/record.js';
import { isLive } from '../replicas/replica-pods.js';
import { recordedHostsOf } from '../replicas/slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { evictionDeadline, patienceEndOf } from './limits.js';
import { MOST_REPAIRS, type PlannedRepair, type PodSetRepairs } from './repairs.js';

/**
 * The writes that take these repairs on, and keep the record of replicas. The record goes first, so
 * that a crash at any later write finds the repair and takes it up again.
 */
export function writesFor(
  repairs: PodSetRepairs[],
  account: Account,
  snapshot: WorkloadSnapshot,
  policy: Policy,
): Omit<Decision, 'reason'> {
  const { workload, now } = snapshot;
  const steps = repairs.flatMap((one) => one.steps);
  const record = recordWith(account, steps, ({ repair }) => repair);
  const stored = recordOf(workload);
  // A step is only shown and never decides anything, so a new one need not hold up a create.
  const storedSteps = new Map(stored.repairs.map(({ hosts, step }) => [hosts, step]));
  const butForSteps = record.repairs.map((one) => ({
    ...one,
    step: storedSteps.get(one.hosts) ?? one.step,
  }));
  const mustStoreFirst = !storesRecord(workload, { ...record, repairs: butForSteps });
  const takes = steps.flatMap(({ announces }) => announces ?? []);
  const before: Action[] = mustStoreFirst ? [{ kind: 'record', record, takes }] : [];
  before.push(...steps.flatMap(({ move }) => move ?? []));

  const replaced = repairs.filter(({ order }) => now >= (order.replaceMisplacedAt ?? Infinity));
  const misplaced = [
    ...replaced.flatMap(({ order }) => order.misplaced),
    ...podsLeftBehind(record, steps, account),
  ];
  const doomed = [...steps.flatMap(({ stop }) => stop?.pods ?? []), ...misplaced];
  const after: Action[] = doomed.length > 0 ? [{ kind: 'delete-pods', pods: doomed }] : [];
  const retried = new Set(replaced.flatMap((one) => one.steps));
  const afterwards = recordWith(account, steps, (step) => ({
    ...step.repair,
    awaitedPods: step.stop?.awaitedPods ?? step.repair.awaitedPods,
    misplacements: retried.has(step)
      ? (step.repair.misplacements ?? 0) + 1
      : step.repair.misplacements,
  }));
  const hasDeletions = retried.size > 0 || steps.some(({ stop }) => stop);
  if (hasDeletions || (!mustStoreFirst && !storesRecord(workload, record)))
    after.push({ kind: 'record', record: afterwards });

  const abandoned = abandonedSlices(record, account, snapshot);
  const confirm = [...steps.flatMap(readsFor), ...readsForNewEntries(stored, record)];
  if (misplaced.length > 0 || abandoned.length > 0) confirm.push({ kind: 'workload' });
  const { changes, createFailure } = stepsOf(steps.flatMap(({ progress }) => progress ?? []));
  changes.push(...steps.flatMap((step) => step.changes ?? []), ...abandoned);
  const deadline = earliest(repairs.map((one) => evictionDeadline(one, policy)));
  const times = [
    deadline,
    ...repairs.flatMap(({ order }) => [order.replaceMisplacedAt, ...order.waitsEndAt]),
    ...steps.flatMap((step) => [step.wakeAt, patienceEndOf(step)]),
  ];
  return {
    before,
    after,
    confirm,
    changes,
    createFailure,
    failedToForm: steps.flatMap(({ state }) => state.failedToForm ?? []),
    failedUnderJob: steps.flatMap(({ state }) => state.failedUnderJob ?? []),
    deadline,
    wakeAt: earliest(times.filter((time) => time !== undefined && time > now)),
  };
}

/** Leaving a Slice that GKE has not failed stops pods, so its cause is read live until that is done. */
function readsFor({ confirm = [], state, stop, move, announces }: PlannedRepair): Read[] {
  const isLeaving =
    state.name === 'Dismantling' || (state.name === 'Vacating' && (stop ?? move ?? announces));
  if (!isLeaving) return confirm;
  const reads = [...confirm, ...(state.grievance?.evidence ?? [])];
  if (phaseOf(state.slice) === 'failed') return reads;
  // The caches may not show that the Slice works again, or that its pods are stopping with their job.
  return [...reads, { kind: 'slices', names: [state.slice.metadata.name] }, { kind: 'workload' }];
}

/** It keeps each replica's last repair, and drops the oldest of those that have ended. */
function recordWith(
  { finished, repairs }: Account,
  steps: PlannedRepair[],
  repairOf: (step: PlannedRepair) => Repair,
): ReplicaRecord {
  const current = steps.map((step) => [step.repair.hosts, repairOf(step)] as const);
  const all = [...new Map([...repairs, ...current]).values()];
  const age = ({ endedAt = Number.MAX_SAFE_INTEGER }: Repair): number => -endedAt;
  return {
    finished: [...finished].sort(),
    repairs:
      all.length <= MOST_REPAIRS ? all : all.sort((a, b) => age(a) - age(b)).slice(0, MOST_REPAIRS),
  };
}

/**
 * The pods on hosts that a moved replica has left. Those that run there go when the replica's pods
 * are stopped. Kueue may still send a new pod there from its cache, which goes whenever it shows up.
 */
function podsLeftBehind(
  record: ReplicaRecord,
  steps: PlannedRepair[],
  { replicas, pods }: Account,
): Pod[] {
  const moved = new Set(record.repairs.filter(hasMoved).map(({ hosts }) => hosts));
  if (moved.size === 0) return [];
  const podSets = new Set<string | undefined>(
    replicas
      .filter(({ hosts }) => moved.has(hosts))
      .flatMap(({ demand }) => demand.members.map(({ podSet }) => podSet.name)),
  );
  const hasStopped = steps.some(
    ({ repair, stop }) =>
      hasMoved(repair) && (stop !== undefined || repair.awaitedPods !== undefined),
  );
  // A restart stops no pods. Those that it leaves go unless their successors could bind on another repair's new Slice.
  const hasRestarted =
    record.repairs.some((one) => one.isRestart && hasMoved(one)) &&
    steps.every(
      ({ repair, state }) => repair.isRestart || !['Forming', 'AwaitingPods'].includes(state.name),
    );
  return pods
    .offAssignment()
    .filter(
      (pod) =>
        isLive(pod) && podSets.has(pod.podSet) && (hasStopped || hasRestarted || !isBound(pod)),
    );
}

/** A Slice that still works is released like any other, so that its pods get their grace. */
function abandonedSlices(
  { repairs }: ReplicaRecord,
  { replicas }: Account,
  { own }: WorkloadSnapshot,
): SliceChange[] {
  const former = new Set<string | undefined>(repairs.flatMap(({ formerHosts }) => formerHosts));
  if (former.size === 0) return [];
  for (const { hosts } of replicas) former.delete(hosts);
  return own
    .filter(
      (slice) => !isTerminating(slice) && !isReady(slice) && former.has(recordedHostsOf(slice)),
    )
    .map((slice) => ({ kind: 'delete', slice, cause: 'failed' }));
}

/** What is new in the record may rest on a Slice that only the cache lacks, or on pods that are gone. */
function readsForNewEntries(stored: ReplicaRecord, record: ReplicaRecord): Read[] {
  const underWay = new Set(
    stored.repairs.filter(isOpen).flatMap(({ hosts, move }) => [hosts, move?.hosts]),
  );
  const begun = record.repairs.filter((one) => isOpen(one) && !underWay.has(one.hosts));
  const reads: Read[] = [];
  if (begun.some(({ failedUid }) => failedUid === undefined)) reads.push({ kind: 'owned-slices' });
  // Succeeded pods may be those of an earlier job of this name, which one read settles for good.
  const isFirstToFinish = record.finished.length > 0 && stored.finished.length === 0;
  const finished = new Set(record.finished);
  const hasChanged = stored.finished.some((hosts) => !finished.has(hosts));
  if (isFirstToFinish || hasChanged || begun.some(({ isRestart }) => isRestart))
    reads.push({ kind: 'own-pods' });
  return reads;
}
