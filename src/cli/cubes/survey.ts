import {
  type History,
  NO_HISTORY,
  parsePartitionKey,
  pruned,
} from '../../admission/decide/hardware/history.js';
import { CONFIG_MAPS, readHistory } from '../../admission/stored-history.js';
import { SetupError } from '../../kube/errors.js';
import { NODES } from '../../kube/resources.js';
import { qualifiedName } from '../../kube/types.js';
import { PARTITION_ID_LABEL } from '../../node/labels.js';
import { type TrimmedNode, trimNode } from '../../node/trim.js';
import { nodesByCube } from '../../node/trouble.js';
import { CUBE } from '../../slice/shape.js';
import { readHistoryConfigMap } from '../inspect/history.js';
import { byName, type Reader } from '../inspect/reader.js';

export interface Survey {
  /** The Nodes of each cube, by its id. A cube that only the history knows has none. */
  cubes: Map<string, TrimmedNode[]>;
  history: History;
  /** Null if no history is stored, or it could not be read. */
  windowSeconds: number | null;
  now: number;
}

export async function readCubes(reader: Reader): Promise<Survey['cubes']> {
  const nodes = await reader.list(NODES, { labelSelector: PARTITION_ID_LABEL[CUBE] }, trimNode);
  if (!nodes) throw new SetupError(reader.gaps.map(({ message }) => `${message}.`).join(' '));
  return nodesByCube(nodes.sort(byName));
}

export async function survey(reader: Reader, namespace: string, now: number): Promise<Survey> {
  const cubes = await readCubes(reader);
  const configMap = await readHistoryConfigMap(reader, namespace);
  const stored = readHistory(configMap ?? undefined, now);
  if (!stored) {
    const message = 'The failure history is not JSON. The controller will write it anew';
    reader.note({ resource: qualifiedName(CONFIG_MAPS), cause: 'failed', message });
  }
  const windowMs = stored?.windowMs;
  const history = pruned(stored ?? NO_HISTORY, now - (windowMs ?? Infinity), Infinity);
  for (const { cube, partitions } of history.failures)
    for (const id of cube ? [cube] : partitions.map((key) => parsePartitionKey(key).id))
      if (!cubes.has(id)) cubes.set(id, []);
  for (const { cube } of [...history.holds, ...history.downtimes])
    if (!cubes.has(cube)) cubes.set(cube, []);
  return { cubes, history, now, windowSeconds: windowMs === undefined ? null : windowMs / 1000 };
}
