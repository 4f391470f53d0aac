import type { KubeObject } from '../../kube/types.js';
import { partitionIdOf } from '../../node/labels.js';
import { isSuspect } from '../../node/quarantine-marks.js';
import { isProbe } from '../../slice/ownership.js';
import { CUBE, partitionKey } from '../../slice/shape.js';
import type { Slice } from '../../slice/slice.js';
import type { SliceChange } from '../decide/plan.js';
import { decideProbe, type ProbePlan } from '../decide/hardware/probe.js';
import type { Wake } from '../observe/keys.js';
import { onPodLeaving } from '../observe/wake.js';
import type { Reconciler } from './reconciler.js';

/**
 * Forms a one-cube Slice on each suspect, and frees or quarantines the cube by the result. A key is
 * a cube's id. The marks on the Nodes and the Slice are all its state, so any leader can carry on.
 */
export const probeReconciler: Reconciler = {
  name: 'probe',

  watch({ view, history }, wake) {
    const { nodes, slices, workloads } = view.stores;
    const suspects = nodes.index((node) => (isSuspect(node) ? ['all'] : []));
    // There are few suspects and mostly none, so any change that could matter wakes them all.
    const wakeSuspects = (): void => suspects.get('all').forEach((node) => wakeSuspect(node, wake));
    nodes.onChange((before, after) => {
      for (const node of [before, after]) if (node) wakeSuspect(node, wake);
    });
    slices.onChange((_before, after) => {
      if (after) wakeProbe(after, wake);
      wakeSuspects();
    });
    workloads.onChange(wakeSuspects);
    onPodLeaving(view, wakeSuspects);
    history.onChange(wakeSuspects);
  },

  wakeAll({ view }, wake) {
    for (const node of view.stores.nodes.list()) wakeSuspect(node, wake);
    for (const slice of view.stores.slices.list()) wakeProbe(slice, wake);
  },

  start({ context: { caches, view, history, clock, policy }, writers }) {
    const { unconfirmed, slices, quarantine } = writers;
    return async (cube) => {
      const key = `probe ${cube}`;
      await unconfirmed.settle(key);
      slices.forgetCreateFailure(key);
      const plan = (): ProbePlan =>
        decideProbe({ now: clock.now(), cube, cluster: view, history: history.current }, policy);
      // A probe that seems to have timed out may have formed while the watch lagged.
      const accused = plan().failed;
      if (accused) await caches.slices.refresh(accused.metadata);
      const { failed, remove, create, free, wakeAt } = plan();
      if (failed) await quarantine.recordFailedProbe(failed);
      const changes: SliceChange[] = [];
      if (create) changes.push({ kind: 'create', manifest: create });
      if (remove)
        changes.push({ kind: 'delete', slice: remove, cause: failed ? 'failed' : 'released' });
      slices.reserve(create ? [create] : []);
      await slices.write(key, changes);
      const partition = partitionKey(CUBE, cube);
      if (free) await quarantine.freeSuspect(partition, free);
      if (!view.nodesIn(partition).some(isSuspect)) quarantine.holdWaitingSuspects();
      return wakeAt;
    };
  },
};

function wakeSuspect(node: KubeObject, wake: Wake): void {
  const cube = isSuspect(node) && partitionIdOf(node, CUBE);
  if (cube) wake(cube);
}

function wakeProbe(slice: Slice, wake: Wake): void {
  if (isProbe(slice)) for (const cube of slice.spec.partitionIds) wake(cube);
}
