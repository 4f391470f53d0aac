import { isDeepStrictEqual } from 'node:util';
import {
  type Condition,
  findCondition,
  isTrue,
  setCondition,
  timestamp,
} from '../../conditions/conditions.js';
import { cutToBytes, MESSAGE_LIMIT_BYTES } from '../../text/wording.js';
import type { CheckEntry, Workload } from '../../workload/workload.js';
import type { Verdict } from './plan.js';

/** Kueue drops a Retry or Rejected message at once, so the cause is kept in this condition. */
export const FAILURE_CONDITION = 'TPUSliceFailure';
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

  // Both outlive Kueue's reset, and would be served again.
  delete entry.podSetUpdates;
  delete entry.requeueAfterSeconds;
  if (verdict.state === 'Ready' && verdict.podSetUpdates.length > 0)
    entry.podSetUpdates = verdict.podSetUpdates;
  if (verdict.state === 'Retry') entry.requeueAfterSeconds = verdict.delaySeconds;
  return entry;
}

function conditionsFor(workload: Workload, verdict: Verdict, now: number): Condition[] | undefined {
  const conditions = workload.status?.conditions;
  const base = { type: FAILURE_CONDITION, observedGeneration: workload.metadata.generation };
  if (verdict.state === 'Retry' || verdict.state === 'Rejected') {
    const hasRoom =
      findCondition(conditions, FAILURE_CONDITION) ?? (conditions?.length ?? 0) < MOST_CONDITIONS;
    if (!hasRoom) return conditions;
    return setCondition(
      conditions,
      { ...base, status: 'True', reason: verdict.failure, message: verdict.message },
      now,
    );
  }
  if (verdict.state === 'Pending' || !isTrue(conditions, FAILURE_CONDITION)) return conditions;
  const last = findCondition(conditions, FAILURE_CONDITION)!;
  const message = cutToBytes(`Recovered from ${last.reason}: ${last.message}`, MESSAGE_LIMIT_BYTES);
  return setCondition(conditions, { ...base, status: 'False', reason: 'Recovered', message }, now);
}
