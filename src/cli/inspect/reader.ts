import type { Source } from '../../admission/observe/caches.js';
import { listTrimmed, type Selection } from '../../kube/api.js';
import type { KubeClient } from '../../kube/client.js';
import { ApiError, hasCode, isNotServed, messageOf } from '../../kube/errors.js';
import { Store } from '../../kube/store.js';
import { type KubeObject, type ObjectId, qualifiedName, type Resource } from '../../kube/types.js';

/** Something that could not be read. It is part of every command's JSON output. */
export interface Gap {
  /** As RBAC names it, such as `slices.accelerator.gke.io`. */
  resource: string;
  cause: 'forbidden' | 'not-served' | 'failed';
  message: string;
}

export function gapFor(
  error: unknown,
  verb: string,
  resource: Resource<unknown>,
  namespace?: string,
): Gap {
  const name = qualifiedName(resource);
  const what = `${verb} ${name}${namespace ? ` in ${namespace}` : ''}`;
  if (hasCode(error, 403))
    return { resource: name, cause: 'forbidden', message: `You may not ${what}` };
  if (isNotServed(error)) {
    const message = `The cluster does not serve ${resource.kind} (${resource.apiVersion})`;
    return { resource: name, cause: 'not-served', message };
  }
  return { resource: name, cause: 'failed', message: `Could not ${what}: ${messageOf(error)}` };
}

/** Without a server or accepted credentials nothing else can be read either, so the command fails. */
export function endsEverything(error: unknown): boolean {
  return !(error instanceof ApiError) || error.code === 401;
}

/** Whether objects of this kind may exist unseen. A kind that is not served has none. */
export function hides(gaps: Gap[], resource: Resource<unknown>): boolean {
  return gaps.some((gap) => gap.resource === qualifiedName(resource) && gap.cause !== 'not-served');
}

export function lacks(gaps: Gap[], resource: Resource<unknown>): boolean {
  return gaps.some((gap) => gap.resource === qualifiedName(resource));
}

/** Reads what the user may read, and keeps a record of the rest. */
export class Reader {
  private readonly found = new Map<string, Gap>();

  constructor(readonly api: KubeClient) {}

  get gaps(): Gap[] {
    return [...this.found.values()].sort((a, b) => a.message.localeCompare(b.message));
  }

  note(gap: Gap): void {
    this.found.set(gap.message, gap);
  }

  /** Undefined, with a gap on record, if the server refuses. */
  async attempt<T>(
    work: Promise<T>,
    verb: string,
    resource: Resource<unknown>,
    namespace?: string,
  ): Promise<T | undefined> {
    try {
      return await work;
    } catch (error) {
      if (endsEverything(error)) throw error;
      this.note(gapFor(error, verb, resource, namespace));
      return undefined;
    }
  }

  /** Null if there is no such object, and undefined if it could not be read. */
  get<T>(resource: Resource<T>, id: ObjectId): Promise<T | null | undefined> {
    const read = this.api.get(resource, id).then((object) => object ?? null);
    return this.attempt(read, 'get', resource, id.namespace);
  }

  async list<T>(
    resource: Resource<T>,
    selection: Selection = {},
    trim = (object: T): T => object,
  ): Promise<T[] | undefined> {
    const read = listTrimmed(this.api, resource, selection, trim);
    return (await this.attempt(read, 'list', resource, selection.namespace))?.items;
  }

  /** One of the controller's kinds, as its cache would hold it. Empty if it could not be read. */
  async load<T extends KubeObject>(source: Source<T>, namespace?: string): Promise<Store<T>> {
    const { resource, selection, trim } = source;
    return storeOf((await this.list(resource, { ...selection, namespace }, trim)) ?? []);
  }
}

export function storeOf<T extends KubeObject>(objects: T[]): Store<T> {
  const store = new Store<T>();
  for (const object of objects) store.set(object);
  return store;
}

/** `localeCompare` with options builds a collator for each comparison. */
const NATURAL_ORDER = new Intl.Collator('en', { numeric: true });

export function byName(a: KubeObject, b: KubeObject): number {
  return NATURAL_ORDER.compare(a.metadata.name, b.metadata.name);
}
