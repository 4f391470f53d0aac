import { timestamp } from '../../conditions/conditions.js';
import { referenceTo } from '../../kube/events.js';
import { patchIfChanged } from '../../kube/patch.js';
import { NODES } from '../../kube/resources.js';
import type { Node } from '../../kube/types.js';
import {
  hasHoldTaint,
  hasQuarantineMarks,
  hasQuarantineTaint,
  markOf,
  QUARANTINE_KEY,
  quarantinedUntil,
  withMark,
  withoutQuarantine,
} from '../../node/quarantine-marks.js';
import type { Context } from '../context.js';
import type { Lift, LiftCause, Marking } from '../decide/hardware/plan.js';
import { UnsettledError } from './confirm.js';
import type { EventRecorder } from './event-recorder.js';

const LIFTED_BECAUSE: Record<LiftCause, string> = {
  'option-off': 'quarantine is turned off',
  'removed-by-hand': 'the taint was removed by hand',
  expired: 'its time is up',
  formed: 'a Slice has formed on its cube',
  inconclusive: 'no probe could tell whether its cube is at fault',
  'fleet-wide': 'the failure was part of a fault of the whole fleet',
  cleared: 'the failure has turned out to have another cause',
};

/** Puts the controller's marks on a Node and takes them off, each under the Node's version. */
export class NodeWriter {
  constructor(
    private readonly context: Context,
    private readonly recorder: EventRecorder,
  ) {}

  /** Resolves to whether it wrote, which it does unless the Node is gone. */
  async mark({ node, mark, until, cause }: Marking): Promise<boolean> {
    const { log, observer } = this.context;
    const { name } = node.metadata;
    const stored = await this.change(node, (live) => withMark(live, mark, until));
    if (!stored) return false;
    if (mark === 'held' || mark === 'hand-made-slice') {
      log.info({ node: name, mark, cause }, 'marked a node');
      return true;
    }
    const end = timestamp(quarantinedUntil(stored)!);
    const [change, logged, reason, state] =
      mark === 'suspect'
        ? (['suspected', 'held a node for a probe', 'HeldForProbe', 'Held for a probe'] as const)
        : (['tainted', 'quarantined a node', 'Quarantined', 'Quarantined'] as const);
    observer.onQuarantine?.(change);
    log.warn({ node: name, until: end, cause }, logged);
    const undo = `To end it now: kubectl taint node ${name} ${QUARANTINE_KEY}-`;
    const note = `${state} until ${end}. ${undo}. Cause: ${cause}`;
    this.recorder.later(referenceTo(NODES, node), 'Warning', reason, note);
    return true;
  }

  async lift({ node, cause }: Lift): Promise<void> {
    const { log, observer } = this.context;
    const fields = { node: node.metadata.name, cause };
    if (!(await this.change(node, withoutQuarantine))) return;
    if (!hasQuarantineMarks(node)) return log.info(fields, 'unmarked a node');
    observer.onQuarantine?.(cause);
    log.info(fields, 'lifted a quarantine');
    const note = `Out of quarantine: ${LIFTED_BECAUSE[cause]}`;
    this.recorder.later(referenceTo(NODES, node), 'Normal', 'QuarantineLifted', note);
  }

  /** Writes only if the Node's marks are still those that the decision saw. */
  private async change(cached: Node, edit: (live: Node) => Node): Promise<Node | undefined> {
    const { api, caches } = this.context;
    // The cache holds too little of a Node to patch from.
    const live = await api.get(NODES, cached.metadata);
    if (!live) return void caches.nodes.learnGone(cached);
    caches.nodes.learn(live);
    if (marksOn(live) !== marksOn(cached))
      throw new UnsettledError(`the marks on Node ${live.metadata.name} have changed`);
    return caches.nodes.learn(await patchIfChanged(api, NODES, live, edit(live)));
  }
}

function marksOn(node: Node): string {
  const marks = [markOf, quarantinedUntil, hasQuarantineTaint, hasHoldTaint];
  return [node.metadata.uid, ...marks.map((read) => read(node))].join();
}
