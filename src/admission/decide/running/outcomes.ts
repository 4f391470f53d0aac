import { drainingSince } from '../../../slice/ownership.js';
import { isBroken, isReady, isTerminating } from '../../../slice/phase.js';
import type { Slice } from '../../../slice/slice.js';
import { promoted, reportAssignment, storedReport } from '../annotations.js';
import { describeFindings } from '../node-fitness.js';
import {
  type Action,
  type Decision,
  earliest,
  type FailureReason,
  type MissingPods,
  type Read,
  type SliceChange,
} from '../plan.js';
import { mayRepair } from '../repair/state.js';
import { writesFor } from '../repair/writes.js';
import { canSplit } from '../replicas/replica.js';
import { describeSlices, evict, ready } from '../verdicts.js';
import { keepQueuePosition } from './queue-position.js';
import type { Situation } from './situation.js';
import type { StuckPod } from './stuck-pods.js';
import { isHealthInDoubt } from './unknown-health.js';

// Each rule for a running Workload ends in one of these two: `stop` or `keepRunning`.

export function stop(
  { snapshot, policy, account, repairs, serving }: Situation,
  failure: FailureReason,
  cause: string,
  evidence: Read[],
): Decision {
  const position = failure === 'RuntimeFailure' ? keepQueuePosition(snapshot, policy) : {};
  const message = position.note ? `${cause}. ${position.note}` : cause;
  const states = repairs.flatMap(({ steps }) => steps.map(({ state }) => state));
  const failedToForm = states.flatMap((state) => state.failedToForm ?? []);
  const names = failedToForm.map(({ metadata }) => metadata.name);
  const inUse = serving
    .flatMap(({ slices, outsiders }) => (slices.length + outsiders.length === 1 ? slices : []))
    .filter((slice) => !isBroken(slice) && !isTerminating(slice));
  // After the verdict, nothing shows that these Slices were in use again.
  const changes = drainsToCancel(inUse);
  const before: Action[] = changes.length > 0 ? [{ kind: 'slices', changes, mayFail: true }] : [];
  return {
    reason: message,
    verdict: evict(failure, message),
    before: [...before, ...(position.before ?? [])],
    evidence: [...evidence, ...account.confirm, ...(position.evidence ?? [])],
    confirm: names.length > 0 ? [{ kind: 'slices', names }] : [],
    failedToForm,
    failedUnderJob: states.flatMap(({ failedUnderJob }) => failedUnderJob ?? []),
    // A job can fail before the promotion, which waits for a quiet moment, was written.
    report: promoted(storedReport(snapshot.workload)),
    release: snapshot.own.filter(isBroken),
  };
}

/** The repairs go on, whichever rule has the message. `more` is read before any write. */
export function keepRunning(
  situation: Situation,
  message: string,
  deadline?: number,
  more: Read[] = [],
): Decision {
  const { snapshot, policy, slices, account, repairs, stuckPods, shortfall } = situation;
  const { changes = [], confirm = [], ...repair } = writesFor(repairs, account, snapshot, policy);
  const isRepairing = repairs.length > 0;
  const report = isRepairing
    ? storedReport(snapshot.workload)
    : reportAssignment(
        snapshot.workload,
        slices.map(({ metadata, spec }) => ({ name: metadata.name, spec })),
      );
  const inUse = new Set([
    ...slices,
    ...changes.flatMap((change) => ('slice' in change ? change.slice : [])),
  ]);
  const finished = account.replicas.filter(({ hosts }) => account.finished.has(hosts));
  const done = finished.flatMap((one) => one.slices);
  return {
    ...repair,
    reason: message,
    verdict: ready(message, account.demands),
    confirm: [...confirm, ...account.confirm, ...more],
    finalizer: slices.length > 0 || isRepairing ? true : undefined,
    report: slices.every(isReady) ? promoted(report) : report,
    changes: [...changes, ...drainsToCancel(slices)],
    release: [...new Set([...account.surplus, ...done])].filter((slice) => !inUse.has(slice)),
    // Kueue takes these hosts for vacant, and an idle Slice would let a repaired replica's pods start there.
    neverIdle: finished
      .filter((one) => mayRepair(one, policy) && canSplit(snapshot.workload, one.demand))
      .flatMap((one) => one.slices),
    deadline: earliest([deadline, repair.deadline]),
    missingPods: noteOfGrace(situation) ?? overdueShortfall(situation),
    // A deadline that has passed was overruled by an earlier rule, and would wake the job without end.
    wakeAt: earliest(
      [
        deadline,
        repair.wakeAt,
        account.wakeAt,
        stuckPods[0]?.deadline,
        situation.wakeAt,
        shortfall?.reportAt,
      ].filter((at) => at !== undefined && at > snapshot.now),
    ),
  };
}

/** A Slice that is in use again gives its pods the whole drain timeout when it is next released. */
function drainsToCancel(slices: Slice[]): SliceChange[] {
  return slices
    .filter((slice) => drainingSince(slice) !== undefined)
    .map((slice) => ({ kind: 'cancel-drain', slice }));
}

/** Every pod waits a moment for GKE's labels, which is not worth a message. */
export function onUnusableNodes({ stuckPods }: Situation): StuckPod[] {
  return stuckPods.filter(({ cause }) => cause !== 'unlabelled');
}

export function overdueShortfall({ shortfall, snapshot }: Situation): MissingPods | undefined {
  if (!shortfall || snapshot.now < shortfall.reportAt) return undefined;
  return { reason: shortfall.reason, message: shortfall.message };
}

/** The causes whose grace runs from when they are stored. */
function noteOfGrace(situation: Situation): MissingPods | undefined {
  const stuck = onUnusableNodes(situation);
  if (stuck.length > 0) return { reason: 'NodeUnusable', message: describeFindings(stuck) };
  const doubted = [...situation.unknownHealth.keys()].filter(isHealthInDoubt);
  return doubted[0] && { reason: 'HealthUnknown', message: describeSlices(doubted) };
}
