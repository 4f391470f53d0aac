import { deadHostPods } from '../../admission/decide/dead-host.js';
import { workloadSnapshotOf } from '../../admission/decide/decide.js';
import { parseShape } from '../../slice/shape.js';
import type { SliceSpec } from '../../slice/slice.js';
import { cutToBytes, listSome } from '../../text/wording.js';
import { assignedChips, readDemands } from '../../workload/demands.js';
import { isAdmitted } from '../../workload/lifecycle.js';
import type { CheckEntry } from '../../workload/workload.js';
import { evidenceIn } from './evidence.js';
import { type Opinion, sliceChangesOf } from './opinion.js';
import type { Cost, Disagreement, Subject } from './report.js';

export type Finding = Omit<Disagreement, 'since' | 'until' | 'seconds'>;

export interface Difference {
  /** What it is about. It lasts for as long as one of them stays. */
  items: string[];
  /** Most differences are lag, so the details are worked out only on demand. */
  describe(): Pick<Finding, 'cost' | 'chips'> & { rule?: string; message?: string };
}

const LONGEST_MESSAGE_BYTES = 1000;

/** Each way in which the cluster can be other than slicegate would have it. Names and marks are none. */
export const DIFFERENCES: Record<Subject, (opinion: Opinion) => Difference | undefined> = {
  verdict(opinion) {
    const [installed] = opinion.snapshot.checks;
    const { verdict } = opinion.plan;
    if (!installed || !verdict || installed.state === verdict.state) return undefined;
    const runs = isAdmitted(opinion.snapshot.workload!);
    const costIfRunning = 'failure' in verdict ? 'could-not-train' : null;
    const cost: Cost | null = runs || installed.state === 'Ready' ? costIfRunning : 'waited';
    return {
      items: [`${opinion.snapshot.workload!.metadata.uid} ${installed.state}`],
      describe: () => ({ cost, chips: chipsOfJob(opinion) }),
    };
  },

  create({ plan }) {
    const creates = sliceChangesOf(plan).flatMap((change) =>
      change.kind === 'create' ? change.manifest : [],
    );
    if (creates.length === 0 || plan.createFailure) return undefined;
    const partitions = creates.flatMap(({ spec }) => spec.partitionIds);
    return {
      items: creates.map(({ metadata }) => metadata.name),
      describe: () => ({
        cost: 'waited',
        chips: chipsIn(creates),
        message: `It would form a Slice on ${listSome(partitions)}`,
      }),
    };
  },

  release({ plan }) {
    const slices = sliceChangesOf(plan).flatMap((change) =>
      change.kind === 'delete' || change.kind === 'idle' ? change.slice : [],
    );
    // What follows from a verdict that was not given is no second disagreement.
    if (slices.length === 0 || (plan.verdict && 'failure' in plan.verdict)) return undefined;
    const names = listSome(slices.map(({ metadata }) => metadata.name));
    return {
      items: slices.map(({ metadata }) => metadata.uid),
      describe: () => ({
        cost: 'unreleased',
        chips: chipsIn(slices),
        message: `It would release Slice ${names}. ${plan.reason}`,
      }),
    };
  },

  // A plan has this removal only once its other writes are done, and here they never are.
  'dead-host-pod'(opinion) {
    const { policy } = opinion;
    const snapshot = policy.deadHostGraceMs > 0 && workloadSnapshotOf(opinion.snapshot);
    if (!snapshot) return undefined;
    const due = deadHostPods(snapshot, policy).filter(
      ({ dueAt, shelter }) => !shelter && snapshot.now >= dueAt,
    );
    if (!due[0]) return undefined;
    const { pod, node } = due[0];
    return {
      items: due.map(({ pod }) => pod.metadata.uid),
      describe: () => ({
        cost: 'blocked',
        chips: 0,
        rule: 'dead-host',
        message: `It would remove pod ${pod.metadata.name}, which is terminating on the silent Node ${node.metadata.name}`,
      }),
    };
  },
};

/** How the installed controller's `answer` differs from an opinion on the Workload just before it. */
export function findingOnAnswer(key: string, answer: CheckEntry, opinion: Opinion): Finding {
  const wouldRunOn = answer.state !== 'Ready' && !('failure' in opinion.plan.verdict!);
  const details = { cost: wouldRunOn ? ('evicted' as const) : null, chips: chipsOfJob(opinion) };
  return findingOf(key, 'verdict', details, opinion, answer);
}

export function findingOf(
  key: string,
  subject: Subject,
  { cost, chips, rule, message }: ReturnType<Difference['describe']>,
  { snapshot, plan }: Opinion,
  installed = snapshot.checks[0],
): Finding {
  const cut = (text: unknown): string =>
    typeof text === 'string' ? cutToBytes(text, LONGEST_MESSAGE_BYTES) : '';
  return {
    workload: key,
    subject,
    installed: { verdict: installed?.state ?? null, message: cut(installed?.message) },
    slicegate: { verdict: plan.verdict?.state ?? null, message: cut(message ?? plan.reason) },
    rule: rule ?? plan.rule,
    evidence: evidenceIn(key, snapshot),
    cost,
    chips,
  };
}

function chipsOfJob({ snapshot, policy }: Opinion): number {
  const workload = snapshot.workload!;
  const { demands } = readDemands(workload, policy);
  return demands.reduce((sum, demand) => sum + assignedChips(workload, demand), 0);
}

function chipsIn(slices: { spec: SliceSpec }[]): number {
  return slices.reduce((sum, { spec }) => sum + (parseShape(spec.topology).shape?.chips ?? 0), 0);
}
