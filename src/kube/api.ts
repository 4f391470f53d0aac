import type { Operation } from 'fast-json-patch';
import type { KubeObject, Manifest, ObjectId, Resource } from './types.js';

export interface Selection {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** Has the server send only `metadata`. */
  metadataOnly?: boolean;
}

export interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

export interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

export interface WatchRequest<T> extends Selection {
  resourceVersion: string;
  signal: AbortSignal;
  /** The server has accepted the watch. */
  onOpen(): void;
  onEvent(event: WatchEvent<T>): void;
}

export interface Preconditions {
  uid: string;
  resourceVersion?: string;
}

/**
 * The Kubernetes API. Reads are live and consistent. Calls reject with an `ApiError`, or with a
 * `ConnectionError`, after which a write's outcome is unknown.
 */
export interface Api {
  /** Undefined only when the server says that this object does not exist. */
  get<T>(resource: Resource<T>, id: ObjectId): Promise<T | undefined>;
  listPage<T>(
    resource: Resource<T>,
    selection: Selection,
    continueToken?: string,
  ): Promise<Page<T>>;
  /** The version that a list would have now, at the cost of reading one object's metadata. */
  currentVersion?(resource: Resource<unknown>, selection: Selection): Promise<string>;
  /** Resolves when the server or `signal` ends the watch; rejects when it fails or stalls. */
  watch<T>(resource: Resource<T>, request: WatchRequest<T>): Promise<void>;
  create<T, M extends Manifest>(resource: Resource<T>, manifest: M): Promise<T>;
  /** Replaces the whole object, so pass one that was read whole. */
  update<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T>;
  patch<T>(
    resource: Resource<T>,
    id: ObjectId,
    operations: Operation[],
    subresource?: 'status',
  ): Promise<T>;
  /** Resolves to the object while finalizers keep it, and to undefined once it is gone. */
  remove<T>(
    resource: Resource<T>,
    id: ObjectId,
    preconditions?: Preconditions,
    gracePeriodSeconds?: number,
  ): Promise<T | undefined>;
}

export interface Listed<T> {
  items: T[];
  resourceVersion: string;
}

/** Lists page by page, keeping only what `trim` returns, so that whole objects never pile up. */
export async function listTrimmed<T, Kept>(
  api: Api,
  resource: Resource<T>,
  selection: Selection,
  trim: (object: T) => Kept,
): Promise<Listed<Kept>> {
  const items: Kept[] = [];
  let token: string | undefined;
  for (;;) {
    const page = await api.listPage(resource, selection, token);
    for (const item of page.items) items.push(trim(item));
    token = page.metadata.continue;
    if (!token) return { items, resourceVersion: page.metadata.resourceVersion };
  }
}

export async function listAll<T>(
  api: Api,
  resource: Resource<T>,
  selection: Selection = {},
): Promise<T[]> {
  return (await listTrimmed(api, resource, selection, (object) => object)).items;
}
