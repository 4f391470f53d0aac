import {
  type Alias,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  type Node,
  type YAMLMap,
} from 'yaml';
import { quoted } from '../../webhook/job/fields.js';
import { LARGEST_INPUT, Unreadable } from './input.js';

/** The library finds each alias's anchor by a scan, so their number is bounded too. */
const MOST_ALIASES = 5000;
const DEEPEST = 200;
/** What a value counts for besides its text, so that a bomb of empty lists has a size. */
const BYTES_A_VALUE = 32;

interface Extent {
  bytes: number;
  depth: number;
}

/**
 * Measures what the documents of one file would expand to, without expanding them. The library's
 * own guard counts the uses of an anchor, and would refuse 100 jobs that share a template.
 */
export class ExpansionGuard {
  /** The node that each alias of the last document stands for. */
  targets = new Map<Alias, Node>();
  private anchors = new Map<string, Node>();
  private extents = new Map<Node, Extent>();
  private bytesAdded = 0;

  constructor(private readonly lineOf: (node: Node) => number) {}

  /** Throws Unreadable for an alias bomb, a loop, or a repeated key. */
  admit(contents: unknown): void {
    this.targets = new Map();
    this.anchors = new Map();
    this.extents = new Map();
    const before = this.bytesAdded;
    try {
      this.measure(contents, 0);
    } catch (error) {
      this.bytesAdded = before;
      throw error;
    }
  }

  private measure(node: unknown, level: number): Extent {
    if (!isNode(node)) return { bytes: 0, depth: 0 };
    if (isAlias(node)) return this.follow(node, level);
    this.limitDepth(node, level);
    if (node.anchor) this.anchors.set(node.anchor, node);
    if (isMap(node)) this.refuseRepeatedKeys(node);

    const extent = {
      bytes: BYTES_A_VALUE + (isScalar(node) ? String(node.value).length : 0),
      depth: 0,
    };
    for (const item of isCollection(node) ? node.items : []) {
      for (const child of isPair(item) ? [item.key, item.value] : [item]) {
        const { bytes, depth } = this.measure(child, level + 1);
        extent.bytes += bytes;
        extent.depth = Math.max(extent.depth, depth + 1);
      }
    }
    if (node.anchor) this.extents.set(node, extent);
    return extent;
  }

  private follow(alias: Alias, level: number): Extent {
    const name = quoted(`*${alias.source}`);
    const target = this.anchors.get(alias.source);
    if (!target)
      this.refuse(
        alias,
        `the alias ${name} has no anchor above it in this document; add one, or quote it`,
      );
    const extent = this.extents.get(target);
    if (!extent)
      this.refuse(alias, `the alias ${name} is inside its own anchor, and would never end`);
    this.limitDepth(alias, level + extent.depth);
    this.targets.set(alias, target);
    this.bytesAdded += extent.bytes;
    if (this.bytesAdded > LARGEST_INPUT)
      this.refuse(
        alias,
        `aliases expand to over ${LARGEST_INPUT / 2 ** 20} MiB, as an alias bomb's do; use fewer`,
      );
    if (this.targets.size > MOST_ALIASES)
      this.refuse(alias, `the document has over ${MOST_ALIASES} aliases; use fewer`);
    return extent;
  }

  /** The library's own test takes quadratic time. */
  private refuseRepeatedKeys(map: YAMLMap): void {
    const seen = new Set<unknown>();
    for (const { key } of map.items) {
      if (!isScalar(key)) continue;
      if (seen.has(key.value))
        this.refuse(
          key,
          `the key ${quoted(key.value)} is given twice; remove one, or put --- between two objects`,
        );
      seen.add(key.value);
    }
  }

  private limitDepth(node: Node, depth: number): void {
    if (depth > DEEPEST) this.refuse(node, `values are nested over ${DEEPEST} deep`);
  }

  private refuse(node: Node, message: string): never {
    throw new Unreadable(message, this.lineOf(node));
  }
}
