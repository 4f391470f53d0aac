import { BLOCK_LABEL, PARTITION_ID_LABEL } from '../../node/labels.js';
import {
  GROUP_NAME,
  PREFERRED_TOPOLOGY,
  REQUIRED_TOPOLOGY,
  RUN_CONSTRAINTS,
  RUN_SIZE,
  RUN_TOPOLOGY,
  SKIP_GKE_CHECK,
  UNCONSTRAINED_TOPOLOGY,
} from '../keys.js';
import { gatesPods, type JobKind } from '../kinds.js';
import type { SlicePodSet } from '../job/demands.js';

const LEADER_GROUP = 'lws-super-slice-group';

/** Keeps the pods in one block, with each run of consecutive pods on one partition. */
export function runAnnotations({
  shape,
  tpusPerPod,
}: SlicePodSet['request']): Record<string, string> {
  return {
    [REQUIRED_TOPOLOGY]: BLOCK_LABEL,
    [RUN_TOPOLOGY]: PARTITION_ID_LABEL[shape.partitionShape],
    [RUN_SIZE]: String(shape.chips / shape.partitions / tpusPerPod),
  };
}

/** The annotations that make Kueue place a template's pods on whole partitions. */
export function topologyAnnotations(
  kind: JobKind,
  request: SlicePodSet['request'],
  isGrouped: boolean,
): Record<string, string> {
  const { partitions, partitionShape } = request.shape;
  const onePartition = {
    [REQUIRED_TOPOLOGY]: PARTITION_ID_LABEL[partitionShape],
    ...(isGrouped && { [GROUP_NAME]: LEADER_GROUP }),
  };
  return {
    ...(kind.requiresPartition && partitions === 1 ? onePartition : runAnnotations(request)),
    ...(gatesPods(kind) && { [SKIP_GKE_CHECK]: 'true' }),
  };
}

/** For an annotation of ours, those that Kueue's validation refuses on the same template. */
export const REFUSED_BESIDE: Record<string, string[]> = {
  [REQUIRED_TOPOLOGY]: [PREFERRED_TOPOLOGY, UNCONSTRAINED_TOPOLOGY],
  [RUN_TOPOLOGY]: [GROUP_NAME, RUN_CONSTRAINTS],
  [GROUP_NAME]: [RUN_TOPOLOGY, RUN_SIZE, RUN_CONSTRAINTS],
};
