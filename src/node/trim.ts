import type { KubeObject } from '../kube/types.js';
import {
  BLOCK_LABEL,
  HOSTNAME_LABEL,
  PARTITION_ID_LABEL,
  PARTITION_STATE_LABEL,
} from './labels.js';
import { QUARANTINE_KEY, QUARANTINED_UNTIL } from './quarantine-marks.js';

const NODE_LABELS_IN_USE = [
  HOSTNAME_LABEL,
  BLOCK_LABEL,
  QUARANTINE_KEY,
  ...Object.values(PARTITION_ID_LABEL),
  ...Object.values(PARTITION_STATE_LABEL),
];

/** Too thin to patch from: read the Node whole first. */
export function trimNode({ metadata }: KubeObject): KubeObject {
  const { name, uid, resourceVersion } = metadata;
  const labels: Record<string, string> = {};
  for (const key of NODE_LABELS_IN_USE) {
    const value = metadata.labels?.[key];
    if (value !== undefined) labels[key] = value === name ? name : value;
  }
  const until = metadata.annotations?.[QUARANTINED_UNTIL];
  return {
    metadata: {
      name,
      uid,
      resourceVersion,
      labels,
      annotations: until === undefined ? undefined : { [QUARANTINED_UNTIL]: until },
    },
  };
}
