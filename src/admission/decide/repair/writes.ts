import { isTerminating } from '../../../slice/phase.js';
import type { Action, Decision, SliceChange } from '../plan.js';
import { changesOf } from '../progress.js';
import { isLive, type ReplicaPods } from '../replica-pods.js';
import { type MatchedReplica, recordedHostsOf } from '../slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { isOpen, recordOf, type Repair, type ReplicaRecord, storesRecord } from './record.js';
import type { RepairStepPlan } from './step.js';

/** The record goes first, so that a crash at any later write finds the repair and takes it up again. */
export function writesFor(
  record: ReplicaRecord,
  steps: RepairStepPlan[],
  byHosts: Map<string, MatchedReplica>,
  pods: ReplicaPods,
  { workload, own }: WorkloadSnapshot,
): Pick<Decision, 'before' | 'after' | 'changes' | 'confirm'> {
  const stored = recordOf(workload);
  const storedStep = (repair: Repair): Repair => ({
    ...repair,
    step: stored.repairs.find(({ hosts }) => hosts === repair.hosts)?.step ?? repair.step,
  });
  const isNews = !storesRecord(workload, { ...record, repairs: record.repairs.map(storedStep) });
  const takes = steps.flatMap(({ announces: to }) =>
    to ? { metadata: { name: to.name, labels: {}, annotations: {} }, spec: to.spec } : [],
  );
  const before: Action[] = [
    ...(isNews ? [{ kind: 'record', record, takes } as const] : []),
    ...steps.flatMap(({ move }) => move ?? []),
  ];

  const restarts = new Map(
    steps.flatMap(({ repair, restart }) => (restart ? [[repair, restart] as const] : [])),
  );
  // A pod that Kueue sent to a host which the replica has left can never start, whenever it shows up.
  const hasLeftHosts =
    record.repairs.some((one) => one.formerHosts.length > 0) &&
    !steps.some(
      ({ repair, restart }) =>
        repair.formerHosts.length > 0 && repair.awaitedPods === undefined && !restart,
    );
  const onSlices = new Set(
    [...byHosts.values()].flatMap(({ demand }) => demand.members.map(({ podSet }) => podSet.name)),
  );
  const left = hasLeftHosts
    ? pods.offAssignment().filter((pod) => isLive(pod) && onSlices.has(pod.podSet ?? ''))
    : [];
  const doomed = [...[...restarts.values()].flatMap((restart) => restart.pods), ...left];
  const afterwards = {
    ...record,
    repairs: record.repairs.map((one) => ({
      ...one,
      awaitedPods: restarts.get(one)?.awaitedPods ?? one.awaitedPods,
    })),
  };
  const after: Action[] = doomed.length > 0 ? [{ kind: 'delete-pods', pods: doomed }] : [];
  if (restarts.size > 0 || (!isNews && !storesRecord(workload, record)))
    after.push({ kind: 'record', record: afterwards });

  // A Slice on hosts that a replica has left would otherwise wait for the very pods that hang on it.
  const former = new Set(record.repairs.flatMap(({ formerHosts }) => formerHosts));
  const abandoned = own
    .filter(
      (slice) =>
        !isTerminating(slice) &&
        former.has(recordedHostsOf(slice) ?? '') &&
        !byHosts.has(recordedHostsOf(slice)!),
    )
    .map((slice): SliceChange => ({ kind: 'delete', slice, cause: 'failed' }));
  const confirm = steps.flatMap((step) => step.confirm ?? []);
  if (left.length > 0 || abandoned.length > 0) confirm.push({ kind: 'workload' });
  const isStored = ({ hosts }: Repair): boolean =>
    stored.repairs.some((one) => isOpen(one) && (one.hosts === hosts || one.move?.hosts === hosts));
  // The cache may only lack the Slice, or show a pod that is gone.
  for (const { repair } of steps.filter((step) => !isStored(step.repair))) {
    if (repair.failedUid === undefined) confirm.push({ kind: 'owned-slices' });
    if (repair.isRestart) confirm.push({ kind: 'own-pods' });
  }
  // Succeeded pods in the cache may be those of an earlier job of this name. One read settles that.
  if (record.finished.length > 0 && stored.finished.length === 0)
    confirm.push({ kind: 'own-pods' });
  const progress = steps.flatMap((step) => step.progress ?? []);
  return {
    before,
    after,
    confirm,
    changes: [
      ...steps.flatMap(({ changes = [] }) => changes),
      ...abandoned,
      ...changesOf(progress),
    ],
  };
}
