import { patchIfChanged } from '../../kube/patch.js';
import { NODES } from '../../kube/resources.js';
import type { Node } from '../../kube/types.js';
import { withHold, withoutHold, withoutQuarantine, HOLD_KEY } from '../../node/quarantine-marks.js';
import type { Gap, Reader } from '../inspect/reader.js';
import { carryOut } from '../uninstall/carry-out.js';
import { type JobRow, jobsOn } from './detail.js';
import { findCube } from './find.js';
import { readCubes } from './survey.js';

/** The output of `cubes hold -o json` and `cubes release -o json`: see docs/cubes.md. */
export interface ServiceReport {
  action: 'hold' | 'release';
  id: string;
  nodes: { name: string; result: 'changed' | 'unchanged' | 'failed'; error: string | null }[];
  jobs: JobRow[];
  gaps: Gap[];
}

/** The taint is NoSchedule, so it stops no pod. A Node that cannot be changed stops no other. */
export async function changeService(
  reader: Reader,
  action: ServiceReport['action'],
  typedId: string,
  reason?: string,
): Promise<ServiceReport> {
  const { api } = reader;
  const cubes = await readCubes(reader);
  const id = findCube(typedId, cubes);
  const change = (node: Node): Node =>
    action === 'hold'
      ? withHold(node, reason ?? node.metadata.annotations?.[HOLD_KEY] ?? '')
      : withoutHold(withoutQuarantine(node));
  const changed = new Set<string>();
  const results = await carryOut(
    cubes.get(id)!.map(({ metadata: { name } }) => ({
      action,
      name,
      async take() {
        const node = await api.get(NODES, { name });
        if (node && (await patchIfChanged(api, NODES, node, change(node))) !== node)
          changed.add(name);
      },
    })),
  );
  return {
    action,
    id,
    nodes: results.map(({ name, error }) => ({
      name,
      result: error ? 'failed' : changed.has(name) ? 'changed' : 'unchanged',
      error,
    })),
    jobs: await jobsOn(reader, cubes.get(id)!),
    gaps: reader.gaps,
  };
}
