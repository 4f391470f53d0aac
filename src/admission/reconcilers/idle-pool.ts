import { findCondition } from '../../conditions/conditions.js';
import type { KubeObject } from '../../kube/types.js';
import { IDLE_UNDER, IN_USE_CONDITION, isIdle } from '../../slice/ownership.js';
import type { Slice } from '../../slice/slice.js';
import { namesSlicePolicy } from '../check-policy.js';
import { Confirmation } from '../apply/confirm.js';
import { podsOnRead } from '../decide/occupancy.js';
import { decideIdleSlice, type IdleStep } from '../decide/idle-pool.js';
import { PRIORITY, type Wake } from '../observe/keys.js';
import { onNodeChange, onPodLeaving, slicesOver } from '../observe/wake.js';
import type { Reconciler } from './reconciler.js';

/** Expires idle Slices, and keeps their `KueueAcInUse` condition true. A key is a Slice's name. */
export const idlePoolReconciler: Reconciler = {
  name: 'pool',

  watch({ view }, wake) {
    const wakeOver = (node: KubeObject | undefined): void => {
      for (const slice of node ? slicesOver(view, node) : []) wakeIfPooled(slice, wake);
    };
    view.stores.slices.onChange((before, after) => {
      for (const slice of [before, after]) if (slice) wakeIfPooled(slice, wake);
    });
    view.stores.checks.onChange((before, after) => {
      if (![before, after].some((check) => check && namesSlicePolicy(check))) return;
      for (const slice of view.stores.slices.list()) wakeIfPooled(slice, wake);
    });
    onNodeChange(view, wakeOver);
    onPodLeaving(view, (_pod, node) => wakeOver(node));
  },

  wakeAll({ view }, wake) {
    for (const slice of view.stores.slices.list()) wakeIfPooled(slice, wake);
  },

  start({ context, writers }) {
    const { view, clock, history, policy: flags } = context;
    return async (name) => {
      await writers.unconfirmed.settle(name);
      const decideNow = (): IdleStep => {
        const slice = view.sliceByName(name);
        const check = slice?.metadata.annotations?.[IDLE_UNDER];
        const { policy } = view.policyOf(check ? [{ name: check }] : [], flags);
        return slice ? decideIdleSlice(slice, { now: clock.now(), cluster: view, policy }) : {};
      };
      if (decideNow().restsOnPods)
        await new Confirmation(context, name).start([podsOnRead(view, [view.sliceByName(name)!])]);
      const { change, wakeAt, failedEarly } = decideNow();
      // No Workload reports an idle Slice that GKE fails to form, and Kueue would choose its nodes next.
      if (failedEarly && !history.hasBeenReady(failedEarly))
        await writers.failures.recordFailures([failedEarly], 'forming');
      if (change) await writers.slices.write(name, [change]);
      return wakeAt;
    };
  },
};

function wakeIfPooled(slice: Slice, wake: Wake): void {
  if (isIdle(slice) || findCondition(slice.status?.conditions, IN_USE_CONDITION))
    wake(slice.metadata.name, PRIORITY.housekeeping);
}
