/** How many values there are in this one, how deep they nest, and the length of its longest list. */
export function extentOf(value: unknown): { values: number; depth: number; longest: number } {
  const extent = { values: 1, depth: 0, longest: Array.isArray(value) ? value.length : 0 };
  if (typeof value !== 'object' || value === null) return extent;
  for (const child of Object.values(value)) {
    const { values, depth, longest } = extentOf(child);
    extent.values += values;
    extent.depth = Math.max(extent.depth, depth + 1);
    extent.longest = Math.max(extent.longest, longest);
  }
  return extent;
}
