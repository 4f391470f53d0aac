import { DEAD_HOST_CONDITION } from '../../admission/decide/dead-host.js';
import { decide, workloadSnapshotOf } from '../../admission/decide/decide.js';
import type { Plan, Read } from '../../admission/decide/plan.js';
import { type Basis, RULE_BASES } from '../../admission/decide/rule-names.js';
import type { WorkloadSnapshot } from '../../admission/decide/snapshot.js';
import { storedCreateFailure, storedDeadline } from '../../admission/decide/status.js';
import type { ClusterView } from '../../admission/observe/view.js';
import type { Policy } from '../../config/policy.js';
import { NODES } from '../../kube/resources.js';
import { keyOf, type KubeObject, type Resource } from '../../kube/types.js';
import { SLICES } from '../../slice/slice.js';
import { BATCH_JOBS } from '../../workload/batch-job.js';
import { stageOf } from '../../workload/lifecycle.js';
import { PODS } from '../../workload/pod.js';
import { ADMISSION_CHECKS, type Workload } from '../../workload/workload.js';
import { type Controller, isLeaderless } from '../inspect/controller.js';
import type { NameByUid } from '../inspect/evictions.js';
import type { Kubectl } from '../inspect/options.js';
import type { FoundPolicy } from '../inspect/policy.js';
import { type Gap, lacks } from '../inspect/reader.js';
import { trueCondition, workloadStateOf } from '../inspect/workload-state.js';

export interface StatefulSet extends KubeObject {
  spec?: { replicas?: number; selector?: { matchLabels?: Record<string, string> } };
}

/** All that was read for the Workloads of one command. */
export interface CommandSnapshot extends FoundPolicy {
  view: ClusterView;
  controller: Controller;
  gaps: Gap[];
  /** The user may not read other namespaces' Workloads, or a flavor or ClusterQueue. */
  lacksRelatedObjects?: boolean;
  /** The user may not read pods of other jobs that were asked for. `gaps` is about the job's own. */
  lacksOtherPods?: boolean;
  statefulSet?: StatefulSet;
  nameOf?: NameByUid;
  now: number;
  kubectl: Kubectl;
}

export interface PlannedWorkload {
  observed: WorkloadSnapshot;
  policy: Policy;
  /** Undefined when it would rest on something in `unread`. */
  plan?: Plan;
  unread: string[];
  deadline?: number;
}

/** The controller's Plan for the Workload, unless it rests on something that the user cannot read. */
export function planWorkload(workload: Workload, snapshot: CommandSnapshot): PlannedWorkload {
  const { view, controller, policy, policySource, gaps, now } = snapshot;
  const seen = view.observe(keyOf(workload.metadata), now);
  const observed = workloadSnapshotOf({
    ...seen,
    createFailure: storedCreateFailure(workload),
    removalRefusedAt: trueCondition(workload, DEAD_HOST_CONDITION) && now,
    policyObstacle: view.policyOf(seen.checks, policy).obstacle,
  })!;
  const plan = decide(observed, policy);
  const consulted = kindsBehind(plan, workload);
  // With no Slice API the controller decides nothing, so here a kind that is not served counts too.
  const unread = [...consulted].filter((kind) => lacks(gaps, kind)).map(({ kind }) => `${kind}s`);
  if (consulted.has(PODS) && !lacks(gaps, PODS) && snapshot.lacksOtherPods)
    unread.push("other jobs' Pods");
  // A repair looks at these to choose spare partitions, and to tell whether an eviction would help.
  const repairs = plan.rule === 'repairing' || plan.rule === 'repair-failed';
  const bases: readonly Basis[] = RULE_BASES[plan.rule];
  const looksAround = bases.includes('neighbours') || (repairs && policy.moveFailedSlices);
  if (looksAround && snapshot.lacksRelatedObjects)
    unread.push('other Workloads or the ResourceFlavor');

  // A working controller writes a Retry at once. If it has not, its timeouts are not the defaults.
  const isAssumed = policySource === 'defaults';
  const isDoubtful = isAssumed && plan.verdict?.state === 'Retry' && !isLeaderless(controller);
  if (isDoubtful && unread.length === 0) unread.push("the controller's flags");

  const stored = ['pending', 'running'].includes(workloadStateOf(workload))
    ? storedDeadline(workload)
    : undefined;
  if (unread.length > 0) return { observed, policy, unread, deadline: stored };
  const deadline = isAssumed ? plan.deadline && (stored ?? plan.deadline) : plan.deadline;
  return { observed, policy, unread, plan, deadline };
}

const KINDS: Partial<Record<Basis | Read['kind'], Resource<unknown>>> = {
  nodes: NODES,
  pods: PODS,
  'own-pods': PODS,
  'pods-on': PODS,
  jobs: BATCH_JOBS,
};

/** The kinds that the plan rests on, as its rule and its live reads declare them. */
function kindsBehind(plan: Plan, workload: Workload): Set<Resource<unknown>> {
  const bases = [
    ...RULE_BASES[plan.rule],
    ...(plan.handsOver ? (['nodes', 'pods'] as const) : []),
    ...plan.confirm.map(({ kind }) => kind),
  ];
  const always = stageOf(workload) === 'reserved' ? [SLICES, ADMISSION_CHECKS] : [SLICES];
  return new Set([...always, ...bases.flatMap((basis) => KINDS[basis] ?? [])]);
}
