import { counted } from '../../text/wording.js';
import {
  MIN_REPLICAS_ANNOTATION,
  readMinReplicas,
  readRecovery,
  RECOVERY_ANNOTATION,
} from '../../workload/recovery.js';
import { crashWarnings, jobRepairFindings } from './failure-policies.js';
import { annotationPath, quoted } from '../job/fields.js';
import { error, type Finding, warning } from '../findings.js';
import type { Layout } from '../job/layout.js';
import { annotationOf, type JobPodSet } from '../job/demands.js';
import type { Reader } from '../job/reader.js';

const LONGEST_QUICK_GRACE_SECONDS = 60;

/** What keeps a template's pods from recovering as it asks, given the `pods` of one Slice. */
export function recoveryFindings(
  podSet: JobPodSet,
  layout: Layout,
  job: Reader,
  pods: number,
): Finding[] {
  const optIn = annotationPath(podSet.path, RECOVERY_ANNOTATION);
  const recovery = readRecovery({ metadata: podSet.template.metadata });
  if (!recovery) {
    const written = quoted(annotationOf(podSet, RECOVERY_ANNOTATION));
    return [error(optIn, `${written} is no way to recover; write repair or evict`)];
  }
  const ofAnnotations = [...misplacedWarnings(podSet, job), ...minReplicasErrors(podSet, layout)];
  if (recovery === 'evict')
    return [
      ...ofAnnotations,
      ...(layout.batchJob ? crashWarnings(job, layout.batchJob, pods) : []),
    ];
  return [
    ...ofAnnotations,
    ...(layout.batchJob ? jobRepairFindings(job, layout.batchJob, pods) : []),
    ...(layout.repairFindings?.(optIn) ?? []),
    ...graceWarnings(podSet, job),
  ];
}

function misplacedWarnings(podSet: JobPodSet, job: Reader): Finding[] {
  return [RECOVERY_ANNOTATION, MIN_REPLICAS_ANNOTATION]
    .filter((key) => annotationOf(podSet, key) === undefined)
    .flatMap((key) => {
      const misplaced = job.annotationAbove(podSet.path, key);
      const message = 'this annotation is not read here; move it to the pod template';
      return misplaced ? warning(misplaced, message) : [];
    });
}

function minReplicasErrors(podSet: JobPodSet, layout: Layout): Finding[] {
  const written = annotationOf(podSet, MIN_REPLICAS_ANNOTATION);
  if (written === undefined) return [];
  const refuse = (message: string): Finding[] => [
    error(annotationPath(podSet.path, MIN_REPLICAS_ANNOTATION), message),
  ];
  const { metadata } = podSet.template;
  if (layout.workloadPerReplica)
    return refuse(
      'each replica here is a Workload of its own, so the others run on without it anyway; remove this annotation',
    );
  if (readRecovery({ metadata }) !== 'repair')
    return refuse(
      `only a job that is repaired can run on with fewer replicas; add ${RECOVERY_ANNOTATION}: repair, or remove this annotation`,
    );
  const least = readMinReplicas({ metadata });
  if (!least)
    return refuse(
      `${quoted(written)} is no number of replicas; write a whole number, 1 or more, such as "3"`,
    );
  // A TrainJob's replicas are in its runtime, and a job that is scaled to 0 has yet to name its own.
  const replicas = layout.replicas ? layout.replicas.value : layout.partial ? undefined : 1;
  if (!replicas || least <= replicas) return [];
  return refuse(
    `${least} replicas can never run, since these pods make ${counted(replicas, 'Slice')}; write ${replicas} or less`,
  );
}

function graceWarnings({ path }: JobPodSet, job: Reader): Finding[] {
  const grace = [...path, 'spec', 'terminationGracePeriodSeconds'];
  const seconds = job.count(grace) ?? 0;
  if (seconds <= LONGEST_QUICK_GRACE_SECONDS) return [];
  const message = `a pod that hangs on a failed Slice holds up the repair for ${seconds} s; lower this to ${LONGEST_QUICK_GRACE_SECONDS} or less`;
  return [warning(grace, message)];
}
