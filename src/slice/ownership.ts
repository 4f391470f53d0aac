import { findCondition, timeOf } from '../conditions/conditions.js';
import type { Slice } from './slice.js';

export const OWNER_NAMESPACE = 'accelerator.gke.io/owner-workload-namespace';
export const OWNER_NAME = 'accelerator.gke.io/owner-workload-name';
export const OWNER_POD_SET = 'accelerator.gke.io/owner-podset-name';
export const OWNER_UID = 'slicegate.dev/owner-workload-uid';
/** A digest of the hostnames that the owner was given, which ties the two together with no Node. */
export const OWNER_HOSTS = 'slicegate.dev/owner-hosts';
export const IDLE_SINCE = 'slicegate.dev/idle-since';
/** On an idle Slice: the AdmissionCheck whose SlicePolicy says whether and how long it is kept. */
export const IDLE_UNDER = 'slicegate.dev/idle-under-check';
/** When a released Slice began to wait for pods. It anchors the drain timeout across restarts. */
export const DRAINING_SINCE = 'slicegate.dev/draining-since';
/** Marks a Slice that tests one suspect cube. */
export const PROBE_LABEL = 'slicegate.dev/probe';
export const USED_BY_NAMESPACE = 'kueue.gke.io/tpu-slice-used-by-namespace';
export const USED_BY_WORKLOAD = 'kueue.gke.io/tpu-slice-used-by-workload';
export const IN_USE_CONDITION = 'KueueAcInUse';

const OUR_ANNOTATIONS = [
  OWNER_NAMESPACE,
  OWNER_NAME,
  OWNER_POD_SET,
  OWNER_UID,
  OWNER_HOSTS,
  IDLE_SINCE,
  IDLE_UNDER,
  DRAINING_SINCE,
];
const OUR_LABELS = [USED_BY_NAMESPACE, USED_BY_WORKLOAD];

export interface Owner {
  namespace: string;
  name: string;
  /** Google's controller records none. */
  uid?: string;
}

export interface Marks {
  labels: Record<string, string>;
  annotations: Record<string, string>;
}

export function ownerOf(slice: Slice): Owner | undefined {
  const annotations = slice.metadata.annotations ?? {};
  const [namespace, name] = [annotations[OWNER_NAMESPACE], annotations[OWNER_NAME]];
  // What could name no Workload was not written by a slice controller.
  if (!namespace || !name || !/^[a-z0-9-]+$/.test(namespace) || !/^[a-z0-9.-]+$/.test(name))
    return undefined;
  return { namespace, name, uid: annotations[OWNER_UID] };
}

export function isOwnedBy(
  slice: Slice,
  workload: { namespace?: string; name: string; uid: string },
): boolean {
  const owner = ownerOf(slice);
  if (!owner || owner.name !== workload.name || owner.namespace !== workload.namespace)
    return false;
  return owner.uid === undefined || owner.uid === workload.uid;
}

/** In the pool, by our mark or by the condition that Google's v0.10 image leaves. */
export function isIdle(slice: Slice): boolean {
  if (ownerOf(slice)) return false;
  return (
    slice.metadata.annotations?.[IDLE_SINCE] !== undefined ||
    findCondition(slice.status?.conditions, IN_USE_CONDITION)?.status === 'False'
  );
}

/** It has no owner, and no job may claim it. */
export function isProbe(slice: Slice): boolean {
  return slice.metadata.labels?.[PROBE_LABEL] !== undefined && !ownerOf(slice) && !isIdle(slice);
}

/** No slice controller made it, so it is never changed or deleted. */
export function isForeign(slice: Slice): boolean {
  return !ownerOf(slice) && !isIdle(slice) && !isProbe(slice);
}

export function idleSince(slice: Slice): number | undefined {
  return timeOf(slice.metadata.annotations?.[IDLE_SINCE]);
}

export function drainingSince(slice: Slice): number | undefined {
  return timeOf(slice.metadata.annotations?.[DRAINING_SINCE]);
}

/** The nearest valid label value: at most 63 characters, and alphanumeric at both ends. */
export function labelValue(text: string): string {
  return text
    .replace(/[^\w.-]/g, '-')
    .slice(0, 63)
    .replace(/^[_.-]+|[_.-]+$/g, '');
}

export function usedByLabels({ namespace, name }: Owner): Record<string, string> {
  return { [USED_BY_NAMESPACE]: labelValue(namespace), [USED_BY_WORKLOAD]: labelValue(name) };
}

export function ownerMarks(owner: Required<Owner>, podSet: string, hostsHash: string): Marks {
  return {
    labels: usedByLabels(owner),
    annotations: {
      [OWNER_NAMESPACE]: owner.namespace,
      [OWNER_NAME]: owner.name,
      [OWNER_POD_SET]: podSet,
      [OWNER_UID]: owner.uid,
      [OWNER_HOSTS]: hostsHash,
    },
  };
}

export function idleMarks(now: number, check?: string): Marks {
  const since = { [IDLE_SINCE]: new Date(now).toISOString() };
  return { labels: {}, annotations: check ? { ...since, [IDLE_UNDER]: check } : since };
}

export function probeMarks(): Marks {
  return { labels: { [PROBE_LABEL]: 'true' }, annotations: {} };
}

export function hasMarks({ metadata }: Slice, marks: Marks): boolean {
  return (
    OUR_ANNOTATIONS.every((key) => metadata.annotations?.[key] === marks.annotations[key]) &&
    OUR_LABELS.every((key) => metadata.labels?.[key] === marks.labels[key])
  );
}

/** A copy that carries `marks` in place of our earlier ones. What others wrote is kept. */
export function withMarks(slice: Slice, marks: Marks): Slice {
  const labels = { ...without(slice.metadata.labels, OUR_LABELS), ...marks.labels };
  const annotations = {
    ...without(slice.metadata.annotations, OUR_ANNOTATIONS),
    ...marks.annotations,
  };
  return { ...slice, metadata: { ...slice.metadata, labels, annotations } };
}

export function withDrainingSince(slice: Slice, since: number | undefined): Slice {
  const annotations = without(slice.metadata.annotations, [DRAINING_SINCE]);
  if (since !== undefined) annotations[DRAINING_SINCE] = new Date(since).toISOString();
  return { ...slice, metadata: { ...slice.metadata, annotations } };
}

function without(map: Record<string, string> | undefined, keys: string[]): Record<string, string> {
  return Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !keys.includes(key)));
}
