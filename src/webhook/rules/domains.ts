import { BLOCK_LABEL, HOSTNAME_LABEL, PARTITION_ID_LABEL } from '../../node/labels.js';
import { CUBE_CHIPS, parseShape, PARTITION_SHAPES } from '../../slice/shape.js';
import { NODE_POOL_LABEL } from '../keys.js';

export interface Domain {
  name: string;
  chips: number;
}

/** The node labels that do not follow Slices, with the nodes that share a value of each. */
export const DOMAINS = new Map<unknown, Domain>([
  [BLOCK_LABEL, { name: 'block', chips: Infinity }],
  [NODE_POOL_LABEL, { name: 'node pool (a cube)', chips: CUBE_CHIPS }],
  [HOSTNAME_LABEL, { name: 'node', chips: 4 }],
  ...PARTITION_SHAPES.map(
    (shape) =>
      [
        PARTITION_ID_LABEL[shape],
        { name: `${shape} partition`, chips: parseShape(shape).shape!.chips },
      ] as const,
  ),
]);
