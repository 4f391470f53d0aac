import { isDeepStrictEqual } from 'node:util';
import {
  type Condition,
  findCondition,
  isTrue,
  removeCondition,
  setCondition,
  timeOf,
  timestamp,
  type WantedCondition,
} from '../../conditions/conditions.js';
import { cutToBytes, MESSAGE_LIMIT_BYTES } from '../../text/wording.js';
import type { CheckEntry, Workload } from '../../workload/workload.js';
import type { MissingPods, Verdict } from './plan.js';
import type { CreateFailure } from './snapshot.js';

/** Kueue drops a Retry or Rejected message at once, so the cause is kept in this condition. */
export const FAILURE_CONDITION = 'TPUSliceFailure';
/** It is there only while the create of a Slice keeps failing. */
export const CREATE_FAILURE_CONDITION = 'TPUSliceCreateFailure';
/** It is there only during a wait that ends in Retry. Its message is the deadline, and nothing else. */
export const DEADLINE_CONDITION = 'TPUSliceDeadline';
/** It is there only while a job holds Slices and lacks pods. Its time is when the reason was first seen. */
export const PODS_MISSING_CONDITION = 'TPUSlicePodsMissing';
/** A stored format, which may never change: this, the failure's reason, a colon and its message. */
const RECOVERED_FROM = 'Recovered from ';
/** Kueue's schema refuses a status with more, which would block the verdict too. */
const MOST_CONDITIONS = 16;

/** The Workload with the verdict in each of `checks`. It is the same object if it says so already. */
export function withVerdict(
  workload: Workload,
  checks: CheckEntry[],
  verdict: Verdict,
  now: number,
): Workload {
  const stored = workload.status ?? {};
  const cut = { ...verdict, message: cutToBytes(verdict.message, MESSAGE_LIMIT_BYTES) };
  const isOurs = (entry: CheckEntry): boolean => checks.some(({ name }) => name === entry.name);
  const admissionChecks = stored.admissionChecks?.map((entry) =>
    isOurs(entry) ? entryFor(entry, cut, now) : entry,
  );
  const conditions = conditionsFor(workload, cut, now);
  if (isDeepStrictEqual([admissionChecks, conditions], [stored.admissionChecks, stored.conditions]))
    return workload;
  return { ...workload, status: { ...stored, admissionChecks, conditions } };
}

function entryFor(stored: CheckEntry, verdict: Verdict, now: number): CheckEntry {
  const entry = { ...stored, state: verdict.state, message: verdict.message };
  const moves = stored.state !== verdict.state;
  if (moves) entry.lastTransitionTime = timestamp(now);
  if (verdict.state === 'Ready') delete entry.retryCount;
  // Kueue refuses any change to the podSetUpdates of a check that stays Ready.
  if (!moves && verdict.state === 'Ready') return entry;

  // Kueue keeps these two fields when it resets a check, and would apply the old values again.
  delete entry.podSetUpdates;
  delete entry.requeueAfterSeconds;
  if (verdict.state === 'Ready' && verdict.podSetUpdates.length > 0)
    entry.podSetUpdates = verdict.podSetUpdates;
  if (verdict.state === 'Retry') entry.requeueAfterSeconds = verdict.delaySeconds;
  return entry;
}

function conditionsFor(workload: Workload, verdict: Verdict, now: number): Condition[] | undefined {
  let conditions = workload.status?.conditions;
  const failure = failureConditionFor(conditions, verdict);
  if (failure) conditions = withRoomFor(workload, conditions, failure, now);

  const { createFailure, deadline, missingPods } = 'failure' in verdict ? {} : verdict;
  const missing = findCondition(conditions, PODS_MISSING_CONDITION);
  if (missing && missing.reason !== missingPods?.reason)
    conditions = removeCondition(conditions, PODS_MISSING_CONDITION);
  const whileWaiting = {
    [PODS_MISSING_CONDITION]: missingPods,
    [CREATE_FAILURE_CONDITION]: createFailure && {
      reason: createFailure.refused ? 'Refused' : 'Failed',
      message: createFailure.message,
    },
    [DEADLINE_CONDITION]:
      deadline === undefined ? undefined : { reason: 'Waiting', message: timestamp(deadline) },
  };
  for (const [type, wanted] of Object.entries(whileWaiting)) {
    if (wanted)
      conditions = withRoomFor(workload, conditions, { type, status: 'True', ...wanted }, now);
    else if (findCondition(conditions, type)) conditions = removeCondition(conditions, type);
  }
  return conditions;
}

function failureConditionFor(
  conditions: Condition[] | undefined,
  verdict: Verdict,
): WantedCondition | undefined {
  const type = FAILURE_CONDITION;
  if ('failure' in verdict)
    return { type, status: 'True', reason: verdict.failure, message: verdict.message };
  if (verdict.state === 'Pending' || !isTrue(conditions, type)) return undefined;
  const last = findCondition(conditions, type)!;
  return {
    type,
    status: 'False',
    reason: 'Recovered',
    message: `${RECOVERED_FROM}${last.reason}: ${last.message}`,
  };
}

export function hasRoomFor(conditions: Condition[] | undefined, type: string): boolean {
  return (
    findCondition(conditions, type) !== undefined || (conditions?.length ?? 0) < MOST_CONDITIONS
  );
}

export function withCondition(workload: Workload, wanted: WantedCondition, now: number): Workload {
  const conditions = withRoomFor(workload, workload.status?.conditions, wanted, now);
  return { ...workload, status: { ...workload.status, conditions } };
}

/** Sets a condition of ours, unless the list is full. */
function withRoomFor(
  workload: Workload,
  conditions: Condition[] | undefined,
  wanted: WantedCondition,
  now: number,
): Condition[] | undefined {
  if (!hasRoomFor(conditions, wanted.type)) return conditions;
  const message = cutToBytes(wanted.message, MESSAGE_LIMIT_BYTES);
  const observedGeneration = workload.metadata.generation;
  return setCondition(conditions, { ...wanted, message, observedGeneration }, now);
}

export interface LastFailure {
  reason: string;
  message: string;
  /** When it happened or, if the job has recovered, when it did. */
  lastTransitionTime: string;
  recovered: boolean;
}

/** The last Retry or Rejected, as the failure condition stores it. */
export function lastFailureOf(workload: Workload): LastFailure | undefined {
  const stored = findCondition(workload.status?.conditions, FAILURE_CONDITION);
  if (!stored) return undefined;
  const { reason, message = '', lastTransitionTime } = stored;
  const recovered = stored.status !== 'True';
  if (!recovered || !message.startsWith(RECOVERED_FROM))
    return { reason, message, lastTransitionTime, recovered };
  const [earlierReason, ...rest] = message.slice(RECOVERED_FROM.length).split(': ');
  return { reason: earlierReason!, message: rest.join(': '), lastTransitionTime, recovered };
}

/** The failed create that the controller last reported, for a reader that lacks its memory. */
export function storedCreateFailure(workload: Workload): CreateFailure | undefined {
  const stored = findCondition(workload.status?.conditions, CREATE_FAILURE_CONDITION);
  const refused = stored?.reason === 'Refused';
  return stored && { message: stored.message, refused, at: Infinity, retryAt: 0 };
}

/** The deadline that the controller last reported, for a reader that lacks its policy. */
export function storedDeadline(workload: Workload): number | undefined {
  return timeOf(findCondition(workload.status?.conditions, DEADLINE_CONDITION)?.message);
}

/**
 * When pods were first seen to be missing for this reason. A cordon or a crashed pod leaves no time
 * in the cluster, so a grace that must run from such a cause runs from our own note of it.
 */
export function noticedAt(workload: Workload, reason: MissingPods['reason'], now: number): number {
  const { conditions } = workload.status ?? {};
  // With no room for the note, a grace that began anew on each pass would never end.
  if (!hasRoomFor(conditions, PODS_MISSING_CONDITION)) return 0;
  const stored = findCondition(conditions, PODS_MISSING_CONDITION);
  return timeOf(stored?.reason === reason ? stored.lastTransitionTime : timestamp(now)) ?? 0;
}
