import {
  ACCELERATOR_LABEL,
  PARTITION_STATE_LABEL,
  shapeInPartitionLabel,
  SLICE_LABEL,
  TOPOLOGY_LABEL,
} from '../node/labels.js';
import { ACCELERATOR, normalizeShape, parseShape, type Shape } from '../slice/shape.js';
import { TPU_RESOURCE } from '../node/resources.js';
import {
  allowsLabel,
  type PodTemplate,
  type Requirement,
  requirementsOf,
  tpusPerPod,
} from './pod-template.js';

export const SHAPE_ANNOTATION = 'cloud.google.com/gke-tpu-slice-topology';

/** The part of a pod template that makes its request invalid. */
export type RequestField = 'annotation' | 'selector' | 'tpus' | 'claims';

/** What one pod template asks of slicegate. */
export type SliceRequest =
  | { kind: 'slices'; shape: Shape; tpusPerPod: number; toleratesDegraded: boolean }
  | { kind: 'none'; why: 'no-tpus' | 'other-accelerator' | 'own-slice' }
  /** TPUs with no shape and no slice of its own: fine on fixed node pools, hopeless on partitions. */
  | { kind: 'shapeless'; tpusPerPod: number; namesAccelerator: boolean }
  | { kind: 'invalid'; field: RequestField; problem: string };

export interface RequestOptions {
  /** The gate `TopologyFromNodeSelectorOrAffinity`. */
  shapeFromSelector: boolean;
}

/**
 * Kueue copies only the pod spec of a StatefulSet, Deployment or Pod into its Workload. For those
 * kinds the webhook repeats an annotation as a toleration of the same key, which matches no taint.
 */
export function annotationOrToleration(
  template: PodTemplate | undefined,
  key: string,
): string | undefined {
  return (
    template?.metadata?.annotations?.[key] ??
    template?.spec?.tolerations?.find((toleration) => toleration.key === key)?.value
  );
}

/** The one reading of a pod template, shared by the webhook, `check` and the reconciler. */
export function readRequest(
  template: PodTemplate | undefined,
  options: RequestOptions,
): SliceRequest {
  const tpus = tpusPerPod(template?.spec);
  const annotation = annotationOrToleration(template, SHAPE_ANNOTATION);
  if (tpus === 0 && !mayClaimTpus(template)) return { kind: 'none', why: 'no-tpus' };

  const selected = requirementsOf(template?.spec).filter(
    ({ operator }) => operator === 'In' || operator === 'Exists',
  );
  const accelerators = valuesOf(selected, ACCELERATOR_LABEL).map((value) =>
    value.trim().toLowerCase(),
  );
  if (accelerators.length > 0 && !accelerators.includes(ACCELERATOR))
    return { kind: 'none', why: 'other-accelerator' };

  const named = annotation === undefined ? shapesSelected(selected, options) : [annotation];
  if (bringsOwnSlice(selected, named)) return { kind: 'none', why: 'own-slice' };

  if (tpus === 0) {
    const problem = `the pods name a shape and have a resource claim but no ${TPU_RESOURCE} limit, and slicegate forms no Slice for TPUs that come by a claim; set that limit instead, or remove the shape if they use no TPUs`;
    return { kind: 'invalid', field: 'claims', problem };
  }
  if (!Number.isSafeInteger(tpus) || tpus < 0) {
    return {
      kind: 'invalid',
      field: 'tpus',
      problem: `${TPU_RESOURCE} must be a whole number of chips, such as 4`,
    };
  }
  if (named[0] === undefined)
    return { kind: 'shapeless', tpusPerPod: tpus, namesAccelerator: accelerators.length > 0 };
  if (named.length > 1) {
    const problem = `the pods select partitions of ${named.join(' and ')}; name one shape in the annotation ${SHAPE_ANNOTATION}`;
    return { kind: 'invalid', field: 'selector', problem };
  }
  const { shape, problem } = parseShape(named[0]);
  if (!shape)
    return {
      kind: 'invalid',
      field: annotation === undefined ? 'selector' : 'annotation',
      problem,
    };
  const toleratesDegraded = allowsLabel(
    template?.spec,
    PARTITION_STATE_LABEL[shape.partitionShape],
    'DEGRADED',
  );
  return { kind: 'slices', shape, tpusPerPod: tpus, toleratesDegraded };
}

/** A claim does not say what kind of device it is for, so only a shape shows that it is for TPUs. */
function mayClaimTpus(template: PodTemplate | undefined): boolean {
  const claims = template?.spec?.resourceClaims ?? [];
  return claims.length > 0 && annotationOrToleration(template, SHAPE_ANNOTATION) !== undefined;
}

function valuesOf(requirements: Requirement[], label: string): string[] {
  return requirements.filter(({ key }) => key === label).flatMap(({ values }) => values ?? []);
}

function shapesSelected(selected: Requirement[], options: RequestOptions): string[] {
  if (!options.shapeFromSelector) return [];
  return [...new Set(selected.flatMap(({ key }) => shapeInPartitionLabel(key) ?? []))];
}

function bringsOwnSlice(selected: Requirement[], namedShapes: string[]): boolean {
  if (selected.some(({ key }) => key === SLICE_LABEL)) return true;
  const topologies = valuesOf(selected, TOPOLOGY_LABEL).map(normalizeShape);
  return (
    topologies.length > 0 && !namedShapes.some((name) => topologies.includes(normalizeShape(name)))
  );
}
