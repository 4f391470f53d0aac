import { BLOCK_LABEL, PARTITION_ID_LABEL } from '../node/labels.js';
import {
  GROUP_NAME,
  PREFERRED_TOPOLOGY,
  REQUIRED_TOPOLOGY,
  RUN_CONSTRAINTS,
  RUN_SIZE,
  RUN_TOPOLOGY,
  SKIP_GKE_CHECK,
  UNCONSTRAINED_TOPOLOGY,
} from './keys.js';
import type { TopologyMode } from './kinds.js';
import type { SliceMember } from './members.js';

const LEADER_GROUP = 'lws-super-slice-group';

/** The annotations that make Kueue place a template's pods on whole partitions. */
export function topologyAnnotations(
  topologyMode: TopologyMode,
  { shape, tpusPerPod }: SliceMember['request'],
  sharesSlice: boolean,
): Record<string, string> {
  const partition = PARTITION_ID_LABEL[shape.partitionShape];
  if (topologyMode === 'runs') {
    return {
      [REQUIRED_TOPOLOGY]: BLOCK_LABEL,
      [RUN_TOPOLOGY]: partition,
      [RUN_SIZE]: String(shape.chips / shape.partitions / tpusPerPod),
    };
  }
  return {
    [REQUIRED_TOPOLOGY]: partition,
    [SKIP_GKE_CHECK]: 'true',
    ...(sharesSlice && { [GROUP_NAME]: LEADER_GROUP }),
  };
}

/** For an annotation of ours, those that Kueue's validation refuses on the same template. */
export const REFUSED_BESIDE: Record<string, string[]> = {
  [REQUIRED_TOPOLOGY]: [PREFERRED_TOPOLOGY, UNCONSTRAINED_TOPOLOGY],
  [RUN_TOPOLOGY]: [GROUP_NAME, RUN_CONSTRAINTS],
  [GROUP_NAME]: [RUN_TOPOLOGY, RUN_SIZE, RUN_CONSTRAINTS],
};
