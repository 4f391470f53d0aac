import { hostnameOf, partitionIdOf, partitionStateOf } from '../../../node/labels.js';
import { isUnderMaintenance, maintenanceScheduledAt } from '../../../node/maintenance.js';
import { isDrained } from '../../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../../node/trim.js';
import { describeState, readyCondition } from '../../../slice/phase.js';
import { CUBE, PARTITION_SHAPES } from '../../../slice/shape.js';
import { partitionsOfSlice, type Slice } from '../../../slice/slice.js';
import { printable } from '../../../text/terminal.js';
import { cutToBytes } from '../../../text/wording.js';
import type { ClusterIndex } from '../snapshot.js';
import { type Fleet, withFleetFault } from './fleet-fault.js';
import {
  amended,
  type Blame,
  type Failure,
  failuresAgainst,
  type History,
  isExcused,
  isInferred,
  isProvenFaultOf,
  isUnexplained,
  parsePartitionKey,
} from './history.js';

/** A Slice that has failed. */
export interface Incident extends Pick<Failure, 'when' | 'workload'> {
  slice: Slice;
  /** What happened, if the Slice's own state does not say. */
  message?: string;
}

type Nodes = Pick<ClusterIndex, 'nodesIn'>;

const MOST_MESSAGE_BYTES = 512;
/** GKE's label follows a failure by some 15 s. What shows much later has another cause. */
export const EVIDENCE_SPAN_MS = 60_000;
/** A maintenance window that opens by itself shows in nothing but its scheduled time. */
const MAINTENANCE_SPAN_MS = 4 * 3_600_000;
/** Evidence that comes late replaces any that is listed before it. */
const WEAKEST_FIRST: Blame['basis'][] = ['history', 'not-ready', 'incomplete', 'unhealthy'];

/** Adds failures that were seen together, with what they reveal about themselves and earlier ones. */
export function withFailures(history: History, incidents: Incident[], fleet: Fleet): History {
  const known = new Set(history.failures.map(({ uid }) => uid));
  const fresh = incidents.filter(({ slice }) => !known.has(slice.metadata.uid));
  if (fresh.length === 0) return history;
  const failures = [...history.failures, ...fresh.map((one) => failureOf(one, fleet))];
  let result = withFleetFault({ ...history, failures }, fresh, fleet);
  for (const failure of result.failures.slice(-fresh.length))
    if (isUnexplained(failure) || (failure.when === 'probe' && !isExcused(failure)))
      result = withInference(result, failure);
  return result;
}

/** Takes in what the Nodes have come to show since each recent failure. */
export function withLateEvidence(history: History, cluster: Nodes, now: number): History {
  const disproved = new Set<string>();
  const revised = amended(history, (failure) => {
    const { at, partitions, blame, maintenance } = failure;
    if (now > at + EVIDENCE_SPAN_MS || failure.fleetWide) return undefined;
    const late = strongerLabel(failure, cluster);
    const culprits = (late ?? (isInferred(blame) ? undefined : blame))?.partitions ?? partitions;
    // A drain that follows a failure is the answer to it, and not its cause.
    if (isInMaintenance(culprits, cluster, at, maintenance === true))
      return !maintenance && { maintenance: true };
    // A Node's signs of maintenance go with it, so an excuse ends only if they show elsewhere.
    if (!late || (maintenance && !isInMaintenance(partitions, cluster, at))) return undefined;
    if (blame?.basis === 'history' && !late.partitions.includes(blame.partitions[0]!))
      disproved.add(blame.partitions[0]!);
    return { blame: late, pending: late.partitions, maintenance: undefined };
  });
  return amended(
    revised,
    ({ blame }) =>
      blame?.basis === 'history' && disproved.has(blame.partitions[0]!) && { blame: undefined },
  );
}

/** Whether GKE gives the partition this state, or a smaller one in it. */
export function isLabelled(partition: string, state: string, cluster: Nodes): boolean {
  const { shape } = parsePartitionKey(partition);
  const within = PARTITION_SHAPES.slice(0, PARTITION_SHAPES.findIndex((one) => one === shape) + 1);
  return cluster
    .nodesIn(partition)
    .some((node) => within.some((one) => partitionStateOf(node, one) === state));
}

function failureOf({ slice, when, workload, message }: Incident, { at, cluster }: Fleet): Failure {
  const partitions = partitionsOfSlice(slice.spec);
  const blame = directEvidence(slice, partitions, cluster);
  const [node] = partitions[0]?.startsWith(CUBE) ? [] : cluster.nodesIn(partitions[0] ?? '');
  return {
    at,
    when,
    slice: slice.metadata.name,
    uid: slice.metadata.uid,
    workload,
    message: cutToBytes(printable(message ?? describeState(slice)), MOST_MESSAGE_BYTES),
    partitions,
    cube: node && partitionIdOf(node, CUBE),
    blame,
    maintenance: isInMaintenance(blame?.partitions ?? partitions, cluster, at) || undefined,
    pending: partitions,
  };
}

function isInMaintenance(
  partitions: string[],
  cluster: Nodes,
  at: number,
  orDrained = true,
): boolean {
  const isAffected = (node: TrimmedNode): boolean => {
    const openFor = at - (maintenanceScheduledAt(node) ?? Infinity);
    const isWindowOpen = openFor > -EVIDENCE_SPAN_MS && openFor < MAINTENANCE_SPAN_MS;
    return isWindowOpen || isUnderMaintenance(node) || (orDrained && isDrained(node));
  };
  return partitions.some((partition) => cluster.nodesIn(partition).some(isAffected));
}

/** Evidence that fits every partition of a Slice, or none, says nothing about which one failed. */
function pointingAt(
  all: string[],
  basis: Blame['basis'],
  evidence: string,
  fits: (partition: string) => boolean,
): Blame | undefined {
  const partitions = all.length > 1 ? all.filter(fits) : [];
  return partitions.length > 0 && partitions.length < all.length
    ? { partitions, evidence, basis }
    : undefined;
}

function directEvidence(slice: Slice, all: string[], cluster: Nodes): Blame | undefined {
  if (all.length < 2) return undefined;
  const words = new Set(readyCondition(slice)?.message?.match(/\w(?:[\w.-]*\w)?/g));
  const isNamed = (partition: string): boolean =>
    words.has(parsePartitionKey(partition).id) ||
    cluster
      .nodesIn(partition)
      .some((node) => words.has(node.metadata.name) || words.has(hostnameOf(node) ?? ''));
  return (
    pointingAt(all, 'message', "GKE's message names it", isNamed) ??
    labelEvidence(all, cluster) ??
    pointingAt(all, 'not-ready', 'one of its nodes was NotReady', (partition) =>
      cluster.nodesIn(partition).some(({ notReadySince }) => notReadySince !== undefined),
    )
  );
}

function labelEvidence(all: string[], cluster: Nodes): Blame | undefined {
  const labelled = (basis: 'unhealthy' | 'incomplete', state: string): Blame | undefined =>
    pointingAt(all, basis, `GKE labelled it ${state}`, (key) => isLabelled(key, state, cluster));
  return labelled('unhealthy', 'UNHEALTHY') ?? labelled('incomplete', 'INCOMPLETE');
}

function strongerLabel({ partitions, blame }: Failure, cluster: Nodes): Blame | undefined {
  const label = labelEvidence(partitions, cluster);
  if (!label || !blame) return label;
  const rank = WEAKEST_FIRST.indexOf(blame.basis);
  return rank >= 0 && rank < WEAKEST_FIRST.indexOf(label.basis) ? label : undefined;
}

function withInference(history: History, failure: Failure): History {
  const blame = inferredBlame(history, failure);
  if (!blame) return history;
  // The culprit also accounts for its earlier failures, which clears the cubes that shared them.
  const explained =
    blame.partitions.length > 1 ? [failure] : unexplainedOn(history, blame.partitions[0]!, failure);
  return amended(history, (one) => explained.includes(one) && { blame });
}

function inferredBlame(history: History, { when, partitions }: Failure): Blame | undefined {
  if (when === 'probe')
    return { partitions, evidence: 'it then failed a probe by itself', basis: 'probe' };
  const against = (partition: string): Failure[] => failuresAgainst(history, partition, when);
  if (when === 'forming')
    return pointingAt(partitions, 'history', 'it had already failed to form by itself', (key) =>
      against(key).some((earlier) => isProvenFaultOf(earlier, key)),
    );
  // A cube that fails only under a job passes its probe, so nothing but the count can single it out.
  const counts = new Map(partitions.map((partition) => [partition, against(partition).length]));
  const most = Math.max(...counts.values());
  const blame = pointingAt(
    partitions,
    'history',
    'it failed under more jobs than the other cubes of the Slice',
    (partition) => counts.get(partition) === most,
  );
  return blame?.partitions.length === 1 ? blame : undefined;
}

/** A failed probe accounts for all since the cube last formed, a failure under a job included. */
function unexplainedOn(history: History, partition: string, { when }: Failure): Failure[] {
  const formedAt = history.formed[partition] ?? -Infinity;
  const underJobs =
    when === 'probe'
      ? failuresAgainst(history, partition, 'running').filter(({ at }) => at > formedAt)
      : [];
  return [...failuresAgainst(history, partition, when), ...underJobs].filter(isUnexplained);
}
