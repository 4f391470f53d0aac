import type { KubeObject } from '../../kube/types.js';
import { hasRealHosts } from '../../node/trouble.js';
import { CHIPS_ON_A_HOST } from '../../slice/shape.js';

/** How many nodes a partition of this many chips lacks. */
export function missingHosts(nodes: KubeObject[], chips: number): number {
  return hasRealHosts(nodes) ? Math.max(0, chips / CHIPS_ON_A_HOST - nodes.length) : 0;
}

export function groupBy<T>(items: T[], keysOf: (item: T) => string[]): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    for (const key of keysOf(item)) {
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key)!.push(item);
    }
  }
  return groups;
}

/** By key, with the numbers in a key compared as numbers. */
export function sorted<T>(groups: Map<string, T>): [string, T][] {
  const collator = new Intl.Collator('en', { numeric: true });
  return [...groups].sort(([a], [b]) => collator.compare(a, b));
}
