import { earliest, type Read } from '../../admission/decide/plan.js';
import { type ClusterView, isOurCheck } from '../../admission/observe/view.js';
import { type Condition, timeOf } from '../../conditions/conditions.js';
import type { Policy } from '../../config/policy.js';
import type { Clock } from '../../kube/clock.js';
import { keyOf } from '../../kube/types.js';
import { Pacer } from '../../runtime/pacer.js';
import { stageOf } from '../../workload/lifecycle.js';
import type { CheckEntry, CheckState, Workload } from '../../workload/workload.js';
import { DIFFERENCES, type Finding, findingOf, findingOnAnswer } from './differences.js';
import type { Entry, Ledger } from './ledger.js';
import { type Opinion, opinionOn, withSlices } from './opinion.js';
import type { Subject } from './report.js';
import { SliceVersions } from './slice-versions.js';

export interface ComparisonOptions {
  view: ClusterView;
  clock: Clock;
  policy: Policy;
  lagMs: number;
  ledger: Ledger;
  /** Whether every watch is open. */
  isSighted(): boolean;
  /** Gives a function that starts those reads which it has not made yet. */
  readerFor(key: string): (reads: Read[]) => Promise<unknown> | undefined;
  /** The partitions that an installed slicegate may be keeping jobs from, to probe them first. */
  readUnprobed(): Promise<ReadonlySet<string> | undefined>;
}

/** A change of the check's state that slicegate has not agreed with so far. */
interface Answer {
  before: Workload;
  after: Workload;
  given: CheckEntry;
  at: number;
  finding?: Finding;
}

/** All that is remembered of one Workload. */
interface Case {
  standing: Map<Subject, { items: Set<string>; since: number; entry?: Entry }>;
  answers: Answer[];
  /** Until when slicegate held each verdict in this reservation. */
  heldUntil: Map<CheckState, number>;
  note?: Condition;
}

/** A watch that resumes, as after a laptop's sleep, replays old changes, which cannot be judged now. */
export const OLDEST_NEWS_MS = 60_000;
const MOST_ROUNDS = 8;

/**
 * Compares the installed controller with `decide`, in two ways. A state is wrong if it stands for
 * the lag, and live reads confirm it. An answer, which Kueue may erase within milliseconds, is wrong
 * if slicegate would not have given it at any time from a lag before it until a lag after it.
 */
export class Comparison {
  /** How many answers were compared. */
  answers = 0;
  private readonly cases = new Map<string, Case>();
  private readonly versions: SliceVersions;
  private readonly pacer: Pacer;

  constructor(private readonly options: ComparisonOptions) {
    const { view, clock, lagMs } = options;
    this.pacer = new Pacer(clock);
    this.versions = new SliceVersions(view.stores.slices, clock, lagMs + OLDEST_NEWS_MS);
    view.stores.workloads.onChange((before, after) => {
      if (!before) return;
      const isSame = after?.metadata.uid === before.metadata.uid;
      if (isSame && options.isSighted()) this.noteAnswer(before, after);
      if (isSame && stageOf(after) === 'reserved') return;
      const known = this.cases.get(keyOf(before.metadata));
      known?.heldUntil.clear();
      delete known?.note;
    });
  }

  get unsettled(): number {
    return [...this.cases.values()].reduce(
      (sum, { standing, answers }) =>
        sum + answers.length + [...standing.values()].filter(({ entry }) => !entry).length,
      0,
    );
  }

  /** The Workloads of which anything is remembered. */
  get keys(): string[] {
    return [...this.cases.keys()];
  }

  /** Call it when a watch breaks: what has not been reported yet may be our own lag. */
  forgetUnsettled(): void {
    for (const known of this.cases.values()) {
      known.answers = [];
      for (const [subject, { entry }] of known.standing) if (!entry) known.standing.delete(subject);
    }
  }

  /** Resolves to when the Workload must be compared again though nothing has changed. */
  async compare(key: string): Promise<number | undefined> {
    const { view, clock, policy, lagMs } = this.options;
    const pausedUntil = this.pacer.pausedUntil(key);
    if (!this.options.isSighted() || pausedUntil !== undefined) return pausedUntil;
    const known = this.caseOf(key);
    const startedAt = clock.now();
    const isDue = dueTimes(known, lagMs).some((time) => time <= startedAt);
    const unprobed = isDue ? await this.options.readUnprobed() : undefined;
    const read = this.options.readerFor(key);
    for (let round = 0; round < MOST_ROUNDS && this.options.isSighted(); round++) {
      const observed = { ...view.observe(key, clock.now()), unprobed };
      const opinion = this.pacer.charge(key, () => opinionOn(observed, view, policy, known.note));
      const past = known.answers.map((answer) => this.opinionsBefore(key, answer));
      const asked = [opinion, ...past.flat()].flatMap(({ plan }) => plan.confirm);
      const proof: Read[] = [{ kind: 'workload' }, { kind: 'owned-slices' }, ...asked];
      const reads = read(isDue ? proof : asked.filter(isUnwatched));
      if (reads) {
        await reads;
        continue;
      }
      const provenUntil = isDue ? startedAt : -Infinity;
      known.answers = known.answers.filter(
        (answer, at) => !this.settle(key, answer, past[at]!, provenUntil),
      );
      this.track(key, known, opinion, provenUntil);
      const isOpen = known.standing.size + known.answers.length + known.heldUntil.size > 0;
      if (!isOpen) this.cases.delete(key);
      const deadlines = [opinion, ...past.flat()].map(({ plan }) => plan.wakeAt);
      return earliest([...deadlines, ...dueTimes(known, lagMs)]);
    }
    return clock.now() + 1000;
  }

  private caseOf(key: string): Case {
    const known = this.cases.get(key) ?? { standing: new Map(), answers: [], heldUntil: new Map() };
    this.cases.set(key, known);
    return known;
  }

  private checksOf({ status }: Workload): CheckEntry[] {
    const { checks } = this.options.view.stores;
    return status?.admissionChecks?.filter(({ name }) => isOurCheck(checks.get(name))) ?? [];
  }

  /** It judges at once, since what the answer sets off soon changes the evidence. */
  private noteAnswer(before: Workload, after: Workload): void {
    const { clock, lagMs } = this.options;
    const [[earlier], [given]] = [this.checksOf(before), this.checksOf(after)];
    if (!earlier || !given || given.state === earlier.state || given.state === 'Pending') return;
    const at = clock.now();
    const isStamped = given.lastTransitionTime !== earlier.lastTransitionTime;
    if (isStamped && at - (timeOf(given.lastTransitionTime) ?? at) > OLDEST_NEWS_MS) return;
    this.answers++;
    const key = keyOf(after.metadata);
    const known = this.caseOf(key);
    if ((known.heldUntil.get(given.state) ?? -Infinity) >= at - lagMs) return;
    const answer = { before, after, given, at };
    const opinions = this.opinionsBefore(key, answer);
    const lacksReads = opinions.some(({ plan }) =>
      plan.confirm.some(({ kind }) => kind === 'jobs'),
    );
    if (lacksReads || !this.settle(key, answer, opinions, -Infinity)) known.answers.push(answer);
  }

  private opinionsBefore(key: string, { before, after }: Answer): Opinion[] {
    const { view, clock, policy } = this.options;
    const observed = view.observe(key, clock.now());
    const then = { ...observed, workload: before, checks: this.checksOf(before) };
    return this.versions
      .asOf(after, key, observed.slices)
      .map((slices) =>
        opinionOn(withSlices(then, slices), view, policy, this.cases.get(key)?.note),
      );
  }

  /** Whether the answer is dealt with. */
  private settle(key: string, answer: Answer, opinions: Opinion[], provenUntil: number): boolean {
    const { given, at } = answer;
    if (opinions.some(({ plan }) => (plan.verdict ?? given).state === given.state)) return true;
    answer.finding ??= findingOnAnswer(key, given, opinions[0]!);
    if (at + this.options.lagMs > provenUntil) return false;
    this.options.ledger.note(answer.finding, at);
    return true;
  }

  private track(key: string, known: Case, opinion: Opinion, provenUntil: number): void {
    const { ledger, lagMs } = this.options;
    const { now } = opinion.snapshot;
    const { verdict } = opinion.plan;
    known.note = opinion.note;
    for (const [state, until] of known.heldUntil)
      if (until === Infinity) known.heldUntil.set(state, now);
    if (verdict) known.heldUntil.set(verdict.state, Infinity);
    else known.heldUntil.clear();

    for (const subject of Object.keys(DIFFERENCES) as Subject[]) {
      const difference = DIFFERENCES[subject](opinion);
      const earlier = known.standing.get(subject);
      const lasting = difference?.items.filter((item) => earlier?.items.has(item)) ?? [];
      if (earlier && difference && lasting.length > 0) {
        earlier.items = new Set(lasting);
        if (earlier.entry || earlier.since + lagMs > provenUntil) continue;
        const finding = findingOf(key, subject, difference.describe(), opinion);
        earlier.entry = ledger.begin(finding, earlier.since, now);
        continue;
      }
      if (earlier?.entry) ledger.end(earlier.entry, now);
      if (difference) known.standing.set(subject, { items: new Set(difference.items), since: now });
      else known.standing.delete(subject);
    }
  }
}

function dueTimes({ standing, answers }: Case, lagMs: number): number[] {
  const unreported = [...standing.values()].filter(({ entry }) => !entry);
  return [...unreported.map(({ since }) => since), ...answers.map(({ at }) => at)].map(
    (time) => time + lagMs,
  );
}

/** No cache holds these, so a decision needs them even when it leads to no report. */
function isUnwatched({ kind }: Read): boolean {
  return kind === 'jobs' || kind === 'queue-objects';
}
