export interface WebhookOptions {
  /** The gate `TopologyFromNodeSelectorOrAffinity`. */
  shapeFromSelector: boolean;
  /** `--default-slice-health-node-affinity`. */
  healthAffinity: 'HEALTHY' | 'HEALTHY_AND_DEGRADED';
  /** `--add-preferred-node-affinity`. */
  preferWarmSlices: boolean;
  /** `--avoid-hand-made-slices`. */
  avoidHandMadeSlices: boolean;
}

export const DEFAULT_WEBHOOK_OPTIONS: WebhookOptions = {
  shapeFromSelector: true,
  healthAffinity: 'HEALTHY_AND_DEGRADED',
  preferWarmSlices: false,
  avoidHandMadeSlices: false,
};
