import { Pacer } from '../../runtime/pacer.js';
import { hasEnded } from '../../workload/lifecycle.js';
import { Applier } from '../apply/apply.js';
import { Confirmation, UnsettledError } from '../apply/confirm.js';
import { DelayedWrites } from '../apply/delayed-writes.js';
import { decide } from '../decide/decide.js';
import { unprobedIn } from '../decide/hardware/suspects.js';
import type { Reconcile, Reconciler, Session } from './reconciler.js';
import { wakeAllWorkloads, watchWorkloads } from './workload-watches.js';

/** Each round of reads can change the plan. One that will not settle is tried again after a backoff. */
const MOST_ROUNDS = 8;

/** Answers each Workload's check, and forms and releases its Slices. A key is `namespace/name`. */
export const workloadReconciler: Reconciler = {
  name: 'workload',
  watch: watchWorkloads,
  wakeAll: wakeAllWorkloads,
  // With no Slice API, our finalizer would otherwise hold an ended Workload for ever.
  runsUnsynced: ({ caches }, key) => {
    const isStranded = caches.slices.state.status === 'not-served';
    const workload = isStranded ? caches.workloads.get(key) : undefined;
    return workload !== undefined && hasEnded(workload);
  },
  start,
};

/** A reconcile observes, decides, confirms what the plan rests on, and applies it. */
function start({ context, writers, background, run, onEnd }: Session): Reconcile {
  const { view, clock, policy: flags, log } = context;
  const { unconfirmed, memories } = writers;
  const applier = new Applier(context, writers);
  const delayedWrites = new DelayedWrites(clock, background, run);
  const pacer = new Pacer(clock);
  onEnd(() => delayedWrites.stop());

  return async (key) => {
    const pausedUntil = pacer.pausedUntil(key);
    if (pausedUntil !== undefined) return pausedUntil;
    await unconfirmed.settle(key);
    const confirmation = new Confirmation(context, key);
    for (let round = 0; round < MOST_ROUNDS; round++) {
      const observed = view.observe(key, clock.now());
      const {
        policy,
        check: policyCheck,
        obstacle: policyObstacle,
      } = view.policyOf(observed.checks, flags);
      const snapshot = {
        ...observed,
        policyCheck,
        policyObstacle,
        ...memories.recall(key, observed.workload),
        unprobed: unprobedIn(context.history.current),
      };
      const plan = pacer.charge(key, () => decide(snapshot, policy));
      const reads = confirmation.start(plan.confirm);
      if (reads) {
        await reads;
        continue;
      }
      log.debug(
        { workload: key, rule: plan.rule, reason: plan.reason, actions: plan.actions.length },
        'decided',
      );
      memories.keepFor(key, plan);
      if (plan.actions.length > 0) background.holdOff();
      // A delayed write that is due goes first, so that an action that keeps failing cannot starve it.
      if (delayedWrites.isDue(key, plan.later))
        await delayedWrites.send(key, () =>
          applier.apply(key, snapshot, [plan.later!, ...plan.actions]),
        );
      else {
        delayedWrites.schedule(key, plan.later);
        if (plan.actions.length > 0) await applier.apply(key, snapshot, plan.actions);
      }
      return plan.wakeAt;
    }
    throw new UnsettledError(
      `the Workload kept changing through ${MOST_ROUNDS} rounds of live reads`,
    );
  };
}
