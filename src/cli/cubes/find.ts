import { SetupError } from '../../kube/errors.js';
import { partitionsOfNode } from '../../node/labels.js';
import type { TrimmedNode } from '../../node/trim.js';
import { cutToBytes } from '../../text/wording.js';
import type { Reader } from '../inspect/reader.js';
import { readCubes, type Survey } from './survey.js';

const MOST_NAMED = 3;
/** An id is a label's value, which has at most 63 characters. */
const LONGEST_COMPARED = 80;

/** The cube's id as the cluster has it. Letter case and stray spaces are forgiven, but no more. */
export function findCube(typed: string, cubes: Survey['cubes']): string {
  if (cubes.has(typed)) return typed;
  const wanted = typed.trim().toLowerCase().slice(0, LONGEST_COMPARED);
  const alike = [...cubes.keys()].filter((id) => id.toLowerCase() === wanted);
  if (alike.length === 1) return alike[0]!;
  const shown = JSON.stringify(cutToBytes(typed, LONGEST_COMPARED));
  throw new SetupError(`there is no cube ${shown}. ${adviceOn(wanted, cubes)}`);
}

export async function readCube(
  reader: Reader,
  typedId: string,
): Promise<{ id: string; nodes: TrimmedNode[] }> {
  const cubes = await readCubes(reader);
  const id = findCube(typedId, cubes);
  return { id, nodes: cubes.get(id)! };
}

function adviceOn(wanted: string, cubes: Survey['cubes']): string {
  if (cubes.size === 0) return 'No Node has the partition label of a cube.';
  for (const [id, nodes] of cubes) {
    const isPart = nodes.some(
      (node) =>
        node.metadata.name === wanted ||
        partitionsOfNode(node).some((partition) => partition.endsWith(`/${wanted}`)),
    );
    if (isPart) return `That is a part of the cube ${id}.`;
  }
  const near = [...cubes.keys()]
    .map((id) => ({
      id,
      distance: id.includes(wanted) ? 0 : editDistance(wanted, id.toLowerCase()),
    }))
    .sort((a, b) => a.distance - b.distance)
    .slice(0, MOST_NAMED);
  return `The nearest ids are: ${near.map(({ id }) => id).join(', ')}.`;
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, at) => at);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++)
      next.push(Math.min(next[j]! + 1, row[j + 1]! + 1, row[j]! + Number(a[i] !== b[j])));
    row = next;
  }
  return row.at(-1)!;
}
