import { partitionIdOf } from '../../node/labels.js';
import type { TrimmedNode } from '../../node/trim.js';
import { CUBE_CHIPS, MOST_CHIPS, parseShape, SUB_SLICE_SHAPES } from '../../slice/shape.js';
import { missingHosts } from '../../node/trouble.js';
import { groupBy } from '../inspect/collections.js';

export interface Fit {
  shape: string;
  chips: number;
}

interface CubeNodes {
  nodes: TrimmedNode[];
  /** Those that a new job could have now. */
  available: Set<TrimmedNode>;
}

/** The largest Slice that could be formed now from the cubes of one block. */
export function largestFit(cubes: CubeNodes[]): Fit | null {
  const isWhole = ({ nodes, available }: CubeNodes, chips: number): boolean =>
    nodes.every((node) => available.has(node)) && missingHosts(nodes, chips) === 0;
  const whole = cubes.filter((cube) => isWhole(cube, CUBE_CHIPS)).length;
  const count = Math.min(whole, MOST_CHIPS / CUBE_CHIPS);
  if (count > 0) return { shape: shapeOfCubes(count), chips: count * CUBE_CHIPS };

  for (const shape of SUB_SLICE_SHAPES.toReversed()) {
    const { chips } = parseShape(shape).shape!;
    const fits = cubes.some(({ nodes, available }) =>
      [...groupBy(nodes, (node) => [partitionIdOf(node, shape) ?? []].flat()).values()].some(
        (partition) => isWhole({ nodes: partition, available }, chips),
      ),
    );
    if (fits) return { shape, chips };
  }
  return null;
}

/** Of the shapes with this many cubes, the one whose longest side is shortest. */
function shapeOfCubes(count: number): string {
  let best = [1, 1, count];
  for (let a = 1; a ** 3 <= count; a++) {
    for (let b = a; a * b * b <= count; b++) {
      const c = count / (a * b);
      if (Number.isInteger(c) && c <= best[2]!) best = [a, b, c];
    }
  }
  return best.map((side) => side * 4).join('x');
}
