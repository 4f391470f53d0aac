import { type Condition, findCondition, timeOf } from '../conditions/conditions.js';
import type { KubeObject } from '../kube/types.js';
import { printable } from '../text/terminal.js';
import { RETRY_ANNOTATION, type Slice } from './slice.js';

export type Phase =
  | 'terminating'
  | 'active'
  | 'degraded'
  /** No state yet, preflight checks, or `ACTIVATING`. */
  | 'forming'
  /** GKE gave up on it. */
  | 'failed'
  /** GKE says that it is unusable, but may yet bring it up. */
  | 'down'
  /** GKE cannot tell, which says nothing about the hardware. */
  | 'unknown';

export function readyCondition(slice: Slice): Condition | undefined {
  return findCondition(slice.status?.conditions, 'Ready');
}

/** GKE's reasons are an open set, so one that is not listed is judged by its status. */
export function phaseOf(slice: Slice): Phase {
  // A terminating Slice can still read ACTIVE.
  if (slice.metadata.deletionTimestamp) return 'terminating';
  const ready = readyCondition(slice);
  if (!ready) return 'forming';
  switch (ready.reason) {
    case 'FAILED':
      return 'failed';
    case 'SliceCreationFailed':
      return slice.metadata.annotations?.[RETRY_ANNOTATION] === 'true' ? 'down' : 'failed';
    case 'ACTIVATING':
    case 'SliceNotCreated':
      return 'forming';
    case 'SliceHealthProbeFailed':
    case 'MMIGHealthProbeFailed':
      return 'unknown';
  }
  if (ready.status === 'True' && ready.reason === 'ACTIVE') return 'active';
  if (ready.status === 'True' && ready.reason === 'ACTIVE_DEGRADED') return 'degraded';
  return ready.status === 'False' ? 'down' : 'unknown';
}

export function isReady(slice: Slice): boolean {
  const phase = phaseOf(slice);
  return phase === 'active' || phase === 'degraded';
}

export function isTerminating({ metadata }: KubeObject): boolean {
  return metadata.deletionTimestamp !== undefined;
}

/** No pod can be making use of it. */
export function isBroken(slice: Slice): boolean {
  const phase = phaseOf(slice);
  return phase === 'failed' || phase === 'down';
}

export function createdAt(slice: Slice): number {
  return timeOf(slice.metadata.creationTimestamp) ?? 0;
}

/** GKE's state with its message, such as `FAILED (host lost)`, with control characters escaped. */
export function describeState(slice: Slice): string {
  const ready = readyCondition(slice);
  if (!ready) return 'not yet seen by GKE';
  return printable(String(ready.message ? `${ready.reason} (${ready.message})` : ready.reason));
}
