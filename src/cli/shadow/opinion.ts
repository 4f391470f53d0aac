import { decide } from '../../admission/decide/decide.js';
import type { Plan, SliceChange } from '../../admission/decide/plan.js';
import type { ClusterIndex, Snapshot } from '../../admission/decide/snapshot.js';
import {
  PODS_MISSING_CONDITION,
  storedCreateFailure,
  withVerdict,
} from '../../admission/decide/status.js';
import type { ClusterView } from '../../admission/observe/view.js';
import { type Condition, findCondition } from '../../conditions/conditions.js';
import type { Policy } from '../../config/policy.js';
import { isOwnedBy, OWNER_UID, withMarks } from '../../slice/ownership.js';
import { partitionsOfSlice, type Slice } from '../../slice/slice.js';
import { isAdmitted } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';
import { groupBy } from '../inspect/collections.js';

// Some rules rest on what slicegate has written earlier. A shadow writes nothing, so it lays those
// writes over what it reads before it asks `decide`.

export interface Opinion {
  snapshot: Snapshot;
  policy: Policy;
  plan: Plan;
  /** The condition from which the grace for a missing pod runs, as slicegate would have stored it. */
  note?: Condition;
}

export function opinionOn(
  observed: Snapshot,
  view: ClusterView,
  flags: Policy,
  note?: Condition,
): Opinion {
  const { policy, check, obstacle } = view.policyOf(observed.checks, flags);
  const workload = observed.workload && withNote(observed.workload, note);
  let snapshot = withOwnerUids({
    ...observed,
    workload,
    policyCheck: check,
    policyObstacle: obstacle,
    createFailure: workload && storedCreateFailure(workload),
  });
  let plan = decide(snapshot, policy);
  const claimed = new Map(
    sliceChangesOf(plan).flatMap((change) =>
      change.kind === 'claim' && snapshot.slices.includes(change.slice)
        ? [[change.slice, withMarks(change.slice, change.marks)] as const]
        : [],
    ),
  );
  if (claimed.size > 0) {
    const slices = snapshot.slices.map((slice) => claimed.get(slice) ?? slice);
    snapshot = withSlices(snapshot, slices);
    plan = decide(snapshot, policy);
  }
  return { snapshot, policy, plan, note: noteAfter(plan, snapshot, note) };
}

export function sliceChangesOf({ actions }: Plan): SliceChange[] {
  return actions.flatMap((action) => (action.kind === 'slices' ? action.changes : []));
}

/** The snapshot as if the Workload's Slices were these. */
export function withSlices(snapshot: Snapshot, slices: Slice[]): Snapshot {
  const { cluster } = snapshot;
  const replaced = new Set([...snapshot.slices, ...slices].map(({ metadata }) => metadata.uid));
  const isKept = ({ metadata }: Slice): boolean => !replaced.has(metadata.uid);
  const byName = new Map(slices.map((slice) => [slice.metadata.name, slice]));
  const byPartition = groupBy(slices, ({ spec }) => partitionsOfSlice(spec));
  const lookUps: Partial<ClusterIndex> = {
    slicesOn: (partition) => [
      ...(byPartition.get(partition) ?? []),
      ...cluster.slicesOn(partition).filter(isKept),
    ],
    sliceByName: (name) =>
      byName.get(name) ?? [cluster.sliceByName(name) ?? []].flat().find(isKept),
  };
  return {
    ...snapshot,
    slices,
    cluster: Object.assign(Object.create(cluster) as ClusterIndex, lookUps),
  };
}

/** Google's Slices name no UID, so a waiting job would take its own pods for an earlier job's. */
function withOwnerUids(snapshot: Snapshot): Snapshot {
  const { workload, slices } = snapshot;
  if (!workload || isAdmitted(workload)) return snapshot;
  const lacksUid = (slice: Slice): boolean =>
    isOwnedBy(slice, workload.metadata) && !slice.metadata.annotations?.[OWNER_UID];
  if (!slices.some(lacksUid)) return snapshot;
  const withUid = (slice: Slice): Slice => {
    const annotations = { ...slice.metadata.annotations, [OWNER_UID]: workload.metadata.uid };
    return { ...slice, metadata: { ...slice.metadata, annotations } };
  };
  return withSlices(
    snapshot,
    slices.map((slice) => (lacksUid(slice) ? withUid(slice) : slice)),
  );
}

function withNote(workload: Workload, note: Condition | undefined): Workload {
  const { conditions = [] } = workload.status ?? {};
  if (!note || findCondition(conditions, note.type)) return workload;
  return { ...workload, status: { ...workload.status, conditions: [...conditions, note] } };
}

/** Our Retry evicts nothing here, so it must not end the note and begin the grace anew. */
function noteAfter(plan: Plan, snapshot: Snapshot, note?: Condition): Condition | undefined {
  const { workload, checks, now } = snapshot;
  if (!workload || !plan.verdict) return undefined;
  const write = [...plan.actions, plan.later].find((action) => action?.kind === 'verdict');
  if (!write || 'failure' in write.verdict) return note;
  const { status } = withVerdict(workload, checks, write.verdict, now);
  return findCondition(status?.conditions, PODS_MISSING_CONDITION);
}
