import type { PodTemplate } from './pod-template.js';
import { annotationOrToleration } from './request.js';

/** On a pod template: what happens to the job when one of these pods' Slices fails. */
export const RECOVERY_ANNOTATION = 'slicegate.dev/recovery';

export type Recovery = 'evict' | 'repair';

/** The default is `evict`. Undefined stands for a value that is neither. */
export function readRecovery(template: PodTemplate | undefined): Recovery | undefined {
  const written = annotationOrToleration(template, RECOVERY_ANNOTATION) ?? 'evict';
  const value = String(written).trim().toLowerCase();
  return value === 'evict' || value === 'repair' ? value : undefined;
}
