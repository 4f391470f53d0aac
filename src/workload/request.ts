import {
  ACCELERATOR_LABEL,
  PARTITION_STATE_LABEL,
  shapeInPartitionLabel,
  SLICE_LABEL,
  TOPOLOGY_LABEL,
} from '../node/labels.js';
import { ACCELERATOR, normalizeShape, parseShape, type Shape } from '../slice/shape.js';
import {
  allowsLabel,
  type PodTemplate,
  type Requirement,
  requirementsOf,
  TPU_RESOURCE,
  tpusPerPod,
} from './pod-template.js';

export const SHAPE_ANNOTATION = 'cloud.google.com/gke-tpu-slice-topology';

/** Where in a pod template a mistake is. */
export type RequestField = 'annotation' | 'selector' | 'tpus';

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

/** The one reading of a pod template, shared by the webhook, `check` and the reconciler. */
export function readRequest(
  template: PodTemplate | undefined,
  options: RequestOptions,
): SliceRequest {
  const tpus = tpusPerPod(template?.spec);
  if (tpus === 0) return { kind: 'none', why: 'no-tpus' };

  const selected = requirementsOf(template?.spec).filter(
    ({ operator }) => operator === 'In' || operator === 'Exists',
  );
  const accelerators = valuesOf(selected, ACCELERATOR_LABEL).map((value) =>
    value.trim().toLowerCase(),
  );
  if (accelerators.length > 0 && !accelerators.includes(ACCELERATOR))
    return { kind: 'none', why: 'other-accelerator' };

  const annotation = template?.metadata?.annotations?.[SHAPE_ANNOTATION];
  const named =
    annotation !== undefined
      ? [annotation]
      : options.shapeFromSelector
        ? shapesSelected(selected)
        : [];
  if (bringsOwnSlice(selected, named)) return { kind: 'none', why: 'own-slice' };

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

function valuesOf(requirements: Requirement[], label: string): string[] {
  return requirements.filter(({ key }) => key === label).flatMap(({ values }) => values ?? []);
}

function shapesSelected(selected: Requirement[]): string[] {
  return [...new Set(selected.flatMap(({ key }) => shapeInPartitionLabel(key) ?? []))];
}

function bringsOwnSlice(selected: Requirement[], namedShapes: string[]): boolean {
  if (selected.some(({ key }) => key === SLICE_LABEL)) return true;
  const topologies = valuesOf(selected, TOPOLOGY_LABEL).map(normalizeShape);
  return (
    topologies.length > 0 && !namedShapes.some((name) => topologies.includes(normalizeShape(name)))
  );
}
