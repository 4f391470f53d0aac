import type { KubeObject, Resource } from '../kube/types.js';
import type { Policy } from './policy.js';
import { booleanValue, countValue, durationValue, positiveDurationValue } from './values.js';

export const POLICY_GROUP = 'slicegate.dev';

export interface SlicePolicy extends KubeObject {
  spec?: Record<string, string | number | boolean>;
}

export const SLICE_POLICIES: Resource<SlicePolicy> = {
  apiVersion: `${POLICY_GROUP}/v1alpha1`,
  kind: 'SlicePolicy',
  plural: 'slicepolicies',
};

/** The fields of a SlicePolicy. Each sets one option, and is read as its flag is. */
export const POLICY_FIELDS: Record<
  string,
  { option: keyof Policy; read: (text: string) => number | boolean }
> = {
  activationTimeout: { option: 'activationTimeoutMs', read: positiveDurationValue },
  creationFailureTimeout: { option: 'creationFailureTimeoutMs', read: positiveDurationValue },
  retryDelayOnSliceFailure: { option: 'retryDelayMs', read: durationValue },
  maxRetries: { option: 'maxRetries', read: countValue },
  unknownHealthGrace: { option: 'unknownHealthGraceMs', read: durationValue },
  podStartGrace: { option: 'podStartGraceMs', read: durationValue },
  deadHostGrace: { option: 'deadHostGraceMs', read: durationValue },
  drainTimeout: { option: 'drainTimeoutMs', read: durationValue },
  reportWorkloadAnnotations: { option: 'reportAnnotations', read: booleanValue },
  repairTimeout: { option: 'repairTimeoutMs', read: durationValue },
  moveFailedSlices: { option: 'moveFailedSlices', read: booleanValue },
  keepQueuePosition: { option: 'keepQueuePosition', read: booleanValue },
  reuseSlices: { option: 'reuseSlices', read: booleanValue },
  idleSliceTtl: { option: 'idleSliceTtlMs', read: durationValue },
};

/** The options that these fields set. It throws for a bad value, and passes over an unknown field. */
export function optionsIn(spec: SlicePolicy['spec'] = {}): Partial<Policy> {
  const options = Object.entries(POLICY_FIELDS)
    .filter(([field]) => spec[field] !== undefined)
    .map(([field, { option, read }]) => {
      try {
        return [option, read(String(spec[field]))] as const;
      } catch (error) {
        throw new Error(`spec.${field} is invalid. ${(error as Error).message}`, { cause: error });
      }
    });
  return Object.fromEntries(options);
}
