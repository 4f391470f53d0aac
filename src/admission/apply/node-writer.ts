import { timestamp } from '../../conditions/conditions.js';
import { referenceTo } from '../../kube/events.js';
import { patchIfChanged } from '../../kube/patch.js';
import { NODES } from '../../kube/resources.js';
import type { KubeObject, Node } from '../../kube/types.js';
import {
  hasQuarantineTaint,
  isSuspect,
  QUARANTINE_KEY,
  quarantinedUntil,
  withoutQuarantine,
  withQuarantine,
} from '../../node/quarantine-marks.js';
import type { Context } from '../context.js';
import type { Due } from '../decide/hardware/quarantine.js';
import type { EventRecorder } from './event-recorder.js';

const LIFTED_BECAUSE = {
  'option-off': 'quarantine is turned off',
  'removed-by-hand': 'the taint was removed by hand',
  expired: 'its time is up',
  formed: 'a Slice has formed on its cube',
  inconclusive: 'no probe could tell whether its cube is at fault',
  'fleet-wide': 'the failure was part of a fault of the whole fleet',
};
export type LiftCause = keyof typeof LIFTED_BECAUSE;

/** Puts the quarantine's marks on a Node and takes them off, each under the Node's version. */
export class NodeWriter {
  constructor(
    private readonly context: Context,
    private readonly recorder: EventRecorder,
  ) {}

  /** Resolves to whether it wrote. A quarantine in force is neither prolonged nor made a hold. */
  async taint({ metadata }: KubeObject, { as, cause }: Due, endsAt: number): Promise<boolean> {
    const { api, clock, log, observer } = this.context;
    // The cache holds too little of a Node to patch from.
    const node = await api.get(NODES, metadata);
    if (!node) return false;
    const isInForce = hasQuarantineTaint(node) && (quarantinedUntil(node) ?? 0) > clock.now();
    if (isInForce && (as === 'suspect' || !isSuspect(node))) return false;
    const tainted = withQuarantine(node, endsAt, as);
    await this.patch(node, tainted);

    const until = timestamp(quarantinedUntil(tainted)!);
    const [change, logged, reason, state] =
      as === 'suspect'
        ? (['suspected', 'held a node for a probe', 'HeldForProbe', 'Held for a probe'] as const)
        : (['tainted', 'quarantined a node', 'Quarantined', 'Quarantined'] as const);
    observer.onQuarantine?.(change);
    log.warn({ node: metadata.name, until, cause }, logged);
    const undo = `To end it now: kubectl taint node ${metadata.name} ${QUARANTINE_KEY}-`;
    const note = `${state} until ${until}. ${undo}. Cause: ${cause}`;
    this.recorder.later(referenceTo(NODES, node), 'Warning', reason, note);
    return true;
  }

  /** `node` must have been read whole. */
  async lift(node: Node, cause: LiftCause): Promise<void> {
    const { log, observer } = this.context;
    await this.patch(node, withoutQuarantine(node));
    observer.onQuarantine?.(cause);
    log.info({ node: node.metadata.name, cause }, 'lifted a quarantine');
    const note = `Out of quarantine: ${LIFTED_BECAUSE[cause]}`;
    this.recorder.later(referenceTo(NODES, node), 'Normal', 'QuarantineLifted', note);
  }

  private async patch(before: Node, after: Node): Promise<void> {
    this.context.caches.nodes.learn(await patchIfChanged(this.context.api, NODES, before, after));
  }
}
