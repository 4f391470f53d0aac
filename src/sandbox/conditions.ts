import type { Condition, WantedCondition } from '../conditions/conditions.js';

// The stand-ins keep helpers of their own, so that they cannot share a mistake with the controller.

export interface HasConditions {
  status?: { conditions?: Condition[] };
}

export function now(): string {
  return `${new Date().toISOString().slice(0, 19)}Z`;
}

export function conditionOf(
  object: HasConditions | undefined,
  type: string,
): Condition | undefined {
  return object?.status?.conditions?.find((condition) => condition.type === type);
}

export function holds(object: HasConditions | undefined, type: string): boolean {
  return conditionOf(object, type)?.status === 'True';
}

/** Changes `draft` in place. The time moves only with the status. */
export function putCondition(draft: HasConditions, wanted: WantedCondition): void {
  const stored = conditionOf(draft, wanted.type);
  const lastTransitionTime = stored?.status === wanted.status ? stored.lastTransitionTime : now();
  if (stored) Object.assign(stored, wanted, { lastTransitionTime });
  else ((draft.status ??= {}).conditions ??= []).push({ ...wanted, lastTransitionTime });
}
