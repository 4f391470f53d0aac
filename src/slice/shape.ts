export const ACCELERATOR = 'tpu7x';
export const CUBE = '4x4x4';
export const CUBE_CHIPS = 64;
export const CHIPS_ON_A_HOST = 4;
export const MOST_CHIPS = 9216;
export const SUB_SLICE_SHAPES = ['2x2x1', '2x2x2', '2x2x4', '2x4x4'] as const;
/** The shapes that nodes carry a partition label for, smallest first. */
export const PARTITION_SHAPES = [...SUB_SLICE_SHAPES, CUBE] as const;
export type PartitionShape = (typeof PARTITION_SHAPES)[number];

export interface Shape {
  /** The normal form, such as `4x4x8`. */
  name: string;
  chips: number;
  /** What a Slice of this shape is built from: itself for a sub-slice, else cubes. */
  partitionShape: PartitionShape;
  partitions: number;
}

export type ParsedShape =
  { shape: Shape; problem?: undefined } | { shape?: undefined; problem: string };

const VALID_SHAPES = `use ${SUB_SLICE_SHAPES.join(', ')}, or AxBxC in rising multiples of 4 such as 4x4x8`;
const LONGEST_QUOTE = 40;

/** Forgives letter case, spaces and `×`. Spaces inside a number stay, since `1 6` is ambiguous. */
export function normalizeShape(text: string): string {
  return text
    .toLowerCase()
    .split(/[x×]/)
    .map((side) => side.trim())
    .join('x');
}

/** Valid shapes in normal form, of which there are a few hundred. Every Slice event parses one. */
const KNOWN_SHAPES = new Map<string, ParsedShape>();

/** A problem names the value found and the fix. */
export function parseShape(text: string): ParsedShape {
  const parsed = KNOWN_SHAPES.get(text) ?? parseAnew(text);
  if (parsed.shape?.name === text) KNOWN_SHAPES.set(text, parsed);
  return parsed;
}

function parseAnew(text: string): ParsedShape {
  const typed = normalizeShape(text);
  if (!/^\d{1,9}x\d{1,9}x\d{1,9}$/.test(typed)) {
    const quoted = JSON.stringify(
      [...text.slice(0, 2 * LONGEST_QUOTE)].slice(0, LONGEST_QUOTE).join(''),
    );
    return { problem: `${quoted} is not a ${ACCELERATOR} shape; ${VALID_SHAPES}` };
  }
  const sides = typed.split('x').map(Number);
  const name = sides.join('x');
  const chips = sides.reduce((product, side) => product * side);
  const subSlice = SUB_SLICE_SHAPES.find((candidate) => sorted(candidate) === sorted(name));
  if (subSlice === name) return { shape: { name, chips, partitionShape: subSlice, partitions: 1 } };
  if (subSlice) return { problem: `write ${name} as ${subSlice}` };
  if (sides.some((side) => side === 0 || side % 4 !== 0)) {
    return { problem: `${name} is not a ${ACCELERATOR} shape; ${VALID_SHAPES}` };
  }
  if (chips > MOST_CHIPS) {
    return {
      problem: `${name} has ${chips} chips and a Slice has at most ${MOST_CHIPS}; use a smaller shape, with more replicas`,
    };
  }
  if (sorted(name) !== name) return { problem: `write ${name} as ${sorted(name)}` };
  return { shape: { name, chips, partitionShape: CUBE, partitions: chips / CUBE_CHIPS } };
}

function sorted(name: string): string {
  return name
    .split('x')
    .sort((a, b) => Number(a) - Number(b))
    .join('x');
}

/** Names one partition. Nothing promises that ids differ between shapes. */
export function partitionKey(shape: PartitionShape, id: string): string {
  return `${shape}/${id}`;
}
