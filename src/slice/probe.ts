import { isReady, phaseOf } from './phase.js';
import { ACCELERATOR, CUBE } from './shape.js';
import type { Slice, SliceSpec } from './slice.js';

// A probe is a Slice that tests one cube. The controller and `cubes test` make and judge it alike.

export type ProbeOutcome = 'formed' | 'failed' | 'inconclusive';

export function probeSpec(cube: string): SliceSpec {
  return { type: ACCELERATOR, topology: CUBE, partitionIds: [cube] };
}

/** Undefined while it may yet form. That GKE cannot tell its health says nothing about the cube. */
export function probeOutcome(probe: Slice, isOverdue: boolean): ProbeOutcome | undefined {
  if (isReady(probe)) return 'formed';
  if (phaseOf(probe) === 'failed') return 'failed';
  if (!isOverdue) return undefined;
  return phaseOf(probe) === 'unknown' ? 'inconclusive' : 'failed';
}
