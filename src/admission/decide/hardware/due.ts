import { isQuarantineOn, type Policy } from '../../../config/policy.js';
import { counted } from '../../../text/wording.js';
import { labelDeadline } from '../unlabelled-failure.js';
import {
  acquittalOf,
  type Failure,
  failuresAgainst,
  type History,
  isExcused,
  isProvenFaultOf,
} from './history.js';

/** A partition that has failed often enough to be taken out of service. */
export interface Due {
  partition: string;
  /** A suspect is held for a probe, since it has only failed together with other cubes. */
  as: 'quarantined' | 'suspect';
  cause: string;
  /** The end of a taint that only sends the job's next attempt elsewhere. */
  briefUntil?: number;
}

/** The most nodes in quarantine at a time, so that a cloud-wide fault cannot empty the fleet. */
export function quarantineLimit(fleetNodes: number, sliceNodes: number): number {
  return Math.floor(Math.min(Math.max(fleetNodes / 10, sliceNodes), fleetNodes / 2));
}

/** The partitions that this failure has yet to take out of service, with the likeliest culprit first. */
export function dueAfter(failure: Failure, history: History, policy: Policy): Due[] {
  const due = overThreshold(failure, history, policy);
  const { when, partitions, pending = [], at } = failure;
  const isBrief = policy.taintFailedPartitions && when === 'forming' && partitions.length === 1;
  if (due.length > 0 || !isBrief || isExcused(failure)) return due;
  return pending.map((partition) => ({
    partition,
    as: 'quarantined',
    cause: `Slice ${failure.slice} failed to form on partition ${partition}: ${failure.message}`,
    briefUntil: labelDeadline(at),
  }));
}

function overThreshold(failure: Failure, history: History, policy: Policy): Due[] {
  const threshold = {
    forming: policy.quarantineAfter,
    running: policy.quarantineAfterRunFailures,
    // Its cube had reached a threshold before it was probed.
    probe: 1,
  }[failure.when];
  if (threshold === 0 || !isQuarantineOn(policy)) return [];
  return (failure.pending ?? [])
    .map((partition) => ({ partition, against: failuresAgainst(history, partition, failure.when) }))
    .filter(({ against }) => against.length >= threshold && against.includes(failure))
    .sort((a, b) => b.against.length - a.against.length)
    .map(({ partition, against }) => ({
      partition,
      as: isProvenFaultOf(failure, partition) || policy.maxProbes === 0 ? 'quarantined' : 'suspect',
      cause: `partition ${partition} ${describeFailures(failure, against.length)}`,
    }));
}

/** It doubles with each earlier quarantine that the history still holds. */
export function quarantineDuration(partition: string, history: History, policy: Policy): number {
  const earlier = history.quarantines.filter(
    (past) => past.partition === partition && !acquittalOf(history, past),
  ).length;
  const first = policy.quarantineDurationMs;
  return Math.max(first, Math.min(first * 2 ** earlier, policy.maxQuarantineDurationMs));
}

function describeFailures({ when, slice, message, blame }: Failure, count: number): string {
  if (when === 'probe') return `failed a probe by itself, as Slice ${slice}: ${message}`;
  const how = when === 'forming' ? 'in a row that failed to form' : 'that failed after forming';
  const evidence = blame ? `, and ${blame.evidence}` : '';
  return `was in ${counted(count, 'Slice')} ${how}${evidence}, last ${slice}: ${message}`;
}
