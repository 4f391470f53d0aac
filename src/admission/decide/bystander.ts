import { isTrue } from '../../conditions/conditions.js';
import { hasFinalizer, hasReservation } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';
import { DEAD_HOST_CONDITION } from './dead-host.js';
import { REPAIR_CONDITION } from './repair/condition.js';

/**
 * No rule has anything to do for this Workload, unless it owns a Slice: it awaits no verdict, and
 * carries nothing that we might take back. A long queue is made of these, whoever's check they name.
 */
export function isBystander(workload: Workload): boolean {
  const { admissionChecks = [], conditions } = workload.status ?? {};
  const annotations = Object.keys(workload.metadata.annotations ?? {});
  return !(
    admissionChecks.some(({ state }) => state === 'Ready' || hasReservation(workload)) ||
    hasFinalizer(workload) ||
    isTrue(conditions, REPAIR_CONDITION) ||
    isTrue(conditions, DEAD_HOST_CONDITION) ||
    annotations.some((key) => key.startsWith('slicegate.dev/'))
  );
}
