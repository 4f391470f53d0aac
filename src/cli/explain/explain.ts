import { reportAssignment, storedReport } from '../../admission/decide/annotations.js';
import { FAILURE_CONDITION } from '../../admission/decide/status.js';
import { assess } from '../../admission/decide/waiting.js';
import { findCondition } from '../../conditions/conditions.js';
import { SLICES } from '../../slice/slice.js';
import { assignedPods, domainsOf } from '../../workload/assignment.js';
import { readDemands } from '../../workload/demands.js';
import { hasReservation } from '../../workload/lifecycle.js';
import { ADMISSION_CHECKS, type Workload } from '../../workload/workload.js';
import { hides } from '../inspect/reader.js';
import {
  ownerOfWorkload,
  slicesNeeded,
  type WorkloadState,
  workloadStateOf,
} from '../inspect/workload-state.js';
import { stampOf } from '../inspect/time.js';
import { describeAction } from './actions.js';
import type { Explanation, PodSets } from './explanation.js';
import { planWorkload, type PlannedWorkload, type CommandSnapshot } from './plan.js';
import { nextStepOf } from './next-step.js';
import { type Queues, quotaOf } from './quota.js';
import { slicesOf } from './slices.js';

export function explain(workload: Workload, queues: Queues, scene: CommandSnapshot): Explanation {
  const planned = planWorkload(workload, scene);
  const { plan, subject, deadline } = planned;
  const state = workloadStateOf(workload);
  const decision = plan
    ? {
        rule: plan.rule,
        reason: plan.reason,
        verdict: plan.verdict?.state ?? null,
        actions: plan.actions.flatMap((action) => describeAction(action, workload)),
      }
    : null;
  const { summary, next } = nextStepOf(state, { ...planned, workload, decision, queues, scene });
  return {
    namespace: subject.namespace,
    name: workload.metadata.name,
    owner: ownerOfWorkload(workload),
    state,
    summary,
    quota: quotaOf(workload, queues),
    checks: (workload.status?.admissionChecks ?? []).map((entry) => ({
      name: entry.name,
      ours: hides(scene.gaps, ADMISSION_CHECKS) ? null : subject.checks.includes(entry),
      state: entry.state,
      since: stampOf(entry.lastTransitionTime),
      message: entry.message ?? '',
    })),
    placement: podSetsOf(workload, planned),
    slices: hides(scene.gaps, SLICES) ? null : slicesOf(planned, scene),
    lastFailure: lastFailureOf(workload),
    revisions: revisionsOf(state, planned),
    deadline: stampOf(deadline),
    decision,
    next,
  };
}

function podSetsOf(workload: Workload, { policy }: PlannedWorkload): PodSets[] {
  return readDemands(workload, policy).demands.map((demand) => {
    const podSets = demand.members.map(({ podSet }) => podSet);
    const domains = hasReservation(workload)
      ? podSets.flatMap((podSet) => domainsOf(workload, podSet).domains ?? [])
      : [];
    return {
      podSets: podSets.map(({ name }) => name),
      pods: podSets.reduce((sum, podSet) => sum + assignedPods(workload, podSet), 0),
      shape: demand.shape.name,
      slices: slicesNeeded(workload, demand),
      nodes: [...new Set(domains.map(({ hostname }) => hostname))],
    };
  });
}

function lastFailureOf(workload: Workload): Explanation['lastFailure'] {
  const failure = findCondition(workload.status?.conditions, FAILURE_CONDITION);
  if (!failure) return null;
  const recovered = failure.status !== 'True';
  const earlier = recovered ? /^Recovered from (\w+): (.*)$/s.exec(failure.message) : null;
  return {
    reason: earlier?.[1] ?? failure.reason,
    message: earlier?.[2] ?? failure.message,
    time: stampOf(failure.lastTransitionTime),
    recovered,
  };
}

/** The annotations are written in a quiet moment or not at all, so the target is worked out too. */
function revisionsOf(state: WorkloadState, planned: PlannedWorkload): Explanation['revisions'] {
  const { subject, policy, plan } = planned;
  const stored = storedReport(subject.workload);
  const found = state === 'pending' && plan?.verdict ? assess(subject, policy) : undefined;
  const wanted = found?.broken.length === 0 ? found.progress.map(({ wanted }) => wanted) : [];
  const target = reportAssignment(subject.workload, wanted).updateRevision ?? stored.updateRevision;
  return { current: stored.currentRevision ?? null, target: target ?? null };
}
