/** How long the things take that the stand-ins play. */
export interface Timings {
  /** From `ACTIVATING` to `ACTIVE`. */
  formMs: number;
  /** The grace of a pod that sets none. */
  podGraceMs: number;
  /** From a host's death until its Slice is `FAILED`. */
  sliceFailsMs: number;
  /** From then until its partitions are labelled `UNHEALTHY`. */
  labelLagMs: number;
  /** From a host's death until its Node is `Ready=Unknown`. */
  nodeUnknownMs: number;
}

/** Kubernetes's defaults, and what operators have reported of GKE. Forming is a sub-slice's. */
export const REAL_TIMINGS: Timings = {
  formMs: 25_000,
  podGraceMs: 30_000,
  sliceFailsMs: 21_000,
  labelLagMs: 15_000,
  nodeUnknownMs: 50_000,
};

/** The real timings, in the same order but `times` as fast. */
export function spedUp(times: number): Timings {
  const scaled = { ...REAL_TIMINGS };
  for (const key of Object.keys(scaled) as (keyof Timings)[]) scaled[key] /= times;
  return scaled;
}
