import { DEAD_HOST_CONDITION } from '../../admission/decide/dead-host.js';
import { FAILURE_CONDITION } from '../../admission/decide/status.js';
import type { ClusterView } from '../../admission/observe/view.js';
import { findCondition, timeOf } from '../../conditions/conditions.js';
import { keyOf } from '../../kube/types.js';
import { isOwnedBy } from '../../slice/ownership.js';
import { isReady } from '../../slice/phase.js';
import { SLICES } from '../../slice/slice.js';
import { type Demand, readDemands } from '../../workload/demands.js';
import { hasEnded } from '../../workload/lifecycle.js';
import { PODS } from '../../workload/pod.js';
import {
  ADMISSION_CHECKS,
  type CheckEntry,
  type CheckState,
  type Workload,
} from '../../workload/workload.js';
import type { Explanation } from '../explain/explanation.js';
import {
  failureBeforeEnd,
  isOutOfSync,
  uncoveredResourceOf,
  whyStranded,
} from '../inspect/dead-ends.js';
import {
  describeEviction,
  type EvictionReport,
  lastEvictionOf,
  type NameByUid,
  workloadNames,
} from '../inspect/evictions.js';
import { describeUnreadyPods, type PodsReport, surveyPods } from '../inspect/pods.js';
import type { FoundPolicy } from '../inspect/policy.js';
import { underSlicePolicy } from '../inspect/slice-policy.js';
import { type Gap, hides } from '../inspect/reader.js';
import { describeReplicasReport, surveyRepairs, surveyReplicas } from '../inspect/repairs.js';
import {
  trueCondition,
  kueueMessageOf,
  ourEntriesOf,
  ownerOfWorkload,
  rejectionOf,
  slicesNeeded,
  type WorkloadState,
  workloadStateOf,
} from '../inspect/workload-state.js';

type AsExplained = 'owner' | 'state' | 'pods' | 'replicas' | 'repairs' | 'lastEviction';

export interface WorkloadRow extends Pick<Explanation, 'namespace' | 'name' | AsExplained> {
  shapes: string[];
  /** `ready` is null when Slices could not be read. */
  slices: { ready: number | null; wanted: number };
  check: CheckState | null;
  waitedSeconds: number | null;
  message: string;
}

/** A job that a Slice failure ended stays in the table this long, though it holds nothing. */
const FATAL_FAILURE_SHOWN_MS = 60 * 60_000;

interface Survey extends FoundPolicy {
  view: ClusterView;
  gaps: Gap[];
  now: number;
}

/** Workloads that need a person's attention come first. */
const ORDER: WorkloadState[] = [
  'rejected',
  'retrying',
  'evicted',
  'pending',
  'queued',
  'running',
  'deactivated',
  'finished',
  'deleted',
];

/** The Workloads that hold Slices, and the unfinished ones that ask for some or carry our check. */
export function surveyWorkloads(survey: Survey): WorkloadRow[] {
  const nameOf = workloadNames(survey.view);
  return survey.view.stores.workloads
    .list()
    .flatMap((workload) => rowOf(workload, survey, nameOf) ?? [])
    .sort(
      (a, b) =>
        ORDER.indexOf(a.state) - ORDER.indexOf(b.state) || keyOf(a).localeCompare(keyOf(b), 'en'),
    );
}

/** Without the AdmissionChecks nobody knows which entry is ours, so the one that holds it up counts. */
function checkEntryOf(
  workload: Workload,
  { view, gaps }: Pick<Survey, 'view' | 'gaps'>,
): CheckEntry | undefined {
  const entries = hides(gaps, ADMISSION_CHECKS)
    ? (workload.status?.admissionChecks ?? [])
    : ourEntriesOf(workload, view.stores.checks);
  return entries.find(({ state }) => state !== 'Ready') ?? entries[0];
}

function rowOf(
  workload: Workload,
  { view, gaps, policy, policySource, now }: Survey,
  nameOf: NameByUid,
): WorkloadRow | undefined {
  const { metadata } = workload;
  const own = view.slicesOf(keyOf(metadata)).filter((slice) => isOwnedBy(slice, metadata));
  const { demands, findings } = readDemands(workload, policy);
  const entry = checkEntryOf(workload, { view, gaps });
  const concernsUs = entry !== undefined || demands.length + findings.length > 0;
  const fatal = failureBeforeEnd(workload, own);
  const needsAttention =
    (fatal !== undefined && hasEndedLately(workload, now)) || (concernsUs && isOutOfSync(workload));
  if (own.length === 0 && !needsAttention && (hasEnded(workload) || !concernsUs)) return undefined;

  const state = workloadStateOf(workload);
  const pods = state === 'running' && !hides(gaps, PODS) ? surveyPods(workload, view) : null;
  const repairs = surveyRepairs(
    workload,
    underSlicePolicy({ view, policy, policySource }, workload),
  );
  const replicas = surveyReplicas(workload);
  const fewer = replicas
    .filter(({ running, total }) => running < total)
    .map(describeReplicasReport);
  const lastEviction = lastEvictionOf(workload, nameOf);
  // The check's message would only repeat the repairs, which have lines of their own.
  const message =
    state === 'running' && repairs.some(({ step }) => step)
      ? 'It stays admitted during the repair'
      : messageOf(workload, state, entry, lastEviction);
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name,
    owner: ownerOfWorkload(workload),
    state,
    shapes: [...new Set(demands.map(({ shape }) => shape.name))],
    slices: {
      ready: hides(gaps, SLICES) ? null : own.filter(isReady).length,
      wanted: demands.reduce((sum, demand) => sum + slicesNeeded(workload, demand), 0),
    },
    pods,
    replicas,
    repairs,
    lastEviction,
    check: state === 'rejected' ? 'Rejected' : (entry?.state ?? null),
    waitedSeconds: waitedSeconds(workload, state, now),
    message:
      deadEndOf(workload, demands, fatal) ??
      [...fewer, ...deadHostOf(workload), ...podTroubleOf(pods), message].join('. '),
  };
}

function hasEndedLately(workload: Workload, now: number): boolean {
  const endedAt = timeOf(trueCondition(workload, 'Finished')?.lastTransitionTime) ?? 0;
  return now < endedAt + FATAL_FAILURE_SHOWN_MS;
}

function deadEndOf(workload: Workload, demands: Demand[], fatal?: string): string | undefined {
  if (fatal) return `Ended after a Slice failure: ${fatal}`;
  if (isOutOfSync(workload))
    return 'Stuck, since its job was changed; slicegate explain says how to go on';
  if (workloadStateOf(workload) !== 'queued') return undefined;
  const uncovered = uncoveredResourceOf(workload);
  const stranded = uncovered
    ? `Its ClusterQueue does not cover ${uncovered}`
    : whyStranded(workload, demands);
  return stranded ? `Queued for ever; slicegate explain says how to go on. ${stranded}` : undefined;
}

function deadHostOf(workload: Workload): string[] {
  return trueCondition(workload, DEAD_HOST_CONDITION)
    ? ['A dead host keeps a pod of it; slicegate explain gives the command that removes it']
    : [];
}

function podTroubleOf(pods: PodsReport | null): string[] {
  if (!pods?.unready.length) return [];
  const { detail } = pods.unready[0]!;
  return [
    `Pods: ${pods.unready.map(describeUnreadyPods).join(', ')}${detail ? ` (${detail})` : ''}`,
  ];
}

/** From when it was submitted or last stopped running, until it was admitted or else until now. */
function waitedSeconds(workload: Workload, state: WorkloadState, now: number): number | null {
  if (!['queued', 'pending', 'retrying', 'evicted', 'running'].includes(state)) return null;
  const conditions = workload.status?.conditions;
  const changed = (type: string): number | undefined =>
    timeOf(findCondition(conditions, type)?.lastTransitionTime);
  const created = timeOf(workload.metadata.creationTimestamp) ?? now;
  const seconds = (from: number, to: number): number => Math.max(0, Math.floor((to - from) / 1000));
  if (state === 'running')
    return seconds(changed('Requeued') ?? created, changed('Admitted') ?? now);
  if (!trueCondition(workload, 'Admitted')) return seconds(changed('Admitted') ?? created, now);
  // It ran until a moment ago, and Kueue has not taken the admission back yet.
  return seconds(changed(state === 'evicted' ? 'Evicted' : FAILURE_CONDITION) ?? now, now);
}

function messageOf(
  workload: Workload,
  state: WorkloadState,
  entry: CheckEntry | undefined,
  eviction: EvictionReport | null,
): string {
  const evicted = eviction && `It was ${describeEviction(eviction)}`;
  switch (state) {
    case 'queued': {
      const said = kueueMessageOf(workload) ?? 'no quota is reserved yet';
      if (eviction?.recovered !== false) return `Queued: ${said}`;
      return said === eviction.message ? `Queued. ${evicted}` : `${evicted}. Queued: ${said}`;
    }
    case 'rejected':
      return rejectionOf(workload);
    case 'evicted':
      if (eviction) return `Being ${describeEviction(eviction)}`;
      return `Being evicted: ${trueCondition(workload, 'Evicted')?.message}`;
    case 'deactivated':
      return 'Deactivated: spec.active is false';
    case 'finished':
      return 'Finished; its Slices are being released';
    case 'deleted':
      return 'Being deleted; its Slices are being released';
    default:
      return [
        reservedMessageOf(workload, entry),
        ...(evicted ? [`Earlier it was ${describeEviction(eviction)}`] : []),
      ].join('. ');
  }
}

function reservedMessageOf(workload: Workload, entry: CheckEntry | undefined): string {
  if (!entry) return "It carries no check of slicegate's";
  const other = workload.status?.admissionChecks?.find(({ state }) => state !== 'Ready');
  if (entry.state === 'Ready' && other)
    return `The check ${other.name} is ${other.state}${other.message ? `: ${other.message}` : ''}`;
  return entry.message || 'Quota is reserved, and the controller has not answered yet';
}
