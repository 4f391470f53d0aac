import { ACCELERATOR_LABEL, PARTITION_STATE_LABEL } from '../../node/labels.js';
import { ACCELERATOR } from '../../slice/shape.js';
import type { PodTemplate } from '../../workload/pod-template.js';
import { readRequest } from '../../workload/request.js';
import { JOB_KINDS } from '../kinds.js';
import type { SlicePodSet } from '../job/demands.js';
import { runAnnotations } from './topology-annotations.js';

/**
 * What a user must add to a pod template of a kind that has no webhook. Undefined if the kind has
 * one, if the template asks for no Slice, or if it has the annotations already.
 */
export function byHandAdvice(
  jobKind: string,
  template: PodTemplate | undefined,
): string | undefined {
  if (JOB_KINDS.some(({ kind }) => kind === jobKind)) return undefined;
  const request = readRequest(template, { shapeFromSelector: true });
  return request.kind === 'slices' ? missingAdditions(jobKind, template, request) : undefined;
}

/** Like `byHandAdvice`, for a caller that knows that no webhook sees the template. */
export function missingAdditions(
  jobKind: string,
  template: PodTemplate | undefined,
  request: SlicePodSet['request'],
): string | undefined {
  const needed = Object.entries(runAnnotations(request));
  if (needed.every(([key, value]) => template?.metadata?.annotations?.[key] === value))
    return undefined;
  const { shape } = request;
  const annotations = needed.map(([key, value]) => `${key}: "${value}"`).join(', ');
  const selectors = `${ACCELERATOR_LABEL}: ${ACCELERATOR} and ${PARTITION_STATE_LABEL[shape.partitionShape]}: HEALTHY`;
  return `slicegate has no webhook for this ${jobKind}, so nothing keeps its pods on whole partitions of ${shape.name}; add by hand, to the pod template, the annotations ${annotations}, and the node selectors ${selectors}`;
}
