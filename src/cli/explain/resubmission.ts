import { FAILURE_CONDITION } from '../../admission/decide/status.js';
import { fillFinding, readDemands } from '../../workload/demands.js';
import { jobName, ownerOfWorkload, trueCondition } from '../inspect/workload-state.js';
import type { NextStep, NextStepInput } from './step.js';

export function findingsOf({ workload, policy }: NextStepInput): string[] {
  const { demands, findings } = readDemands(workload, policy);
  return [...findings, ...demands.flatMap((demand) => fillFinding(workload, demand) ?? [])];
}

/** A mistake in the job needs a new job. For any other cause, a new Workload is enough. */
export function resubmission(input: NextStepInput, lead: string): Omit<NextStep, 'summary'> {
  const { workload, snapshot, plan } = input;
  const { name, namespace = '' } = workload.metadata;
  const owner = ownerOfWorkload(workload);
  const isMisconfigured =
    trueCondition(workload, FAILURE_CONDITION)?.reason === 'ConfigurationFailure' ||
    (plan?.verdict?.state === 'Rejected' && plan.verdict.failure === 'ConfigurationFailure');
  const needsNewJob = isMisconfigured || findingsOf(input).length > 0;
  if (!owner || needsNewJob) return newJob(input, lead);
  return {
    next: `${lead} To resubmit it, fix the cause and delete the Workload; Kueue makes a new one.`,
    commands: [snapshot.kubectl('delete', 'workload', name, '-n', namespace)],
  };
}

export function newJob(
  { workload, snapshot }: NextStepInput,
  lead: string,
): Omit<NextStep, 'summary'> {
  const { name, namespace = '' } = workload.metadata;
  const owner = ownerOfWorkload(workload);
  const target = owner ? [jobName(owner)] : ['workload', name];
  return {
    next: `${lead} To resubmit it, fix the cause (slicegate check FILE tests a manifest), delete the ${owner?.kind ?? 'Workload'}, and apply the manifest again.`,
    commands: [snapshot.kubectl('delete', ...target, '-n', namespace)],
  };
}
