import { normalizeShape } from '../../slice/shape.js';
import { TPU_RESOURCE } from '../../node/resources.js';
import { type PodTemplate, tpusPerPod } from '../../workload/pod-template.js';
import {
  readRequest,
  type RequestOptions,
  SHAPE_ANNOTATION,
  type SliceRequest,
} from '../../workload/request.js';
import type { Path } from './fields.js';
import { type Layout, templatePaths } from './layout.js';
import type { JobKind } from '../kinds.js';
import type { Reader } from './reader.js';

const WHOLE_NODE = { limits: { [TPU_RESOURCE]: 4 } };

/** One pod template, which Kueue makes a pod set, and what it asks for. */
export interface JobPodSet {
  path: Path;
  template: PodTemplate;
  request: SliceRequest;
  /** Whether the layout's size decides how many pods this template makes. */
  scales: boolean;
  /** Where the pod's resources are, if they are not in the template. */
  resources?: Path;
}

export interface SlicePodSet extends JobPodSet {
  request: Extract<SliceRequest, { kind: 'slices' }>;
}

/** The pod sets that fill Slices together. In the Workload they will be one `Demand`. */
export interface JobDemand {
  layout: Layout;
  podSets: JobPodSet[];
}

export function demandsOf(kind: JobKind, job: Reader, options: RequestOptions): JobDemand[] {
  return kind.layouts(job).map((laidOut) => {
    const podSets = podSetsOf(laidOut, job, options);
    if (!laidOut.repeatsSinglePods || !fillsSlice(podSets[0]?.request))
      return { layout: laidOut, podSets };
    const layout = { ...laidOut, size: undefined, replicas: laidOut.size };
    return { layout, podSets: podSetsOf(layout, job, options) };
  });
}

/** The leader comes first. Empty if a template is malformed, which `job` then has on record. */
function podSetsOf(layout: Layout, job: Reader, options: RequestOptions): JobPodSet[] {
  const paths = templatePaths(layout);
  const podSets = paths.flatMap((path) => {
    const template = layout.partial
      ? completed(job, path, layout.partial.resources)
      : job.template(path);
    if (!template) return [];
    const scales = path === layout.template && layout.size !== undefined;
    const request = readRequest(template, options);
    return { path, template, request, scales, resources: layout.partial?.resources };
  });
  if (podSets.length < paths.length) return [];
  // Where a leader is the whole group, the worker template makes no pods.
  return layout.size?.value === 1 && fillsSlice(podSets[0]?.request)
    ? podSets.slice(0, 1)
    : podSets;
}

/**
 * Where the TPUs are in another object, we take a pod to use a whole node, as pods on several hosts
 * must. The controller sees the true number in the Workload.
 */
function completed(job: Reader, path: Path, resourcesPath?: Path): PodTemplate | undefined {
  const template = job.partialTemplate(path);
  if (!template || tpusPerPod(template.spec) !== 0) return template;
  const resources = (resourcesPath && job.resources(resourcesPath)) ?? WHOLE_NODE;
  return { ...template, spec: { ...template.spec, containers: [{ resources }] } };
}

function fillsSlice(request: SliceRequest | undefined): boolean {
  return request?.kind === 'slices' && request.tpusPerPod === request.shape.chips;
}

export function asksForSlices(podSet: JobPodSet): podSet is SlicePodSet {
  return podSet.request.kind === 'slices';
}

export function usesNoTpus({ request }: JobPodSet): boolean {
  return request.kind === 'none' && request.why === 'no-tpus';
}

/** A leader that has no TPUs and names its workers' shape, which asks to run beside them. */
export function companionOf(podSets: JobPodSet[]): JobPodSet | undefined {
  const [leader, workers] = podSets;
  if (!leader || !workers || !usesNoTpus(leader) || !asksForSlices(workers)) return undefined;
  const named = normalizeShape(annotationOf(leader, SHAPE_ANNOTATION) ?? '');
  return named === workers.request.shape.name ? leader : undefined;
}

export function annotationOf({ template }: JobPodSet, key: string): string | undefined {
  return template.metadata?.annotations?.[key];
}
