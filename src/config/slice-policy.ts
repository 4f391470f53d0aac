import type { KubeObject, Resource } from '../kube/types.js';
import { type Policy, rowsIn } from './policy.js';
import { fieldOf } from './row.js';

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
export const POLICY_FIELDS = Object.fromEntries(
  rowsIn('queue').map(([name, row]) => [
    fieldOf(row),
    { option: name as keyof Policy, read: row.kind.read },
  ]),
);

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
