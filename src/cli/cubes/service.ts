import { CONFIG_MAPS, historyData, readHistory } from '../../admission/stored-history.js';
import { patchIfChanged } from '../../kube/patch.js';
import { NODES } from '../../kube/resources.js';
import type { Node } from '../../kube/types.js';
import {
  holdReasonOf,
  isDrained,
  markOf,
  withHold,
  withoutHold,
  withoutQuarantine,
} from '../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../node/trim.js';
import { readHistoryConfigMap } from '../inspect/history.js';
import { type Gap, Reader } from '../inspect/reader.js';
import { carryOut } from '../uninstall/carry-out.js';
import { type JobRow, jobsOn } from './detail.js';
import { findCube } from './find.js';
import { readCubes, survey } from './survey.js';
import { SetupError } from '../../kube/errors.js';

/** The output of `cubes hold -o json` and `cubes release -o json`: see docs/reference/cubes.md. */
export interface ServiceReport {
  action: 'hold' | 'release';
  id: string;
  nodes: { name: string; result: 'changed' | 'unchanged' | 'failed'; error: string | null }[];
  jobs: JobRow[];
  gaps: Gap[];
}

/** How the reason begins of a hold that `cubes test` will take back. */
export const TEST_HOLD_REASON = 'a run of slicegate cubes test';

/** The reason that a new hold or drain keeps if it gives none. */
export function standingReason(node: Node): string {
  const reason = holdReasonOf(node) ?? '';
  return reason.startsWith(TEST_HOLD_REASON) ? '' : reason;
}

/** The taint is NoSchedule, so it stops no pod. A drain that is under way goes on. */
export async function hold(
  reader: Reader,
  typedId: string,
  reason?: string,
): Promise<ServiceReport> {
  const cubes = await readCubes(reader);
  const id = findCube(typedId, cubes);
  const nodes = await changeNodes(reader, cubes.get(id)!, (node) =>
    withHold(node, reason ?? standingReason(node), isDrained(node)),
  );
  const jobs = await jobsOn(reader, cubes.get(id)!);
  return { action: 'hold', id, nodes, jobs, gaps: reader.gaps };
}

/** `namespace` is the controller's, where it remembers the hold for Nodes that are yet to join. */
export async function release(
  reader: Reader,
  typedId: string,
  namespace: string,
): Promise<ServiceReport> {
  // The right to patch Nodes is enough for a release, so a history that is hidden is no gap.
  const { cubes, history } = await survey(new Reader(reader.api), namespace, Date.now());
  const id = findCube(typedId, cubes);
  const nodes = await changeNodes(reader, cubes.get(id)!, (node) =>
    withoutHold(markOf(node) === 'hand-made-slice' ? node : withoutQuarantine(node)),
  );
  if (history.holds.some(({ cube }) => cube === id)) {
    const error = await forgetHold(reader, id, namespace);
    // The controller forgets it by itself on seeing that a Node has been released.
    if (error && !nodes.some(({ result }) => result !== 'unchanged'))
      throw new SetupError(`cannot take the hold of cube ${id} out of the history: ${error}`);
  }
  const jobs = await jobsOn(reader, cubes.get(id)!);
  return { action: 'release', id, nodes, jobs, gaps: reader.gaps };
}

/** A Node that cannot be changed stops no other. */
export async function changeNodes(
  { api }: Reader,
  nodes: TrimmedNode[],
  change: (node: Node) => Node,
): Promise<ServiceReport['nodes']> {
  const changed = new Set<string>();
  const results = await carryOut(
    nodes.map(({ metadata: { name } }) => ({
      action: 'change',
      name,
      async take() {
        const node = await api.get(NODES, { name });
        if (node && (await patchIfChanged(api, NODES, node, change(node))) !== node)
          changed.add(name);
      },
    })),
  );
  return results.map(({ name, error }) => ({
    name,
    result: error ? 'failed' : changed.has(name) ? 'changed' : 'unchanged',
    error,
  }));
}

/** Resolves to why that failed, if it did. */
async function forgetHold({ api }: Reader, id: string, namespace: string): Promise<string | null> {
  const take = async (): Promise<void> => {
    const configMap = await readHistoryConfigMap(new Reader(api), namespace);
    const stored = configMap && readHistory(configMap);
    if (!stored) return;
    const holds = stored.holds.filter(({ cube }) => cube !== id);
    const data = { ...configMap.data, ...historyData({ ...stored, holds }) };
    await api.update(CONFIG_MAPS, { ...configMap, data });
  };
  return (await carryOut([{ action: 'forget', name: id, take }]))[0]!.error;
}
