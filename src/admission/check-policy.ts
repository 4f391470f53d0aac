import { findCondition, withoutOwnCondition, withOwnCondition } from '../conditions/conditions.js';
import type { Policy } from '../config/policy.js';
import {
  optionsIn,
  POLICY_FIELDS,
  POLICY_GROUP,
  type SlicePolicy,
} from '../config/slice-policy.js';
import type { AdmissionCheck } from '../workload/workload.js';

// The leader copies each SlicePolicy into a condition of the checks that name it, and everything
// else reads it there. So a running job keeps its policy when the SlicePolicy is deleted or cannot
// be read, across restarts too, and the commands need no right to read SlicePolicies.

/** Its message is JSON: the SlicePolicy's `name` and its `spec`. */
export const CHECK_POLICY_CONDITION = 'SlicePolicy';
export const BAD_PARAMETERS = 'BadParametersRef';

/** The policy of one Workload, or of one check. */
export interface GoverningPolicy {
  policy: Policy;
  /** The check whose SlicePolicy governs, and that SlicePolicy. Both are undefined if flags alone do. */
  check?: string;
  slicePolicy?: string;
  /** The options that the SlicePolicy sets. */
  overrides: Partial<Policy>;
  /** Why the Workload must not start. One that runs goes on under the last policy that was read. */
  obstacle?: string;
}

/** Parameters of another API group are not ours, and are ignored. */
export function namesSlicePolicy({ spec }: AdmissionCheck): boolean {
  return spec.parameters?.apiGroup === POLICY_GROUP;
}

/** Of several checks that name a SlicePolicy, the first by name governs. Any that is broken blocks. */
export function governingPolicy(checks: AdmissionCheck[], flags: Policy): GoverningPolicy {
  const naming = checks
    .filter(namesSlicePolicy)
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  const [check] = naming;
  if (!check) return { policy: flags, overrides: {} };
  const { name: slicePolicy = check.spec.parameters!.name, overrides = {} } = copyOn(check) ?? {};
  const obstacle = naming.map(obstacleOn).find(Boolean);
  return {
    policy: { ...flags, ...overrides },
    check: check.metadata.name,
    slicePolicy,
    overrides,
    obstacle,
  };
}

/** The check with a copy of this SlicePolicy, or with none. It is the same object if nothing changes. */
export function withSlicePolicy(
  check: AdmissionCheck,
  source: SlicePolicy | undefined,
  now: number,
): AdmissionCheck {
  if (!source) return withoutOwnCondition(check, CHECK_POLICY_CONDITION);
  const copy = { name: source.metadata.name, spec: source.spec };
  const message = JSON.stringify(copy, ['name', 'spec', ...Object.keys(POLICY_FIELDS)]);
  const type = CHECK_POLICY_CONDITION;
  return withOwnCondition(check, { type, status: 'True', reason: 'InForce', message }, now);
}

function copyOn(check: AdmissionCheck): { name: string; overrides: Partial<Policy> } | undefined {
  const text = findCondition(check.status?.conditions, CHECK_POLICY_CONDITION)?.message;
  if (text === undefined) return undefined;
  try {
    const { name, spec } = JSON.parse(text) as { name: string } & Pick<SlicePolicy, 'spec'>;
    return { name, overrides: optionsIn(spec) };
  } catch {
    return undefined;
  }
}

function obstacleOn(check: AdmissionCheck): string | undefined {
  const { name } = check.spec.parameters!;
  const active = findCondition(check.status?.conditions, 'Active');
  if (active?.reason === BAD_PARAMETERS)
    return `AdmissionCheck ${check.metadata.name}: ${active.message}`;
  return copyOn(check)?.name === name ? undefined : `slicegate has yet to read SlicePolicy ${name}`;
}
