import { timestamp } from '../../../conditions/conditions.js';
import { listSome } from '../../../text/wording.js';
import { describeReplicas, leastOf } from '../replicas/elastic.js';
import { describeRepair } from '../replicas/record.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { ongoing, type PodSetRepairs } from './repairs.js';

/** The check's message while repairs go on. `deadline` is when they would end in an eviction. */
export function describeRepairs(
  repairs: PodSetRepairs[],
  deadline: number | undefined,
  { repairRefusal }: WorkloadSnapshot,
): string {
  const counts = repairs
    .filter(({ tolerance }) => tolerance > 0)
    .map((one) => {
      const total = one.replicas.length;
      const least = leastOf(one.replicas[0]!.demand)!;
      const running = least + one.tolerance - ongoing(one).length;
      return `${describeReplicas({ running, total })} run, and the job needs ${least}`;
    });
  const steps = repairs
    .flatMap(ongoing)
    .map(({ repair, detail }) => describeRepair(repair) + (detail ? ` (${detail})` : ''));
  const sentences = [
    ...counts,
    listSome(steps, 3, '; '),
    repairRefusal && `It cannot go on, because ${repairRefusal}`,
    deadline && `The job is restarted unless that is over by ${timestamp(deadline)}`,
  ];
  return sentences.filter(Boolean).join('. ');
}
