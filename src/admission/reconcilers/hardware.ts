import { sleep } from '../../kube/clock.js';
import { isHeld, markOf, QUARANTINE_KEY } from '../../node/quarantine-marks.js';
import { isForeign, isProbe } from '../../slice/ownership.js';
import { Confirmation, UnsettledError } from '../apply/confirm.js';
import { HardwareApplier } from '../apply/hardware.js';
import { showsFailure } from '../decide/hardware/crashes.js';
import { decideHardware } from '../decide/hardware/decide.js';
import { isOpen, repairsOf } from '../decide/replicas/record.js';
import { hasJustCrashed } from '../observe/hardware.js';
import { PRIORITY } from '../observe/keys.js';
import { onNodeChange, onPodLeaving } from '../observe/wake.js';
import { historyReconciler } from './history.js';
import type { Reconcile, Reconciler, Session } from './reconciler.js';

/** The limits are the whole fleet's, so there is one key. */
const KEY = 'fleet';
const MOST_ROUNDS = 8;
/** A ConfigMap that is slow to answer must leave time for a taint before the Retry. */
const LONGEST_WAIT_FOR_HISTORY_MS = 500;

/**
 * Taints, probes and frees hardware. The history, the marks on the Nodes and the probes are all its
 * state, so any leader can carry on.
 */
export const hardwareReconciler: Reconciler = {
  name: 'hardware',
  isAwaited: true,

  watch({ view, hardware, history, policy }, wakeKey) {
    const { nodes, slices, workloads } = view.stores;
    const wake = (): void => wakeKey(KEY);
    const wakeSuspects = (): void => (hardware.hasSuspects ? wake() : undefined);
    history.onChange(wake);
    onNodeChange(view, wake);
    // A mark's annotations can change by themselves.
    nodes.onChange((_before, after) => after && (markOf(after) || isHeld(after)) && wake());
    slices.onChange((before, after) => {
      const slice = (after ?? before)!;
      const mattersByHand =
        policy.avoidHandMadeSlices && (hardware.hasHandMadeSlices || isForeign(before ?? slice));
      if (mattersByHand || isProbe(slice) || (hardware.hasCrashed(slice) && showsFailure(slice)))
        wake();
      else wakeSuspects();
    });
    workloads.onChange((before, after) => {
      // The taint of a failed partition waits until the repairs there have moved or ended.
      const [wasOpen = [], open = []] = [before, after].map(
        (one) => one && repairsOf(one).filter(isOpen),
      );
      const mayTaint =
        policy.taintFailedPartitions &&
        (open.some(({ blamed }) => blamed) || open.length < wasOpen.length);
      if (mayTaint || (before && after && hasJustCrashed(before, after))) wake();
      else wakeSuspects();
    });
    onPodLeaving(view, wakeSuspects);
  },

  wakeAll: (_context, wake) => wake(KEY),
  start,
};

function start({ context, writers, run }: Session): Reconcile {
  const { caches, hardware, history, historyNamespace, clock, policy } = context;
  const applier = new HardwareApplier(context, writers);

  /** The marks that count towards the limits, and the history as someone may have edited it. */
  const readGrounds = async (): Promise<void> => {
    const read = new AbortController();
    if (!historyNamespace) read.abort();
    else void run(historyNamespace, PRIORITY.verdict, historyReconciler).then(() => read.abort());
    await caches.nodes.refreshMatching({ labelSelector: QUARANTINE_KEY });
    await sleep(clock, LONGEST_WAIT_FOR_HISTORY_MS, read.signal);
  };

  return async (key) => {
    await writers.unconfirmed.settle(key);
    writers.memories.update(key, { createFailure: undefined });
    if (!historyNamespace) history.expire();
    const confirmation = new Confirmation(context, key);
    let hasReadGrounds = false;
    for (let round = 0; round < MOST_ROUNDS; round++) {
      const plan = decideHardware(hardware.observe(history.isLoaded || !historyNamespace), policy);
      const reads = confirmation.start(plan.confirm);
      if (reads) await reads;
      else if (plan.incidents.length > 0) {
        history.record(plan.incidents);
        for (const { slice } of plan.incidents) hardware.noteReported(slice);
      } else if (!hasReadGrounds && plan.markings.some(({ mark }) => mark !== 'hand-made-slice')) {
        hasReadGrounds = true;
        await readGrounds();
      } else {
        await applier.apply(key, plan);
        return plan.wakeAt;
      }
    }
    throw new UnsettledError(`the hardware kept changing through ${MOST_ROUNDS} rounds of reads`);
  };
}
