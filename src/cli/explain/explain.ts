import { reportAssignment, storedReport } from '../../admission/decide/annotations.js';
import { lastFailureOf } from '../../admission/decide/status.js';
import { assess } from '../../admission/decide/waiting/assessment.js';
import { NODES } from '../../kube/resources.js';
import { SLICES } from '../../slice/slice.js';
import { assignedPods, domainsOf } from '../../workload/assignment.js';
import { readDemands } from '../../workload/demands.js';
import { hasEnded, hasReservation } from '../../workload/lifecycle.js';
import { PODS } from '../../workload/pod.js';
import { ADMISSION_CHECKS, type Workload } from '../../workload/workload.js';
import { lastEvictionOf } from '../inspect/evictions.js';
import { surveyPods } from '../inspect/pods.js';
import { hides } from '../inspect/reader.js';
import { surveyRepairs, surveyReplicas } from '../inspect/repairs.js';
import {
  ownerOfWorkload,
  slicesNeeded,
  type WorkloadState,
  workloadStateOf,
} from '../inspect/workload-state.js';
import { policyReport, underSlicePolicy } from '../inspect/slice-policy.js';
import { stampOf } from '../inspect/time.js';
import { describeAction } from './actions.js';
import type { Explanation, PodSets } from './explanation.js';
import { planWorkload, type PlannedWorkload, type CommandSnapshot } from './plan.js';
import { maintenanceOn } from './maintenance.js';
import { nextStepOf } from './next-step.js';
import { type Queues, quotaOf } from './quota.js';
import { shortagesOf } from './room.js';
import { slicesOf } from './slices.js';

export function explain(workload: Workload, queues: Queues, read: CommandSnapshot): Explanation {
  const snapshot = underSlicePolicy(read, workload);
  const planned = planWorkload(workload, snapshot);
  const { plan, observed, deadline } = planned;
  const state = workloadStateOf(workload);
  const { view, gaps, policy } = snapshot;
  const pods = state === 'running' && !hides(gaps, PODS) ? surveyPods(workload, view) : null;
  const queued = state === 'queued' ? readDemands(workload, policy).demands : [];
  const isFleetHidden = queued.length > 0 && (hides(gaps, NODES) || hides(gaps, SLICES));
  const shortages = isFleetHidden ? null : shortagesOf(workload, queued, view);
  const decision = plan
    ? {
        rule: plan.rule,
        reason: plan.reason,
        verdict: plan.verdict?.state ?? null,
        actions: plan.actions.flatMap((action) => describeAction(action, workload)),
      }
    : null;
  const placement = podSetsOf(workload, planned);
  const hostnames = hasEnded(workload) ? [] : placement.flatMap(({ nodes }) => nodes);
  const lastEviction = lastEvictionOf(workload, snapshot.nameOf);
  const { summary, next } = nextStepOf(state, {
    ...planned,
    workload,
    decision,
    queues,
    pods,
    shortages,
    lastEviction,
    snapshot,
  });
  return {
    namespace: observed.namespace,
    name: workload.metadata.name,
    owner: ownerOfWorkload(workload),
    state,
    summary,
    quota: quotaOf(workload, queues),
    checks: (workload.status?.admissionChecks ?? []).map((entry) => ({
      name: entry.name,
      ours: hides(gaps, ADMISSION_CHECKS) ? null : observed.checks.includes(entry),
      state: entry.state,
      since: stampOf(entry.lastTransitionTime),
      message: entry.message ?? '',
    })),
    policy: policyReport(observed.checks, read),
    placement,
    slices: hides(gaps, SLICES) ? null : slicesOf(planned, snapshot),
    pods,
    shortages,
    maintenance: maintenanceOn(hostnames, view),
    replicas: surveyReplicas(workload),
    repairs: surveyRepairs(workload, snapshot),
    lastFailure: failureOf(workload),
    lastEviction,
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

function failureOf(workload: Workload): Explanation['lastFailure'] {
  const failure = lastFailureOf(workload);
  if (!failure) return null;
  const { reason, message, lastTransitionTime, recovered } = failure;
  return { reason, message, time: stampOf(lastTransitionTime), recovered };
}

/** The controller writes the annotations late, or not at all, so the target is computed here too. */
function revisionsOf(state: WorkloadState, planned: PlannedWorkload): Explanation['revisions'] {
  const { observed, policy, plan } = planned;
  const stored = storedReport(observed.workload);
  const found = state === 'pending' && plan?.verdict ? assess(observed, policy) : undefined;
  const wanted = found?.broken.length === 0 ? found.progress.map(({ wanted }) => wanted) : [];
  const target =
    reportAssignment(observed.workload, wanted).updateRevision ?? stored.updateRevision;
  return { current: stored.currentRevision ?? null, target: target ?? null };
}
