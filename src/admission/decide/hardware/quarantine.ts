import { isQuarantineOn, type Policy } from '../../../config/policy.js';
import { workloadKey } from '../../../workload/key.js';
import { partitionIdOf, partitionsOfNode } from '../../../node/labels.js';
import {
  hasQuarantineMarks,
  hasQuarantineTaint,
  isSuspect,
  markOf,
  quarantinedUntil,
} from '../../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../../node/trim.js';
import { isTerminating } from '../../../slice/phase.js';
import { CUBE } from '../../../slice/shape.js';
import { earliest } from '../plan.js';
import { type Due, dueAfter, quarantineDuration, quarantineLimit } from './due.js';
import {
  acquittalOf,
  amended,
  type Failure,
  hasFormedSinceFailure,
  withPastQuarantine,
} from './history.js';
import type { HardwareSnapshot, Lift, LiftCause, Marking, Steps } from './plan.js';
import { isBeingServiced, suspectHoldMs } from './probe.js';
import { claimantsIn } from './suspects.js';

/**
 * Taints what recent failures incriminate, within the limits. A partition stays pending in its
 * failure until it has the taint or needs none, so a taint that is removed by hand stays off.
 */
export function takeOutOfService(snapshot: HardwareSnapshot, policy: Policy): Steps {
  const { cluster, history, fleetNodes } = snapshot;
  const claimantsOf = claimantsIn(snapshot, policy);
  const tainted = new Set(snapshot.marked.filter(hasQuarantineMarks));
  const suspects = new Set([...tainted].filter(isSuspect).map((node) => partitionIdOf(node, CUBE)));
  const markings: Marking[] = [];
  const overLimit: string[] = [];

  const staysPending = (due: Due, failure: Failure, limit: number): boolean => {
    const { partition, as } = due;
    const nodes = cluster.nodesIn(partition);
    const unmarked = nodes.filter((node) => !isOutOfService(node, due, snapshot.now));
    if (unmarked.length === 0 || isMoot(due, failure, snapshot, policy)) return false;
    const cube = partitionIdOf(nodes[0]!, CUBE);
    const added = nodes.filter((node) => !tainted.has(node));
    const isOverLimit = added.length > 0 && tainted.size + added.length > limit;
    if (as === 'suspect') {
      const hasNoProbe = !suspects.has(cube) && suspects.size >= policy.maxProbes;
      if (hasNoProbe || (isOverLimit && suspects.size > 0)) return true;
      if (claimantsOf(partition).some(({ metadata }) => workloadKey(metadata) !== failure.workload))
        return true;
    }
    if (isOverLimit) {
      if (!due.briefUntil) overLimit.push(partition);
      return false;
    }
    for (const node of added) tainted.add(node);
    if (as === 'suspect') suspects.add(cube);
    markings.push(...markingsFor(unmarked, due, failure, snapshot, policy));
    return true;
  };

  const settled = amended(history, (failure) => {
    if (!failure.pending) return undefined;
    const allDue = dueAfter(failure, history, policy);
    const sliceNodes =
      allDue.length > 0 ? failure.partitions.flatMap((key) => cluster.nodesIn(key)) : [];
    const limit = quarantineLimit(fleetNodes, sliceNodes.length);
    const pending = allDue
      .filter((due) => staysPending(due, failure, limit))
      .map(({ partition }) => partition);
    if (pending.length === 0) return { pending: undefined };
    return pending.length < failure.pending.length && { pending };
  });
  return { history: settled, markings, overLimit };
}

/** Lifts each taint whose time is up, or whose cause has turned out to lie elsewhere. */
export function endQuarantines(snapshot: HardwareSnapshot, policy: Policy): Steps {
  const { now, cluster, marked } = snapshot;
  let { history } = snapshot;
  const lifts = marked.flatMap((node): Lift[] => {
    const cause = causeToLift(node, now, policy);
    return cause ? [{ node, cause }] : [];
  });
  for (const past of history.quarantines) {
    const acquittal = past.until > now && acquittalOf(history, past);
    if (!acquittal) continue;
    const cause = acquittal.fleetWide ? 'fleet-wide' : 'cleared';
    // A Node's end is rounded up to a second. One with another end is there for another failure.
    const nodes = cluster
      .nodesIn(past.partition)
      .filter((node) => quarantinedUntil(node) === Math.ceil(past.until / 1000) * 1000);
    lifts.push(...nodes.map((node): Lift => ({ node, cause })));
    if (nodes.length === 0) history = withPastQuarantine(history, { ...past, until: now });
  }
  const ends = marked.map(quarantinedUntil).filter((until = 0) => until > now);
  return { history, lifts, wakeAt: earliest(ends) };
}

function causeToLift(node: TrimmedNode, now: number, policy: Policy): LiftCause | undefined {
  const mark = markOf(node);
  if (mark === 'hand-made-slice') return undefined;
  const isOff = !isQuarantineOn(policy) || (mark === 'suspect' && policy.maxProbes === 0);
  if (isOff && mark !== 'held') return 'option-off';
  if (!hasQuarantineTaint(node)) return 'removed-by-hand';
  return mark === 'held' || now < (quarantinedUntil(node) ?? 0) ? undefined : 'expired';
}

/** A quarantine in force is neither prolonged nor made a hold for a probe. */
function isOutOfService(node: TrimmedNode, { as }: Due, now: number): boolean {
  if (!hasQuarantineTaint(node)) return false;
  const isInForce = (quarantinedUntil(node) ?? 0) > now && (as === 'suspect' || !isSuspect(node));
  return isInForce || markOf(node) === 'held';
}

/**
 * A quarantine would be over by now. A suspect needs no probe once a Slice has formed there, and
 * gets none if a Slice of any shape has come to use its nodes.
 */
function isMoot(
  { partition, as, briefUntil }: Due,
  failure: Failure,
  { now, cluster, history }: HardwareSnapshot,
  policy: Policy,
): boolean {
  if (as === 'quarantined') return now >= (briefUntil ?? failure.at + policy.quarantineDurationMs);
  const nodes = cluster.nodesIn(partition);
  return (
    hasFormedSinceFailure(history, partition) ||
    nodes.some(isBeingServiced) ||
    [...new Set(nodes.flatMap(partitionsOfNode))]
      .flatMap((key) => cluster.slicesOn(key))
      .some((slice) => slice.metadata.uid !== failure.uid && !isTerminating(slice))
  );
}

function markingsFor(
  nodes: TrimmedNode[],
  { partition, as: mark, cause, briefUntil }: Due,
  { uid: failure }: Failure,
  { now, history }: HardwareSnapshot,
  policy: Policy,
): Marking[] {
  // An earlier attempt may have tainted some of the nodes, and all should end together.
  const begun = history.quarantines.find(
    (past) => past.partition === partition && past.failure === failure && past.until > now,
  );
  const durationMs =
    mark === 'suspect' ? suspectHoldMs(policy) : quarantineDuration(partition, history, policy);
  const until = briefUntil ?? begun?.until ?? now + durationMs;
  const record =
    mark === 'suspect' || begun || briefUntil
      ? undefined
      : { partition, at: now, until, cause, failure };
  const answers = { failure, partition };
  return nodes.map((node) => ({ node, mark, until, cause, answers, record }));
}
