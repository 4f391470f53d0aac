import { findCondition } from '../../conditions/conditions.js';
import type { KubeObject } from '../../kube/types.js';
import { IN_USE_CONDITION, isIdle } from '../../slice/ownership.js';
import type { Slice } from '../../slice/slice.js';
import { decideIdleSlice } from '../decide/idle-pool.js';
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
    onNodeChange(view, wakeOver);
    onPodLeaving(view, (_pod, node) => wakeOver(node));
  },

  wakeAll({ view }, wake) {
    for (const slice of view.stores.slices.list()) wakeIfPooled(slice, wake);
  },

  start({ context: { view, clock, policy }, writers }) {
    return async (name) => {
      await writers.unconfirmed.settle(name);
      const slice = view.sliceByName(name);
      if (!slice) return undefined;
      const { change, wakeAt } = decideIdleSlice(slice, {
        now: clock.now(),
        cluster: view,
        policy,
      });
      if (change) await writers.slices.write(name, [change]);
      return wakeAt;
    };
  },
};

function wakeIfPooled(slice: Slice, wake: Wake): void {
  if (isIdle(slice) || findCondition(slice.status?.conditions, IN_USE_CONDITION))
    wake(slice.metadata.name, PRIORITY.housekeeping);
}
