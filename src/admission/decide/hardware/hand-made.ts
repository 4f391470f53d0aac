import type { Policy } from '../../../config/policy.js';
import { partitionsOfNode } from '../../../node/labels.js';
import { markOf } from '../../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../../node/trim.js';
import { ownerOf } from '../../../slice/ownership.js';
import { partitionsOfSlice } from '../../../slice/slice.js';
import type { HardwareSnapshot, Steps } from './plan.js';

/** A quarantine waits for the plan before it, so a wide Slice is marked over several. */
const MOST_AT_ONCE = 128;

/** Kueue cannot see a Slice, so the Nodes of a hand-made one get a label that queued jobs avoid. */
export function markHandMadeSlices(snapshot: HardwareSnapshot, policy: Policy): Steps {
  const { cluster, handMade, marked } = snapshot;
  // GKE refuses a Slice on a running job's nodes, and the label would keep that job's pods off them.
  const hasJob = (node: TrimmedNode): boolean =>
    partitionsOfNode(node).some((partition) => cluster.slicesOn(partition).some(ownerOf));
  const taken = new Map<TrimmedNode, string>();
  for (const { metadata, spec } of policy.avoidHandMadeSlices ? handMade : [])
    for (const node of partitionsOfSlice(spec).flatMap((partition) => cluster.nodesIn(partition)))
      if (!hasJob(node)) taken.set(node, `Slice ${metadata.name} was made by hand`);
  const ended = policy.avoidHandMadeSlices ? 'cleared' : 'option-off';
  return {
    markings: [...taken]
      .filter(([node]) => !markOf(node))
      .slice(0, MOST_AT_ONCE)
      .map(([node, cause]) => ({ node, mark: 'hand-made-slice', cause })),
    lifts: marked
      .filter((node) => markOf(node) === 'hand-made-slice' && !taken.has(node))
      .slice(0, MOST_AT_ONCE)
      .map((node) => ({ node, cause: ended })),
  };
}
