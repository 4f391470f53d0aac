import { randomUUID } from 'node:crypto';
import { SetupError } from '../../kube/errors.js';
import type { Node } from '../../kube/types.js';
import {
  hasHoldTaint,
  holdReasonOf,
  isDrained,
  isHeld,
  markOf,
  withHold,
  withoutHold,
  withoutQuarantine,
} from '../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../node/trim.js';
import type { Reader } from '../inspect/reader.js';
import { changeNodes, TEST_HOLD_REASON } from './service.js';

export function refuseIfTested(id: string, nodes: Node[]): void {
  if (nodes.some((node) => testHolding(node)))
    throw new SetupError(
      `cube ${id} is held by another test. If none is running: slicegate cubes release ${id}`,
    );
}

/** The hold of one run of `cubes test`. */
export class TestHold {
  /** A patch whose answer is lost may have been stored. */
  mayExist = false;
  private readonly reason = `${TEST_HOLD_REASON} (${randomUUID().slice(0, 8)})`;

  constructor(
    private readonly reader: Reader,
    private readonly id: string,
    private readonly before: TrimmedNode[],
  ) {}

  /** One Node goes first, so that of two tests that begin together just one gets the cube. */
  async take(): Promise<void> {
    const free = this.before
      .filter((node) => !isHeld(node))
      .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
    for (const nodes of [free.slice(0, 1), free.slice(1)]) {
      const taken: Node[] = [];
      await this.change('hold', nodes, (node) => {
        if (!isHeld(node)) {
          this.mayExist = true;
          return withHold(node, this.reason);
        }
        if (testHolding(node) !== this.reason) taken.push(node);
        return node;
      });
      refuseIfTested(this.id, taken);
    }
  }

  /** A hold or a drain that someone has asked for in the meantime stays. */
  async end(nodes: TrimmedNode[]): Promise<void> {
    const isOurs = (node: Node): boolean => testHolding(node) === this.reason;
    // The controller carries any hold over to a Node that is made again, under a mark of its own.
    const isOnlyHold = !this.before.some(isHeld) && nodes.filter(hasHoldTaint).every(isOurs);
    await this.change('release', nodes, (node) => {
      if (isOurs(node)) return withoutHold(node);
      return isOnlyHold && markOf(node) === 'held' ? withoutQuarantine(node) : node;
    });
  }

  private async change(
    verb: string,
    nodes: TrimmedNode[],
    change: (node: Node) => Node,
  ): Promise<void> {
    const failed = (await changeNodes(this.reader, nodes, change)).find(({ error }) => error);
    if (failed) throw new SetupError(`cannot ${verb} Node ${failed.name}: ${failed.error}`);
  }
}

/** The reason of the Node's hold, if that is a test's. */
function testHolding(node: Node): string | undefined {
  const reason = holdReasonOf(node);
  return hasHoldTaint(node) && !isDrained(node) && reason?.startsWith(TEST_HOLD_REASON)
    ? reason
    : undefined;
}
