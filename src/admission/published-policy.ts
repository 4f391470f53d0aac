import { findCondition, withoutOwnCondition, withOwnCondition } from '../conditions/conditions.js';
import { DEFAULT_POLICY, type Policy } from '../config/policy.js';
import type { AdmissionCheck } from '../workload/workload.js';
import { CHECK_POLICY_CONDITION } from './check-policy.js';

/**
 * The leader keeps its policy in this condition of our AdmissionChecks, as JSON in the message. The
 * commands read it there when they cannot read the flags of a Deployment.
 */
export const POLICY_CONDITION = 'SlicegatePolicy';

/** About 139 years in milliseconds. A much larger duration would give deadlines that are no dates. */
const LARGEST_NUMBER = 2 ** 42;

/** The check with this policy on it. It is the same object if it has it already. */
export function withPolicy(check: AdmissionCheck, policy: Policy, now: number): AdmissionCheck {
  const [type, message] = [POLICY_CONDITION, JSON.stringify(policy, Object.keys(policy).sort())];
  return withOwnCondition(check, { type, status: 'True', reason: 'Published', message }, now);
}

/** The check with no policy on it. It is the same object if it has none. */
export function withoutPolicy(check: AdmissionCheck): AdmissionCheck {
  return withoutOwnCondition(withoutOwnCondition(check, CHECK_POLICY_CONDITION), POLICY_CONDITION);
}

/**
 * The policy on a check, or undefined if it has none that can be read. An option that is missing or
 * invalid has its default, so that one release can read what another one published.
 */
export function publishedPolicy(check: AdmissionCheck): Policy | undefined {
  const stored = parseObject(findCondition(check.status?.conditions, POLICY_CONDITION)?.message);
  if (!stored) return undefined;
  const valid = Object.entries(stored).filter(
    ([option, value]) =>
      // An option with no default is a duration.
      typeof value === typeof (DEFAULT_POLICY[option as keyof Policy] ?? 0) &&
      (typeof value !== 'number' || (value >= 0 && value <= LARGEST_NUMBER)),
  );
  return { ...DEFAULT_POLICY, ...Object.fromEntries(valid) };
}

function parseObject(text = ''): object | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === 'object' && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}
