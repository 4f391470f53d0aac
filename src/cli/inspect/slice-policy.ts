import type { ClusterView } from '../../admission/observe/view.js';
import { POLICY_FIELDS } from '../../config/slice-policy.js';
import { formatDuration } from '../../text/wording.js';
import type { Workload } from '../../workload/workload.js';
import type { FoundPolicy, PolicySource } from './policy.js';

/** The options that a SlicePolicy can set, as they are in force. It is part of the JSON output. */
export interface PolicyReport {
  /** The governing check and its SlicePolicy. Both are null when the flags alone govern. */
  check: string | null;
  slicePolicy: string | null;
  /** Why the SlicePolicy cannot be had. The values are then the last that were read. */
  obstacle: string | null;
  fields: { field: string; value: string; source: 'slice-policy' | PolicySource }[];
}

/** `found`, with the Workload's SlicePolicy laid over it. */
export function underSlicePolicy<Found extends FoundPolicy & { view: ClusterView }>(
  found: Found,
  workload: Workload | undefined,
): Found {
  return {
    ...found,
    policy: found.view.policyOf(workload?.status?.admissionChecks ?? [], found.policy).policy,
  };
}

export function policyReport(
  checks: { name: string }[],
  found: FoundPolicy & { view: ClusterView },
): PolicyReport {
  const {
    policy,
    overrides,
    check = null,
    slicePolicy = null,
    obstacle = null,
  } = found.view.policyOf(checks, found.policy);
  const fields = Object.entries(POLICY_FIELDS).map(([field, { option }]) => {
    // Only the creation failure timeout can be unset, and it then stands for the activation timeout.
    const value = policy[option] ?? policy.activationTimeoutMs;
    return {
      field,
      value: option.endsWith('Ms') ? formatDuration(Number(value)) : String(value),
      source: option in overrides ? ('slice-policy' as const) : found.policySource,
    };
  });
  return { check, slicePolicy, obstacle, fields };
}

/** There are no lines for a policy that the flags alone make. */
export function describePolicy({ check, slicePolicy, fields }: PolicyReport): string[] {
  if (slicePolicy === null) return [];
  const listed = (isOwn: boolean): string =>
    fields
      .filter(({ source }) => (source === 'slice-policy') === isOwn)
      .map(({ field, value }) => `${field}=${value}`)
      .join(', ') || 'nothing';
  const rest = fields.some(({ source }) => source === 'defaults')
    ? 'Assumed defaults'
    : "From the controller's flags";
  return [
    `From SlicePolicy ${slicePolicy}, named by check ${check}: ${listed(true)}`,
    `${rest}: ${listed(false)}`,
  ];
}
