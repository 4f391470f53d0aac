import {
  findCondition,
  sameCondition,
  type WantedCondition,
} from '../../../conditions/conditions.js';
import { listSome } from '../../../text/wording.js';
import type { Workload } from '../../../workload/workload.js';
import { hasRoomFor } from '../status.js';
import { describeRepair, hasMoved, isOpen, repairsOf } from '../replicas/record.js';

/** It is True during a repair, with the step as its reason. Afterwards its reason is the outcome. */
export const REPAIR_CONDITION = 'TPUSliceRepair';

/** The condition that the stored repairs call for, unless the Workload has it already. */
export function repairConditionFor(workload: Workload): WantedCondition | undefined {
  const stored = findCondition(workload.status?.conditions, REPAIR_CONDITION);
  const wanted = summaryOf(workload, stored?.status === 'True');
  if (!wanted || !hasRoomFor(workload.status?.conditions, REPAIR_CONDITION)) return undefined;
  const condition = {
    type: REPAIR_CONDITION,
    observedGeneration: stored?.observedGeneration,
    ...wanted,
  };
  return sameCondition(stored, condition) ? undefined : condition;
}

function summaryOf(
  workload: Workload,
  wasRepairing: boolean,
): Omit<WantedCondition, 'type'> | undefined {
  const repairs = repairsOf(workload);
  const open = repairs.filter(isOpen);
  if (open[0])
    return {
      status: 'True',
      reason: open[0].step,
      message: listSome(open.map(describeRepair), 3, '; '),
    };
  const [last] = repairs.toSorted((a, b) => b.endedAt! - a.endedAt!);
  if (last) {
    const where = hasMoved(last) ? 'on spare partitions' : 'in place';
    return {
      status: 'False',
      reason: 'Repaired',
      message: `Repaired ${last.slice} (${last.cause}) ${where}`,
    };
  }
  return wasRepairing
    ? {
        status: 'False',
        reason: 'Abandoned',
        message: 'The job was evicted or ended during a repair',
      }
    : undefined;
}
