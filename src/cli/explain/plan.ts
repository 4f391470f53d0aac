import { decide, workloadSnapshotOf } from '../../admission/decide/decide.js';
import type { Plan } from '../../admission/decide/plan.js';
import { DEFAULT_POLICY, type Policy } from '../../config/policy.js';
import type {
  CreateFailure,
  ClusterIndex,
  WorkloadSnapshot,
} from '../../admission/decide/snapshot.js';
import type { ClusterView } from '../../admission/observe/view.js';
import { timeOf, timestamp } from '../../conditions/conditions.js';
import { NODES } from '../../kube/resources.js';
import { keyOf, type Resource } from '../../kube/types.js';
import { isIdle } from '../../slice/ownership.js';
import { SLICES } from '../../slice/slice.js';
import { stageOf } from '../../workload/lifecycle.js';
import { PODS } from '../../workload/pod.js';
import { ADMISSION_CHECKS, type CheckEntry, type Workload } from '../../workload/workload.js';
import type { Controller } from '../inspect/controller.js';
import type { Kubectl } from '../inspect/options.js';
import { type Gap, hides, lacks } from '../inspect/reader.js';

/** All that was read for the Workloads of one command. */
export interface CommandSnapshot {
  view: ClusterView;
  controller: Controller;
  gaps: Gap[];
  now: number;
  kubectl: Kubectl;
}

export interface PlannedWorkload {
  subject: WorkloadSnapshot;
  policy: Policy;
  /** Undefined when it would rest on the kinds in `blindTo`. */
  plan?: Plan;
  blindTo: string[];
  deadline?: number;
}

/** What the controller's `decide` makes of the Workload, as far as the user may see what it sees. */
export function planWorkload(
  workload: Workload,
  { view, controller, gaps, now }: CommandSnapshot,
): PlannedWorkload {
  const observed = view.observe(keyOf(workload.metadata), now);
  const entries = hides(gaps, ADMISSION_CHECKS)
    ? (workload.status?.admissionChecks ?? [])
    : observed.checks;
  const isReserved = stageOf(workload) === 'reserved';
  const snapshot = { ...observed, createFailure: statedCreateFailure(entries, now) };
  const stated = isReserved ? statedDeadline(entries) : undefined;
  const policy = controller.options?.policy ?? {
    ...DEFAULT_POLICY,
    reuseSlices: view.stores.slices.list().some(isIdle),
  };
  // The controller's timeouts may be far longer than the defaults, and its message tells.
  const trustsMessage = !controller.options && stated !== undefined && stated > now;

  const consulted = new Set<Resource<unknown>>(isReserved ? [SLICES, ADMISSION_CHECKS] : [SLICES]);
  const cluster = recording(view, consulted);
  const plan = decide({ ...snapshot, cluster, now: trustsMessage ? 0 : now }, policy);
  // With no Slice API the controller decides nothing, so there a kind that is not served counts too.
  const blindTo = [...consulted].filter((kind) => lacks(gaps, kind)).map(({ kind }) => `${kind}s`);
  const known = { subject: workloadSnapshotOf(snapshot)!, policy, blindTo };
  if (blindTo.length > 0) return { ...known, deadline: stated };
  if (!trustsMessage || plan.deadline === undefined)
    return { ...known, plan, deadline: plan.deadline };
  const reason = plan.reason.replace(timestamp(plan.deadline), timestamp(stated));
  return { ...known, plan: { ...plan, reason }, deadline: stated };
}

/** Tells which kinds a decision looked at, since an empty store reads as "there is none". */
function recording(cluster: ClusterIndex, consulted: Set<Resource<unknown>>): ClusterIndex {
  const kinds = { node: NODES, slice: SLICES, pod: PODS };
  return new Proxy(cluster, {
    get(target, lookUp: keyof ClusterIndex) {
      for (const [prefix, kind] of Object.entries(kinds))
        if (lookUp.startsWith(prefix)) consulted.add(kind);
      return target[lookUp].bind(target);
    },
  });
}

function matchIn(entries: CheckEntry[], pattern: RegExp): RegExpExecArray | undefined {
  return entries.map(({ message }) => pattern.exec(message)).find(Boolean) ?? undefined;
}

function statedDeadline(entries: CheckEntry[]): number | undefined {
  return timeOf(matchIn(entries, /(?:Waiting until|health is known by) (\S+)(?: at most)?$/)?.[1]);
}

/** The controller keeps a failed create in memory, and only its message shows it to us. */
function statedCreateFailure(entries: CheckEntry[], now: number): CreateFailure | undefined {
  const [, how, message] =
    matchIn(
      entries,
      /the create of \S+ (was refused|failed): (.*?)(?:; the create of |; s-\d|(?: and \d+ more)?(?:\. Waiting until |$))/s,
    ) ?? [];
  return message === undefined
    ? undefined
    : { message, refused: how === 'was refused', retryAt: now };
}
