export interface Condition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

export type WantedCondition = Omit<Condition, 'lastTransitionTime'>;
type Conditions = readonly Condition[] | undefined;
type Conditioned = { status?: { conditions?: Condition[] } };

export function findCondition(conditions: Conditions, type: string): Condition | undefined {
  return conditions?.find((condition) => condition.type === type);
}

export function isTrue(conditions: Conditions, type: string): boolean {
  return findCondition(conditions, type)?.status === 'True';
}

/** Timestamps are no difference. */
export function sameCondition(a: WantedCondition | undefined, b: WantedCondition): boolean {
  return (
    a?.status === b.status &&
    a.reason === b.reason &&
    a.message === b.message &&
    a.observedGeneration === b.observedGeneration
  );
}

/** A new list, with the others and the order kept. The time moves only when the status does. */
export function setCondition(
  conditions: Conditions,
  wanted: WantedCondition,
  now: number,
): Condition[] {
  const stored = findCondition(conditions, wanted.type);
  const lastTransitionTime =
    stored?.status === wanted.status ? stored.lastTransitionTime : timestamp(now);
  const next = { ...wanted, lastTransitionTime };
  if (!stored) return [...(conditions ?? []), next];
  return conditions!.map((condition) => (condition === stored ? next : condition));
}

export function removeCondition(conditions: Conditions, type: string): Condition[] {
  return (conditions ?? []).filter((condition) => condition.type !== type);
}

/** For an object whose status is its conditions. Both return the same object if nothing changes. */
export function withOwnCondition<T extends Conditioned>(
  object: T,
  wanted: WantedCondition,
  now: number,
): T {
  const conditions = object.status?.conditions;
  if (sameCondition(findCondition(conditions, wanted.type), wanted)) return object;
  return { ...object, status: { conditions: setCondition(conditions, wanted, now) } };
}

export function withoutOwnCondition<T extends Conditioned>(object: T, type: string): T {
  const conditions = object.status?.conditions;
  if (!findCondition(conditions, type)) return object;
  return { ...object, status: { conditions: removeCondition(conditions, type) } };
}

/** Whole seconds, as the API server writes them. */
export function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, 'Z');
}

/** Milliseconds since the epoch, or undefined for a missing or malformed timestamp. */
export function timeOf(stamp: string | undefined): number | undefined {
  const ms = Date.parse(stamp ?? '');
  return Number.isNaN(ms) ? undefined : ms;
}

/** A stored list of conditions or check entries, made safe to walk with no entry moved. */
export function objectsIn<T extends object>(list: T[] | undefined): T[] | undefined {
  return Array.isArray(list) ? list.map((entry) => entry ?? ({} as T)) : undefined;
}
