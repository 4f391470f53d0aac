/** The options that change a decision. Durations are milliseconds. */
export interface Policy {
  activationTimeoutMs: number;
  /** Undefined stands for the activation timeout. */
  creationFailureTimeoutMs?: number;
  retryDelayMs: number;
  /** 0 is no limit. */
  maxRetries: number;
  unknownHealthGraceMs: number;
  podStartGraceMs: number;
  /** 0 is off. */
  deadHostGraceMs: number;
  drainTimeoutMs: number;
  /** 0 turns repair off. */
  repairTimeoutMs: number;
  /** The gate `MoveFailedSlices`. */
  moveFailedSlices: boolean;
  keepQueuePosition: boolean;
  reportAnnotations: boolean;
  reuseSlices: boolean;
  idleSliceTtlMs: number;
  /** 0 is off. */
  quarantineAfter: number;
  /** 0 is off. */
  quarantineAfterRunFailures: number;
  quarantineDurationMs: number;
  /** A quarantine that recurs doubles up to this. A longer first quarantine is not cut to it. */
  maxQuarantineDurationMs: number;
  failureWindowMs: number;
  /** 0 turns probes off, so that every suspect is quarantined. */
  maxProbes: number;
  probeTimeoutMs: number;
  drainOnMaintenance: boolean;
  avoidHandMadeSlices: boolean;
  /** The gate `UseRetryMechanismForSliceCreation`. */
  gkeSideRetry: boolean;
  /** The gate `FailOnUntoleratedDegradedSlice`. */
  failOnUntoleratedDegraded: boolean;
  /** The gate `TopologyFromNodeSelectorOrAffinity`. */
  shapeFromSelector: boolean;
}

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;

export const DEFAULT_POLICY: Policy = {
  activationTimeoutMs: 3 * MINUTE_MS,
  retryDelayMs: 10_000,
  maxRetries: 0,
  unknownHealthGraceMs: 5 * MINUTE_MS,
  podStartGraceMs: 2 * MINUTE_MS,
  deadHostGraceMs: 0,
  drainTimeoutMs: 10 * MINUTE_MS,
  repairTimeoutMs: 10 * MINUTE_MS,
  moveFailedSlices: false,
  keepQueuePosition: false,
  reportAnnotations: true,
  reuseSlices: false,
  idleSliceTtlMs: 30 * MINUTE_MS,
  quarantineAfter: 0,
  quarantineAfterRunFailures: 0,
  quarantineDurationMs: 30 * MINUTE_MS,
  maxQuarantineDurationMs: 0,
  failureWindowMs: 24 * HOUR_MS,
  maxProbes: 0,
  probeTimeoutMs: 5 * MINUTE_MS,
  drainOnMaintenance: false,
  avoidHandMadeSlices: false,
  gkeSideRetry: false,
  failOnUntoleratedDegraded: false,
  shapeFromSelector: true,
};

export function isQuarantineOn(policy: Policy): boolean {
  return policy.quarantineAfter > 0 || policy.quarantineAfterRunFailures > 0;
}
