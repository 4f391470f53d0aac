import { isQuarantineOn, type Policy } from '../../config/policy.js';
import { NODES } from '../../kube/resources.js';
import type { Node } from '../../kube/types.js';
import {
  hasQuarantineMarks,
  hasQuarantineTaint,
  isSuspect,
  quarantinedUntil,
} from '../../node/quarantine-marks.js';
import type { LiftCause } from '../apply/node-writer.js';
import { PRIORITY } from '../observe/keys.js';
import type { Reconciler } from './reconciler.js';

/** Ends each Node's quarantine when its time is up. A key is a Node's name. */
export const quarantineReconciler: Reconciler = {
  name: 'node',

  watch({ caches }, wake) {
    caches.nodes.onChange((before, after) => {
      const marked = [before, after].find((node) => node && hasQuarantineMarks(node));
      if (marked) wake(marked.metadata.name, PRIORITY.housekeeping);
    });
  },

  wakeAll({ caches }, wake) {
    for (const { metadata } of caches.nodes.list().filter(hasQuarantineMarks))
      wake(metadata.name, PRIORITY.housekeeping);
  },

  start({ context: { api, caches, policy, clock }, writers }) {
    const isInForce = (node: Node): boolean =>
      causeToLift(node, policy) === 'expired' && clock.now() < (quarantinedUntil(node) ?? 0);
    return async (name) => {
      const cached = caches.nodes.get(name);
      if (cached && isInForce(cached)) return quarantinedUntil(cached);
      const node = await api.get(NODES, { name });
      if (!node || !(hasQuarantineMarks(node) || hasQuarantineTaint(node))) return undefined;
      if (isInForce(node)) return quarantinedUntil(node);
      await writers.quarantine.nodes.lift(node, causeToLift(node, policy));
      return undefined;
    };
  },
};

function causeToLift(node: Node, policy: Policy): LiftCause {
  if (!isQuarantineOn(policy) || (isSuspect(node) && policy.maxProbes === 0)) return 'option-off';
  return hasQuarantineTaint(node) ? 'expired' : 'removed-by-hand';
}
