import type { Api, Selection } from '../../kube/api.js';
import { Cache } from '../../kube/cache.js';
import type { Clock } from '../../kube/clock.js';
import type { SyncState } from '../../kube/reflector.js';
import { NODES } from '../../kube/resources.js';
import type { Store } from '../../kube/store.js';
import type { KubeObject, Resource } from '../../kube/types.js';
import { type Slice, SLICES } from '../../slice/slice.js';
import { type TrimmedNode, trimNode } from '../../node/trim.js';
import { trimSlice } from '../../slice/trim.js';
import { KUEUE_PODS, type Pod, PODS, trimPod } from '../../workload/pod.js';
import { trimAdmissionCheck, trimWorkload } from '../../workload/trim.js';
import {
  ADMISSION_CHECKS,
  type AdmissionCheck,
  type Workload,
  WORKLOADS,
} from '../../workload/workload.js';

export interface Source<T> {
  resource: Resource<T>;
  selection?: Selection;
  trim: (object: T) => T;
  relistsMetadata?: boolean;
}

interface Kinds {
  workloads: Workload;
  checks: AdmissionCheck;
  slices: Slice;
  nodes: TrimmedNode;
  pods: Pod;
}

/** What the controller follows, and how much of it is kept. */
export const SOURCES: { [Kind in keyof Kinds]: Source<Kinds[Kind]> } = {
  workloads: { resource: WORKLOADS, trim: trimWorkload, relistsMetadata: true },
  checks: { resource: ADMISSION_CHECKS, trim: trimAdmissionCheck },
  slices: { resource: SLICES, trim: trimSlice },
  nodes: { resource: NODES, trim: trimNode },
  pods: { resource: PODS, selection: KUEUE_PODS, trim: trimPod },
};

/** Trimmed objects: the controller's caches, or lists that a command has loaded. */
export type Stores = { [Kind in keyof Kinds]: Store<Kinds[Kind]> };
export type Caches = { [Kind in keyof Kinds]: Cache<Kinds[Kind]> };

export function createCaches(
  api: Api,
  clock: Clock,
  onState: (resource: Resource<unknown>, state: SyncState) => void,
): Caches {
  const cacheOf = <T extends KubeObject>({ resource, ...options }: Source<T>): Cache<T> =>
    new Cache(api, resource, { ...options, clock, onState: (state) => onState(resource, state) });
  return {
    workloads: cacheOf(SOURCES.workloads),
    checks: cacheOf(SOURCES.checks),
    slices: cacheOf(SOURCES.slices),
    nodes: cacheOf(SOURCES.nodes),
    pods: cacheOf(SOURCES.pods),
  };
}

export function eachCache(caches: Caches): Caches[keyof Kinds][] {
  return Object.values(caches);
}
