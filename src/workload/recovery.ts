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

/** Beside `recovery: repair`: the job is not evicted while this many of the pod set's replicas run. */
export const MIN_REPLICAS_ANNOTATION = 'slicegate.dev/min-replicas';

/** Undefined unless the template asks for repair, and names a whole number of 1 or more. */
export function readMinReplicas(template: PodTemplate | undefined): number | undefined {
  const written = String(annotationOrToleration(template, MIN_REPLICAS_ANNOTATION)).trim();
  const least = /^\d{1,9}$/.test(written) ? Number(written) : 0;
  return least > 0 && readRecovery(template) === 'repair' ? least : undefined;
}
