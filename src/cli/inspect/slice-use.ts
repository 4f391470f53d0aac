import { drainingSince, isIdle } from '../../slice/ownership.js';
import { isBroken, isTerminating, phaseOf } from '../../slice/phase.js';
import type { Slice } from '../../slice/slice.js';

export type SliceUse = 'forming' | 'in-use' | 'idle' | 'releasing' | 'failed';

/** What a Slice is doing to its nodes. */
export function useOf(slice: Slice): SliceUse {
  if (isTerminating(slice)) return 'releasing';
  if (isBroken(slice)) return 'failed';
  if (drainingSince(slice) !== undefined) return 'releasing';
  if (isIdle(slice)) return 'idle';
  return phaseOf(slice) === 'forming' ? 'forming' : 'in-use';
}
