import { isTrue } from '../../../conditions/conditions.js';
import { workloadKey } from '../../../workload/key.js';
import { isBroken, readyCondition } from '../../../slice/phase.js';
import { partitionsOfSlice, type Slice } from '../../../slice/slice.js';
import { stageOf } from '../../../workload/lifecycle.js';
import { FAILURE_CONDITION, hasRoomFor } from '../status.js';
import { type Incident, isLabelled } from './blame.js';
import { type Failure, failuresOf } from './history.js';
import type { Crash, HardwareSnapshot, Steps } from './plan.js';

/** A Slice that is being deleted passes through other states that are not ready, too. */
export function showsFailure(slice: Slice): boolean {
  return isBroken(slice) || readyCondition(slice)?.reason === 'FAILED';
}

/** A fault that GKE marks just after a job has died is a failure under that job, and its cause of death. */
export function explainCrashes(snapshot: HardwareSnapshot): Steps {
  const causes = new Map<string, NonNullable<Steps['causesOfDeath']>[number]>();
  const incidents: Incident[] = [];
  for (const crash of snapshot.crashes) {
    const { slice, workload } = crash;
    if (!snapshot.isReported(slice)) incidents.push(...incidentIn(crash, snapshot));
    const failure = failuresUnder(slice, snapshot).find(({ uid }) => uid === slice.metadata.uid);
    const { conditions } = workload.status ?? {};
    const isSilent =
      !isTrue(conditions, FAILURE_CONDITION) && hasRoomFor(conditions, FAILURE_CONDITION);
    if (failure && isSilent && !crash.isGone && stageOf(workload) === 'finished')
      causes.set(workload.metadata.uid, {
        workload,
        message: `Slice ${failure.slice} failed as the job ended: ${failure.message}`,
      });
  }
  return { incidents, causesOfDeath: [...causes.values()] };
}

function incidentIn({ slice, workload, at }: Crash, snapshot: HardwareSnapshot): Incident[] {
  const incident = { slice, when: 'running', workload: workloadKey(workload.metadata) } as const;
  if (showsFailure(slice)) return [incident];
  // With reuse off, the Slice is deleted before GKE can mark it, and only the label tells.
  const unhealthy = partitionsOfSlice(slice.spec).find((partition) =>
    isLabelled(partition, 'UNHEALTHY', snapshot.cluster),
  );
  const isNextJobs = failuresUnder(slice, snapshot).some(
    (failure) => failure.when === 'running' && failure.at >= at,
  );
  return unhealthy && !isNextJobs
    ? [{ ...incident, message: `GKE labelled partition ${unhealthy} UNHEALTHY` }]
    : [];
}

function failuresUnder({ spec }: Slice, { history }: HardwareSnapshot): Failure[] {
  return partitionsOfSlice(spec).flatMap((partition) => failuresOf(history, partition));
}
