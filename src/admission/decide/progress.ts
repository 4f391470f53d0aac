import { timeOf } from '../../conditions/conditions.js';
import { counted, formatDuration } from '../../text/wording.js';
import {
  hasMarks,
  isForeign,
  isIdle,
  isOwnedBy,
  isProbe,
  OWNER_UID,
  ownerMarks,
  ownerOf,
  type Marks,
} from '../../slice/ownership.js';
import {
  createdAt,
  describeState,
  isReady,
  isTerminating,
  readyCondition,
} from '../../slice/phase.js';
import { partitionsOfSlice, RETRY_ANNOTATION, sameSpec, type Slice } from '../../slice/slice.js';
import { isAdmitted, reservedAt } from '../../workload/lifecycle.js';
import { workloadNameOf } from '../../workload/pod.js';
import type { Workload } from '../../workload/workload.js';
import { partitionsTouching, podsUnder, podsUsing } from './occupancy.js';
import { deadlineAfter, earliest, type SliceChange } from './plan.js';
import type { Policy } from '../../config/policy.js';
import { isWorthKeeping, releaseStep } from './release.js';
import type { Replica } from './replicas/replica.js';
import type { CreateFailure, WorkloadSnapshot } from './snapshot.js';
import { wantedBy, type WantedSlice } from './wanted.js';

/** How far one wanted Slice has come, and what moves it on. */
export interface Progress {
  wanted: WantedSlice;
  /** The Workload's own Slice of this spec. */
  slice?: Slice;
  /** Other Slices on its nodes. */
  holders: Slice[];
  /** What is awaited. Undefined once the Slice is ready and marked as this Workload's. */
  awaited?: string;
  /** The nodes with pods of an earlier job, if that is what is awaited. */
  busyNodes?: string[];
  changes: SliceChange[];
  deadline?: number;
  /** The flag that set the deadline, if it is not the activation timeout. */
  limitedBy?: string;
  wakeAt?: number;
  /** It is set when the create that is awaited has failed before. */
  createFailure?: CreateFailure;
}

type Wait = Omit<Progress, 'wanted' | 'slice' | 'holders'>;

export function progressOf(
  wanted: WantedSlice,
  snapshot: WorkloadSnapshot,
  policy: Policy,
): Progress {
  const { cluster, workload } = snapshot;
  const twins = slicesLike(wanted, snapshot);
  const own = twins.filter((slice) => isOwnedBy(slice, workload.metadata));
  const slice = own.find(isReady) ?? own[0];
  if (slice) return { wanted, slice, holders: [], ...waitForOwn(slice, wanted, snapshot, policy) };

  const warm = policy.reuseSlices
    ? twins.find((twin) => isIdle(twin) && isWorthKeeping(twin, { ...snapshot, policy }))
    : undefined;
  if (warm) return { wanted, holders: [warm], ...claim(warm, wanted, snapshot, policy) };

  const partitions = [...partitionsTouching(cluster, wanted.spec)];
  const holders = [
    ...new Set(
      [
        ...partitions.flatMap((partition) => cluster.slicesOn(partition)),
        cluster.sliceByName(wanted.name) ?? [],
      ].flat(),
    ),
  ];
  if (holders.length > 0)
    return { wanted, holders, ...waitForHolders(holders, wanted, snapshot, policy) };

  const creating = partitions.map((partition) => cluster.creatingOn(partition)).find(Boolean);
  if (creating)
    return {
      wanted,
      holders,
      awaited: `${wanted.name} waits for the create of Slice ${creating} on its nodes`,
      changes: [],
    };
  return { wanted, holders, ...create(wanted, snapshot, policy) };
}

/** The claim of an idle Slice on which the replica's pods have started again. */
export function claimUnderPods(
  replica: Replica,
  snapshot: WorkloadSnapshot,
  policy: Policy,
): SliceChange[] {
  const { cluster } = snapshot;
  const { wanted } = wantedBy(replica, cluster);
  if (!wanted?.placement.length || podsUnder(cluster, wanted.spec).length === 0) return [];
  const idle = slicesLike(wanted, snapshot).find(isIdle);
  return idle ? claim(idle, wanted, snapshot, policy).changes : [];
}

function slicesLike({ spec }: WantedSlice, { cluster }: WorkloadSnapshot): Slice[] {
  return cluster
    .slicesOn(partitionsOfSlice(spec)[0]!)
    .filter((slice) => !isTerminating(slice) && sameSpec(slice.spec, spec));
}

function marksFor(wanted: WantedSlice, { workload, namespace }: WorkloadSnapshot): Marks {
  const { name, uid } = workload.metadata;
  return ownerMarks(
    { namespace, name, uid },
    wanted.demand.members.at(-1)!.podSet.name,
    wanted.hosts,
  );
}

function waitForOwn(
  slice: Slice,
  wanted: WantedSlice,
  snapshot: WorkloadSnapshot,
  policy: Policy,
): Wait {
  if (!hasMarks(slice, marksFor(wanted, snapshot))) return claim(slice, wanted, snapshot, policy);
  if (isReady(slice)) return { changes: [] };
  const awaited = `${slice.metadata.name} is ${describeState(slice)}`;
  return { awaited, changes: [], ...formingLimit(slice, snapshot.workload, policy) };
}

/** When the Workload gives up on a Slice of its own that has not formed. */
export function formingLimit(
  slice: Slice,
  workload: Workload,
  policy: Policy,
): { deadline: number; limitedBy?: string } {
  // A Slice that was kept from an earlier reservation gets the whole timeout again.
  const since = Math.max(createdAt(slice), reservedAt(workload));
  const deadline = deadlineAfter(since, policy.activationTimeoutMs);
  const { reason, lastTransitionTime } = readyCondition(slice) ?? {};
  const limitMs = reason === 'SliceCreationFailed' ? policy.creationFailureTimeoutMs : undefined;
  const sooner = deadlineAfter(
    Math.max(since, timeOf(lastTransitionTime) ?? 0),
    limitMs ?? Infinity,
  );
  return sooner < deadline
    ? {
        deadline: sooner,
        limitedBy: `--creation-failure-timeout=${formatDuration(limitMs!)}`,
      }
    : { deadline };
}

function claim(
  slice: Slice,
  wanted: WantedSlice,
  snapshot: WorkloadSnapshot,
  policy: Policy,
): Wait {
  const { name, annotations } = slice.metadata;
  const changesHands = annotations?.[OWNER_UID] !== snapshot.workload.metadata.uid;
  const { workload } = snapshot;
  // The pods of a replica that has restarted may already be on the Slice that they are claiming.
  const pods = (changesHands ? podsUsing(snapshot.cluster, slice) : []).filter(
    (pod) =>
      !isAdmitted(workload) ||
      pod.metadata.namespace !== workload.metadata.namespace ||
      workloadNameOf(pod) !== workload.metadata.name,
  );
  if (pods.length === 0)
    return {
      awaited: `${name} is being claimed`,
      changes: [{ kind: 'claim', slice, marks: marksFor(wanted, snapshot) }],
    };
  return {
    awaited: `${name} waits for ${counted(pods.length, 'pod')} of an earlier job to end`,
    busyNodes: pods.flatMap(({ spec }) => spec?.nodeName ?? []),
    changes: [],
    deadline: deadlineAfter(
      reservedAt(snapshot.workload),
      policy.activationTimeoutMs + policy.drainTimeoutMs,
    ),
  };
}

function waitForHolders(
  holders: Slice[],
  wanted: WantedSlice,
  snapshot: WorkloadSnapshot,
  policy: Policy,
): Wait {
  const steps = holders
    .filter(isIdle)
    .map((idle) => releaseStep(idle, 'in-the-way', { ...snapshot, policy }));
  const stays = holders.find((holder) => isForeign(holder) && !isTerminating(holder));
  const first = stays ?? holders.reduce((a, b) => (a.metadata.name <= b.metadata.name ? a : b));
  const others = holders.length > 1 ? ` and ${holders.length - 1} more` : '';
  const patienceMs = policy.activationTimeoutMs + (stays ? 0 : policy.drainTimeoutMs);
  return {
    awaited: `${first.metadata.name === wanted.name ? 'a new Slice' : wanted.name} waits for Slice ${first.metadata.name} (${describeHolder(first)})${others} to leave its nodes`,
    changes: steps.flatMap(({ change }) => change ?? []),
    deadline: deadlineAfter(reservedAt(snapshot.workload), patienceMs),
    wakeAt: earliest(steps.map(({ wakeAt }) => wakeAt)),
  };
}

export function describeHolder(holder: Slice): string {
  const owner = ownerOf(holder);
  const held = owner
    ? `of Workload ${owner.namespace}/${owner.name}`
    : isIdle(holder)
      ? 'idle'
      : isProbe(holder)
        ? 'a probe of the cube'
        : 'not made by a slice controller';
  if (isTerminating(holder)) return `${held}, being deleted`;
  return isForeign(holder)
    ? `${held}: delete it, or keep its nodes out of the ResourceFlavor`
    : held;
}

/** What several replicas need done together. An idle Slice can be in the way of more than one. */
export function stepsOf(progress: Progress[]): Pick<Progress, 'changes' | 'createFailure'> {
  const bySlice = new Map(
    progress
      .flatMap(({ changes }) => changes)
      .map((change) => [change.kind === 'create' ? change.manifest : change.slice, change]),
  );
  const createFailure = progress.find((one) => one.createFailure)?.createFailure;
  return { changes: [...bySlice.values()], createFailure };
}

function create(wanted: WantedSlice, snapshot: WorkloadSnapshot, policy: Policy): Wait {
  const { name, spec } = wanted;
  const { labels, annotations } = marksFor(wanted, snapshot);
  if (policy.gkeSideRetry) annotations[RETRY_ANNOTATION] = 'true';
  const changes: SliceChange[] = [
    { kind: 'create', manifest: { metadata: { name, labels, annotations }, spec } },
  ];
  const failure = snapshot.createFailure;
  if (!failure) return { awaited: `${name} is being created`, changes };

  const { now, workload } = snapshot;
  const deadline = deadlineAfter(reservedAt(workload), policy.activationTimeoutMs);
  // The cause of a refusal may have passed, so the create is tried once more at the deadline.
  const isLastTry = failure.refused && failure.at < deadline && now >= deadline;
  const isDue = isLastTry || now >= failure.retryAt;
  return {
    awaited: `the create of ${name} ${failure.refused ? 'was refused' : 'failed'}: ${failure.message}`,
    changes: isDue ? changes : [],
    createFailure: failure,
    deadline: failure.refused && !isLastTry ? deadline : undefined,
    wakeAt: isDue ? undefined : failure.retryAt,
  };
}
