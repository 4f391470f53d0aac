/** How many values there are in this one, and how deep they nest. */
export function extentOf(value: unknown): { values: number; depth: number } {
  const extent = { values: 1, depth: 0 };
  if (typeof value !== 'object' || value === null) return extent;
  for (const child of Object.values(value)) {
    const { values, depth } = extentOf(child);
    extent.values += values;
    extent.depth = Math.max(extent.depth, depth + 1);
  }
  return extent;
}
