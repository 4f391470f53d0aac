import { keyOf } from '../../kube/types.js';
import type { Workload } from '../../workload/workload.js';
import type { Context } from '../context.js';
import {
  isOpen,
  RECORD_ANNOTATION,
  recordOf,
  type Repair,
  REPAIR_STEPS,
} from '../decide/replicas/record.js';
import type { EventRecorder } from './event-recorder.js';

/** Tells the log, Events and metrics what a write of the record has changed. */
export function reportRepairs(
  before: Workload,
  after: Workload,
  { clock, log, observer }: Context,
  recorder: EventRecorder,
): void {
  if (
    before.metadata.annotations?.[RECORD_ANNOTATION] ===
    after.metadata.annotations?.[RECORD_ANNOTATION]
  )
    return;
  const [earlier, later] = [recordOf(before).repairs, recordOf(after).repairs];
  const isSame = (a: Repair, b: Repair): boolean =>
    a.slice === b.slice &&
    a.startedAt === b.startedAt &&
    (a.hosts === b.hosts || a.move?.hosts === b.hosts);
  const secondsOf = ({ startedAt }: Repair): number => Math.max(0, clock.now() - startedAt) / 1000;
  const workload = keyOf(after.metadata);

  for (const repair of later) {
    const was = earlier.find((one) => isSame(one, repair));
    const { slice, cause, step, isRestart } = repair;
    if (was && was.step === step && isOpen(was) === isOpen(repair)) continue;
    log.info({ workload, slice, step: isOpen(repair) ? step : 'Repaired' }, 'a repair went on');
    if (isRestart) continue;
    const seconds = secondsOf(repair);
    observer.onRepair?.(isOpen(repair) ? { step, seconds } : { outcome: 'repaired', seconds });
    if (!was)
      recorder.warn(
        after,
        'SliceRepairStarted',
        `Repairing ${slice} (${cause}); the job stays admitted`,
      );
    else if (isOpen(repair))
      recorder.note(after, 'SliceRepairStep', `Repairing ${slice}: ${REPAIR_STEPS[step]}`);
    else recorder.note(after, 'SliceRepaired', `Repaired ${slice} in ${Math.round(seconds)}s`);
  }
  for (const repair of earlier.filter((one) => isOpen(one) && !one.isRestart))
    if (!later.some((one) => isSame(repair, one)))
      observer.onRepair?.({ outcome: 'evicted', seconds: secondsOf(repair) });
}
