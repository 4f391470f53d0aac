import { type Alias, isAlias, isMap, isNode, isScalar, isSeq, type Node, type YAMLMap } from 'yaml';
import type { Path } from '../../webhook/job/fields.js';

interface Child {
  /** A field's key, or the item itself. */
  place: Node;
  value: unknown;
}

/** Finds where a field is written in one document, through aliases and merges. */
export class Locator {
  private readonly indexes = new Map<YAMLMap, Map<string, Child>>();

  constructor(private readonly targets: Map<Alias, Node>) {}

  /** The field or, if it is missing, the nearest one around it. */
  nearest(root: Node, path: Path): Node {
    let found: Child = { place: root, value: root };
    for (const key of path) {
      const child = this.childOf(found.value, key);
      if (!child) break;
      found = child;
    }
    return found.place;
  }

  private childOf(parent: unknown, key: string | number): Child | undefined {
    const node = isAlias(parent) ? this.targets.get(parent) : parent;
    if (isSeq(node)) {
      const item = node.items[Number(key)];
      return isNode(item) ? { place: item, value: item } : undefined;
    }
    if (!isMap(node)) return undefined;
    const fields = this.fieldsOf(node);
    const merged = fields.get('<<')?.value;
    return (
      fields.get(String(key)) ??
      (isSeq(merged) ? merged.items : [merged]).map((base) => this.childOf(base, key)).find(Boolean)
    );
  }

  private fieldsOf(map: YAMLMap): Map<string, Child> {
    const fields =
      this.indexes.get(map) ??
      new Map(
        map.items.flatMap(({ key, value }) =>
          isScalar(key) ? [[key.source ?? '', { place: key, value }]] : [],
        ),
      );
    this.indexes.set(map, fields);
    return fields;
  }
}
