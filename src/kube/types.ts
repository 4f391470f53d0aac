export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

/** Metadata of a stored object. Timestamps stay the RFC 3339 strings that the server sent. */
export interface ObjectMeta {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: unknown[];
}

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: ObjectMeta;
}

/** An object that is not stored yet. */
export interface Manifest {
  metadata?: Partial<ObjectMeta>;
}

export interface ObjectId {
  name: string;
  namespace?: string;
}

/** Where a kind is served. `T` only types what the client returns for it. */
export interface Resource<T = KubeObject> {
  apiVersion: string;
  kind: string;
  plural: string;
  readonly storedAs?: T;
}

export interface Taint {
  key: string;
  value?: string;
  effect: string;
  timeAdded?: string;
}

export interface Node extends KubeObject {
  spec?: { taints?: Taint[]; unschedulable?: boolean };
}

export function keyOf({ namespace, name }: ObjectId): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function idOf(key: string): ObjectId {
  const slash = key.indexOf('/');
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

export function groupOf(resource: Resource<unknown>): string {
  return resource.apiVersion.includes('/') ? idOf(resource.apiVersion).namespace! : '';
}

/** The name that kubectl and RBAC errors use, such as `workloads.kueue.x-k8s.io`. */
export function qualifiedName(resource: Resource<unknown>): string {
  return [resource.plural, groupOf(resource)].filter(Boolean).join('.');
}
