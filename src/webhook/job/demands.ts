import { normalizeShape } from '../../slice/shape.js';
import { type PodTemplate, TPU_RESOURCE, tpusPerPod } from '../../workload/pod-template.js';
import {
  readRequest,
  type RequestOptions,
  SHAPE_ANNOTATION,
  type SliceRequest,
} from '../../workload/request.js';
import type { Path } from './fields.js';
import { type Gang, templatePaths } from './layout.js';
import type { JobKind } from '../kinds.js';
import type { Reader } from './reader.js';

const WHOLE_NODE = { limits: { [TPU_RESOURCE]: 4 } };

/** One pod template of a gang, and what it asks for. */
export interface Member {
  path: Path;
  template: PodTemplate;
  request: SliceRequest;
  /** Whether the gang's size decides how many pods this template makes. */
  scales: boolean;
  /** Where the pod's resources are, if they are not in the template. */
  resources?: Path;
}

export interface SliceMember extends Member {
  request: Extract<SliceRequest, { kind: 'slices' }>;
}

export interface StaffedGang {
  gang: Gang;
  members: Member[];
}

export function gangsOf(kind: JobKind, job: Reader, options: RequestOptions): StaffedGang[] {
  return kind.gangs(job).map((laidOut) => {
    const members = membersOf(laidOut, job, options);
    if (!laidOut.repeatsSinglePods || !fillsSlice(members[0]?.request))
      return { gang: laidOut, members };
    const gang = { ...laidOut, size: undefined, replicas: laidOut.size };
    return { gang, members: membersOf(gang, job, options) };
  });
}

/** The leader comes first. Empty if a template is malformed, which `job` then has on record. */
function membersOf(gang: Gang, job: Reader, options: RequestOptions): Member[] {
  const paths = templatePaths(gang);
  const members = paths.flatMap((path) => {
    const template = gang.partial
      ? completed(job, path, gang.partial.resources)
      : job.template(path);
    if (!template) return [];
    const scales = path === gang.template && gang.size !== undefined;
    const request = readRequest(template, options);
    return { path, template, request, scales, resources: gang.partial?.resources };
  });
  if (members.length < paths.length) return [];
  // Where a leader is the whole group, the worker template makes no pods.
  return gang.size?.value === 1 && fillsSlice(members[0]?.request) ? members.slice(0, 1) : members;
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

export function asksForSlices(member: Member): member is SliceMember {
  return member.request.kind === 'slices';
}

export function usesNoTpus({ request }: Member): boolean {
  return request.kind === 'none' && request.why === 'no-tpus';
}

/** A leader that has no TPUs and names its workers' shape, which asks to run beside them. */
export function companionOf(members: Member[]): Member | undefined {
  const [leader, workers] = members;
  if (!leader || !workers || !usesNoTpus(leader) || !asksForSlices(workers)) return undefined;
  const named = normalizeShape(annotationOf(leader, SHAPE_ANNOTATION) ?? '');
  return named === workers.request.shape.name ? leader : undefined;
}

export function annotationOf({ template }: Member, key: string): string | undefined {
  return template.metadata?.annotations?.[key];
}
