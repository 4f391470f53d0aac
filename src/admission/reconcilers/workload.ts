import type { Background } from '../../runtime/background.js';
import { Applier, type Writers } from '../apply/apply.js';
import { Confirmation } from '../apply/confirm.js';
import type { Context } from '../context.js';
import { decide } from '../decide/decide.js';
import type { DelayedWrites } from '../apply/delayed-writes.js';

/** Each round of reads can change the plan. One that will not settle is tried again after a backoff. */
const MOST_ROUNDS = 8;

/** One reconcile over one Workload: observe, decide, confirm what the plan rests on, apply. */
export class WorkloadReconciler {
  private readonly applier: Applier;

  constructor(
    private readonly context: Context,
    private readonly writers: Writers,
    private readonly delayedWrites: DelayedWrites,
    private readonly background: Background,
  ) {
    this.applier = new Applier(context, writers);
  }

  /** Resolves to when the Workload must be looked at again. Our own writes wake it like any change. */
  async reconcile(key: string): Promise<number | undefined> {
    const { view, clock, policy, log } = this.context;
    const { unconfirmed, slices } = this.writers;
    await unconfirmed.settle(key);
    const confirmation = new Confirmation(this.context, key);
    for (let round = 0; round < MOST_ROUNDS; round++) {
      const snapshot = {
        ...view.observe(key, clock.now()),
        createFailure: slices.createFailureOf(key),
      };
      const plan = decide(snapshot, policy);
      const reads = confirmation.start(plan.confirm);
      if (reads) {
        await reads;
        continue;
      }
      log.debug(
        { workload: key, rule: plan.rule, reason: plan.reason, actions: plan.actions.length },
        'decided',
      );
      if (plan.rule !== 'forming') slices.forgetCreateFailure(key);
      if (plan.actions.length > 0) this.background.holdOff();
      // A deferred write that is due goes first, so that an action that keeps failing cannot starve it.
      if (this.delayedWrites.admit(key, plan.later))
        await this.delayedWrites.track(
          key,
          this.applier.apply(key, snapshot, [plan.later!, ...plan.actions]),
        );
      else if (plan.actions.length > 0) await this.applier.apply(key, snapshot, plan.actions);
      return plan.wakeAt;
    }
    throw new UnsettledError(
      `the Workload kept changing through ${MOST_ROUNDS} rounds of live reads`,
    );
  }
}

export class UnsettledError extends Error {}
