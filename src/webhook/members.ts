import type { PodTemplate } from '../workload/pod-template.js';
import { readRequest, type RequestOptions, type SliceRequest } from '../workload/request.js';
import type { Path } from './fields.js';
import type { Gang } from './kinds.js';
import type { Reader } from './reader.js';

/** One pod template of a gang, and what it asks for. */
export interface Member {
  path: Path;
  template: PodTemplate;
  request: SliceRequest;
  /** Whether the gang's size decides how many pods this template makes. */
  scales: boolean;
}

export interface SliceMember extends Member {
  request: Extract<SliceRequest, { kind: 'slices' }>;
}

/** The leader comes first. Empty if a template is malformed, which `job` then has on record. */
export function membersOf(gang: Gang, job: Reader, options: RequestOptions): Member[] {
  const paths = gang.leaderTemplate ? [gang.leaderTemplate, gang.template] : [gang.template];
  const members = paths.flatMap((path) => {
    const template = job.template(path);
    if (!template) return [];
    const scales = path === gang.template && gang.size !== undefined;
    return { path, template, request: readRequest(template, options), scales };
  });
  if (members.length < paths.length) return [];
  // Where a leader is the whole group, the worker template makes no pods.
  return gang.size?.value === 1 && fillsSlice(members[0]?.request) ? members.slice(0, 1) : members;
}

function fillsSlice(request: SliceRequest | undefined): boolean {
  return request?.kind === 'slices' && request.tpusPerPod === request.shape.chips;
}

export function asksForSlices(member: Member): member is SliceMember {
  return member.request.kind === 'slices';
}

export function annotationOf({ template }: Member, key: string): string | undefined {
  return template.metadata?.annotations?.[key];
}
