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
