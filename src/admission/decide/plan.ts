import type { WantedCondition } from '../../conditions/conditions.js';
import type { Marks } from '../../slice/ownership.js';
import type { Slice, SliceSpec } from '../../slice/slice.js';
import type { Pod } from '../../workload/pod.js';
import type { QueueObjects } from '../../workload/queues.js';
import type { PodSet, PodSetUpdate, Workload } from '../../workload/workload.js';
import type { ReplicaRecord } from './replicas/record.js';
import type { RuleName } from './rule-names.js';
import type { CreateFailure } from './snapshot.js';

export type FailureReason =
  'ConfigurationFailure' | 'Deletion' | 'FormationTimeout' | 'ReplicaSplit' | 'RuntimeFailure';

/** Why a job that holds Slices cannot train on them. */
export interface MissingPods {
  reason:
    | 'NodeUnusable'
    | 'HealthUnknown'
    | 'EarlierPod'
    | 'Unschedulable'
    | 'CannotPullImage'
    | 'Gated'
    | 'NotStarted'
    | 'NotCreated';
  message: string;
}

/** What a message says of a wait is also stored as data, so that nobody has to parse the message. */
interface Wait {
  deadline?: number;
  createFailure?: CreateFailure;
  missingPods?: MissingPods;
}

export type Verdict =
  | ({ state: 'Pending'; message: string } & Wait)
  | ({ state: 'Ready'; message: string; podSetUpdates: PodSetUpdate[] } & Wait)
  | { state: 'Retry'; message: string; failure: FailureReason; delaySeconds: number }
  | { state: 'Rejected'; message: string; failure: FailureReason };

export type DeleteCause =
  'released' | 'failed' | 'drain-timeout' | 'in-the-way' | 'expired' | 'reuse-off' | 'vacated';

export interface NewSlice {
  metadata: { name: string } & Marks;
  spec: SliceSpec;
}

export type SliceChange =
  | { kind: 'create'; manifest: NewSlice }
  /** Puts a Workload's marks on an idle Slice, or on one of its own that lacks them. */
  | { kind: 'claim'; slice: Slice; marks: Marks }
  /** `check` is the AdmissionCheck whose SlicePolicy says how long it is kept. */
  | { kind: 'idle'; slice: Slice; check?: string }
  | { kind: 'start-drain'; slice: Slice }
  | { kind: 'cancel-drain'; slice: Slice }
  | { kind: 'mirror-use'; slice: Slice; inUse: boolean }
  | { kind: 'delete'; slice: Slice; cause: DeleteCause };

/** Our annotations on a Workload. A field that is left out removes its annotation. */
export interface Report {
  slices?: string;
  updateRevision?: string;
  currentRevision?: string;
}

export type Action =
  | { kind: 'metadata'; finalizer: boolean; report: Report }
  | { kind: 'verdict'; verdict: Verdict }
  /** These Slices failed, before or after they had formed. One Slice may be reported many times. */
  | { kind: 'quarantine'; slices: Slice[]; when: 'forming' | 'running' }
  | { kind: 'condition'; condition: WantedCondition }
  /** `takes` are the Slices of moves that the record is the first to announce. */
  | { kind: 'record'; record: ReplicaRecord; takes?: NewSlice[] }
  /** Rewrites the assignment of these pod sets. `hostnames` maps each old host to its new one. */
  | { kind: 'move'; podSets: PodSet[]; hostnames: Map<string, string>; takes: NewSlice }
  /** Leaves the assignment to Kueue again after a move. */
  | { kind: 'disown-assignment' }
  | { kind: 'delete-pods'; pods: Pod[] }
  /** Takes their Job's finalizer off pods that someone else has deleted. */
  | { kind: 'untrack-pods'; pods: Pod[] }
  /** Forces terminating pods off hosts that will never confirm their end. */
  | { kind: 'remove-dead-pods'; pods: Pod[] }
  | { kind: 'priority'; isRaised: boolean }
  /** Has Kueue count the nodes of a running Workload on which it has placed this one. */
  | { kind: 'contest'; rival: Workload; at: string }
  /** The changes are independent, and are sent together. If they `mayFail`, the plan goes on without them. */
  | { kind: 'slices'; changes: SliceChange[]; mayFail?: boolean };

/** A live read. */
export type Read =
  | { kind: 'workload' }
  | { kind: 'other-workloads'; keys: string[] }
  | { kind: 'queue-objects'; of: keyof QueueObjects; names: string[] }
  | { kind: 'pods' }
  /** Unlike `pods`, it also finds out which of the Workload's cached pods are gone. */
  | { kind: 'own-pods' }
  /** Unlike `pods`, it also finds out which of the cached pods have ended. */
  | { kind: 'pods-on'; nodeNames: string[] }
  /** What the pods on these Nodes request, whoever's they are. */
  | { kind: 'usage'; nodeNames: string[] }
  /** The batch Jobs that made these pods. */
  | { kind: 'jobs'; pods: Pod[] }
  | { kind: 'owned-slices' }
  | { kind: 'slices'; names: string[] }
  | { kind: 'nodes'; hostnames: string[] };

export interface Plan {
  rule: RuleName;
  reason: string;
  /** What the check should say, whether or not it does already. */
  verdict?: Verdict;
  /** What must be read live, as a cache may be stale. Act only on a plan made after these reads. */
  confirm: Read[];
  /** In order. After a failure, the rest is dropped and the key is decided afresh. */
  actions: Action[];
  /** A write that only informs people, so it may wait, and is dropped once it is outdated. */
  later?: Action;
  /** It gives up or takes over a Slice, which rests on the pods that are there. */
  handsOver: boolean;
  /** The failed create that it is waiting out, if any. */
  createFailure?: CreateFailure;
  /** When the present wait is given up. */
  deadline?: number;
  /** When to decide again though nothing has changed. */
  wakeAt?: number;
}

/** What one rule wants. `decide` leaves out what is already so, and puts the rest in a safe order. */
export interface Decision {
  reason: string;
  verdict?: Verdict;
  /** Reads that must precede a change of the check's state. */
  evidence?: Read[];
  /** Reads that must precede any of its writes. */
  confirm?: Read[];
  /** Writes that go before the verdict and the changes to Slices, and writes that go after them. */
  before?: Action[];
  after?: Action[];
  /** Undefined leaves it as it is, here and for `report`. */
  finalizer?: boolean;
  report?: Report;
  failedToForm?: Slice[];
  failedUnderJob?: Slice[];
  changes?: SliceChange[];
  createFailure?: CreateFailure;
  missingPods?: MissingPods;
  /** Slices that the Workload is done with. */
  release?: Slice[];
  /** Those of them that are deleted though reuse is on. */
  neverIdle?: Slice[];
  deadline?: number;
  wakeAt?: number;
}

export type RuleDecision = Decision & { rule: RuleName };

/**
 * A rule is named after the situation that it finds, and returns undefined in any other. The two
 * further entries hand over to other rules, and so must name the one that matched.
 */
export type Rules<Input> = { [Name in RuleName]?: (input: Input) => Decision | undefined } & {
  [Name in 'released' | 'judged']?: (input: Input) => RuleDecision | undefined;
};

/** The first rule that matches, in written order. */
export function firstMatch<Input>(rules: Rules<Input>, input: Input): RuleDecision {
  for (const [rule, test] of Object.entries(rules)) {
    const decision = test(input);
    if (decision) return { rule: rule as RuleName, ...decision };
  }
  throw new Error(`none of the rules ${Object.keys(rules).join(', ')} matched`);
}

export function earliest(times: (number | undefined)[]): number | undefined {
  const first = times.reduce<number>((least, time) => Math.min(least, time ?? Infinity), Infinity);
  return first === Infinity ? undefined : first;
}

/** The server cuts its timestamps to whole seconds, and a deadline may come late but never early. */
export function deadlineAfter(serverTime: number, durationMs: number): number {
  return serverTime + 1000 + durationMs;
}
