import { listSome } from '../../text/wording.js';
import { keyOf } from '../../kube/types.js';
import { BLOCK_LABEL, HOSTNAME_LABEL, PARTITION_ID_LABEL } from '../../node/labels.js';
import { CUBE, PARTITION_SHAPES, SUB_SLICE_SHAPES } from '../../slice/shape.js';
import { readDemands } from '../../workload/demands.js';
import { stageOf } from '../../workload/lifecycle.js';
import type { Topology } from '../inspect/queues.js';
import type { Finding } from './finding.js';
import { allSliceFlavors } from './flavors.js';
import { named, namesOf, type Setup } from './setup.js';

const FROM_LARGE_TO_SMALL = [
  BLOCK_LABEL,
  ...PARTITION_SHAPES.toReversed().map((shape) => PARTITION_ID_LABEL[shape]),
  HOSTNAME_LABEL,
];
const NEEDED = [BLOCK_LABEL, PARTITION_ID_LABEL[CUBE], HOSTNAME_LABEL];
const REPLACE = "A Topology's levels cannot be changed, so make a new Topology and flavor";

export function levelsOf(topology: Topology | undefined): string[] {
  return topology?.spec?.levels?.map(({ nodeLabel }) => nodeLabel) ?? [];
}

export function* examineTopologies(setup: Setup): Iterable<Finding> {
  const inUse = new Set<Topology>();
  for (const { metadata, spec } of allSliceFlavors(setup)) {
    const object = `resourceflavor/${metadata.name}`;
    const topology = named(setup.topologies, spec?.topologyName ?? '');
    if (topology) inUse.add(topology);
    else if (!spec?.topologyName) {
      yield {
        id: 'flavor-without-topology',
        object,
        message: `ResourceFlavor ${metadata.name} has no topologyName, so Kueue assigns its jobs no nodes`,
        fix: 'Set spec.topologyName, as examples/kueue-setup.yaml does',
      };
    } else if (setup.topologies) {
      yield {
        id: 'topology-missing',
        object,
        message: `Topology ${spec.topologyName} of ResourceFlavor ${metadata.name} does not exist`,
        fix: 'Create it, with the levels of examples/kueue-setup.yaml',
      };
    }
  }
  for (const topology of inUse) yield* examineLevels(topology);
  if (inUse.size > 0) yield* examineShapes([...inUse], setup);
}

function* examineLevels(topology: Topology): Iterable<Finding> {
  const levels = levelsOf(topology);
  const lacking = NEEDED.filter((label) => !levels.includes(label));
  const known = levels.filter((label) => FROM_LARGE_TO_SMALL.includes(label));
  const wanted = FROM_LARGE_TO_SMALL.filter((label) => [...NEEDED, ...known].includes(label));
  if (wanted.join() === known.join() && levels.at(-1) === HOSTNAME_LABEL) return;
  const fault =
    lacking.length > 0 ? `lacks the level ${lacking.join(', ')}` : 'has its levels out of order';
  yield {
    id: 'topology-levels',
    object: `topology/${topology.metadata.name}`,
    message: `Topology ${topology.metadata.name} ${fault}, so Kueue cannot keep a job on whole cubes`,
    fix: `${REPLACE}, with these levels in this order: ${wanted.join(', ')}`,
  };
}

/** Nodes of an older GKE have no smaller partitions, so a level is missed only once a job needs it. */
function* examineShapes(topologies: Topology[], { view, policy }: Setup): Iterable<Finding> {
  const levels = topologies.flatMap(levelsOf);
  const queued = view.stores.workloads.list().filter((one) => stageOf(one) === 'queued');
  for (const shape of SUB_SLICE_SHAPES) {
    if (levels.includes(PARTITION_ID_LABEL[shape])) continue;
    const askers = queued.filter((workload) =>
      readDemands(workload, policy).demands.some((demand) => demand.shape.name === shape),
    );
    if (askers.length === 0) continue;
    const keys = askers.map(({ metadata }) => keyOf(metadata)).sort();
    yield {
      id: 'topology-shape',
      object: `topology/${topologies[0]!.metadata.name}`,
      message: `Workload ${listSome(keys)} asks for ${shape}, and Topology ${listSome(namesOf(topologies))} has no level ${PARTITION_ID_LABEL[shape]}`,
      fix: `${REPLACE}, with the levels of examples/kueue-setup.yaml. Nodes have these labels from GKE 1.36`,
    };
  }
}
