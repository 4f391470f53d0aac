import type { Operation } from 'fast-json-patch';
import type { Api, Page, Preconditions, Selection, WatchEvent, WatchRequest } from './api.js';
import { ApiError, ConnectionError, isNotFound, type Status } from './errors.js';
import { type ClusterChoice, loadKubeConfig } from './kubeconfig.js';
import { PageSize } from './page-size.js';
import { type Call, Transport, type TransportOptions } from './transport.js';
import type { KubeObject, Manifest, ObjectId, Resource } from './types.js';

export interface ClientOptions extends TransportOptions {
  fieldManager?: string;
  /** About how long a page of a list should be. Smaller pages need less memory and more round trips. */
  pageBytes?: number;
  /** A watch that is silent for this long has stalled. The server is asked to end it sooner. */
  watchSilenceMs?: number;
}

type Query = Record<string, string | undefined>;

const DEFAULT_WATCH_SILENCE_MS = 50_000;
const METADATA_ONLY = 'application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadata';

export function connect(choice: ClusterChoice, options: ClientOptions = {}): KubeClient {
  const config = loadKubeConfig(choice);
  const namespace = config.getContextObject(config.getCurrentContext())?.namespace?.trim();
  return new KubeClient(new Transport(config, options), namespace || 'default', options);
}

/** The `Api` of a real server. Objects travel as plain JSON, so no unknown field is dropped. */
export class KubeClient implements Api {
  private readonly pageSizes = new Map<string, PageSize>();

  constructor(
    private readonly transport: Transport,
    /** The context's namespace, or the pod's. */
    readonly namespace: string,
    private readonly options: ClientOptions,
    private readonly mayWrite?: () => boolean,
  ) {}

  get server(): string {
    return this.transport.server;
  }

  /** A view on the same connections that starts no write while `mayWrite` is false. */
  fenced(mayWrite: () => boolean): KubeClient {
    return new KubeClient(this.transport, this.namespace, this.options, mayWrite);
  }

  /** Fails the requests under way, in every view of this client. Watches go on. */
  cancelRequests(reason: string): void {
    this.transport.cancelRequests(reason);
  }

  close(): void {
    this.transport.close();
  }

  /** For what `Api` does not cover, such as discovery. */
  async request<T>(call: Call): Promise<T> {
    const maySend = call.method === 'GET' ? undefined : this.mayWrite;
    return this.parse<T>(await this.transport.send({ ...call, maySend }));
  }

  get<T>(resource: Resource<T>, id: ObjectId): Promise<T | undefined> {
    const call: Call = { method: 'GET', path: pathOf(resource, id), resource: resource.plural };
    return this.request<T>(call).catch(undefinedIfNotFound);
  }

  listPage<T>(
    resource: Resource<T>,
    selection: Selection,
    continueToken?: string,
  ): Promise<Page<T>> {
    const listed = selection.metadataOnly ? `${resource.plural}/metadata` : resource.plural;
    const size = this.pageSizes.get(listed) ?? new PageSize(this.options.pageBytes);
    this.pageSizes.set(listed, size);
    return size.read(async (limit, longestAnswer) => {
      const call = listCall(resource, selection, limit, continueToken);
      const text = await this.transport.send({ ...call, gzip: true, longestAnswer });
      const { metadata, items } = this.parse<Page<T>>(text);
      // An empty metadata-only list has `items: null`.
      return { page: { metadata, items: items ?? [] }, bytes: text.length };
    });
  }

  async currentVersion(resource: Resource<unknown>, selection: Selection): Promise<string> {
    // A label selector would make the server search. A field selector may be what RBAC allows.
    const { namespace, fieldSelector } = selection;
    const call = listCall(resource, { namespace, fieldSelector, metadataOnly: true }, 1);
    const { metadata } = await this.request<Page<unknown>>({ ...call, precedesWatch: true });
    return metadata.resourceVersion;
  }

  async watch<T>(resource: Resource<T>, request: WatchRequest<T>): Promise<void> {
    const silenceMs = this.options.watchSilenceMs ?? DEFAULT_WATCH_SILENCE_MS;
    let unfinished = '';
    const onText = (text: string): void => {
      const lines = text.split('\n');
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop()!;
      for (const line of lines) if (line) request.onEvent(eventOrError<T>(this.parse(line)));
    };
    try {
      await this.transport.send({
        method: 'GET',
        path: selectionPath(resource, request, {
          watch: 'true',
          allowWatchBookmarks: 'true',
          resourceVersion: request.resourceVersion,
          // A quiet watch ends before the silence limit, so reaching that limit means a stall.
          timeoutSeconds: String(Math.max(1, Math.floor((silenceMs * 0.8) / 1000))),
        }),
        resource: resource.plural,
        accept: request.metadataOnly ? METADATA_ONLY : undefined,
        stream: { signal: request.signal, silenceMs, onOpen: () => request.onOpen(), onText },
      });
    } catch (error) {
      if (!request.signal.aborted) throw error;
    }
  }

  create<T, M extends Manifest>(resource: Resource<T>, manifest: M): Promise<T> {
    const path = pathOf(resource, { namespace: manifest.metadata?.namespace });
    return this.write(resource, { method: 'POST', path, body: typed(resource, manifest) });
  }

  update<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    const path = pathOf(resource, object.metadata);
    return this.write(resource, { method: 'PUT', path, body: typed(resource, object) });
  }

  patch<T>(
    resource: Resource<T>,
    id: ObjectId,
    operations: Operation[],
    subresource?: 'status',
  ): Promise<T> {
    const path = pathOf(resource, id) + (subresource ? `/${subresource}` : '');
    return this.write(resource, {
      method: 'PATCH',
      path,
      body: operations,
      contentType: 'application/json-patch+json',
    });
  }

  async remove<T>(
    resource: Resource<T>,
    id: ObjectId,
    preconditions?: Preconditions,
    gracePeriodSeconds?: number,
  ): Promise<T | undefined> {
    const answer = await this.request<Manifest>({
      method: 'DELETE',
      path: pathOf(resource, id),
      resource: resource.plural,
      body: {
        apiVersion: 'v1',
        kind: 'DeleteOptions',
        propagationPolicy: 'Background',
        preconditions,
        gracePeriodSeconds,
      },
    }).catch(undefinedIfNotFound);
    return answer?.metadata?.deletionTimestamp ? (answer as T) : undefined;
  }

  /** A login page or a wrong port answers 200 too. */
  private parse<T>(text: string): T {
    try {
      return JSON.parse(text) as T;
    } catch {
      throw new ConnectionError(`the answer of ${this.server} is not the JSON of an API server`);
    }
  }

  private write<T>(resource: Resource<T>, call: Call): Promise<T> {
    const path = call.path + queryOf({ fieldManager: this.options.fieldManager });
    return this.request<T>({ ...call, path, resource: resource.plural });
  }
}

export function pathOf(
  resource: Resource<unknown>,
  { namespace, name }: Partial<ObjectId>,
): string {
  const root = resource.apiVersion.includes('/') ? 'apis' : 'api';
  const scope = namespace ? `/namespaces/${pathSegment(namespace)}` : '';
  const object = name === undefined ? '' : `/${pathSegment(name)}`;
  return `/${root}/${resource.apiVersion}${scope}/${resource.plural}${object}`;
}

/**
 * No object has a name that could read as a step to another path, so those become names that the
 * server does not find. Escaping is not enough: the server decodes `%2F` before it routes.
 */
function pathSegment(name: string): string {
  const isImpossible = /^\.{0,2}$|[/%]/.test(name);
  return encodeURIComponent(isImpossible ? ` ${name.replace(/[/%]/g, ' ')}` : name);
}

function listCall(
  resource: Resource<unknown>,
  selection: Selection,
  limit: number,
  continueToken?: string,
): Call {
  return {
    method: 'GET',
    path: selectionPath(resource, selection, { limit: String(limit), continue: continueToken }),
    resource: resource.plural,
    accept: selection.metadataOnly ? `${METADATA_ONLY}List` : undefined,
  };
}

function selectionPath(resource: Resource<unknown>, selection: Selection, query: Query): string {
  const { namespace, labelSelector, fieldSelector } = selection;
  return pathOf(resource, { namespace }) + queryOf({ labelSelector, fieldSelector, ...query });
}

function queryOf(query: Query): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] =>
    Boolean(entry[1]),
  );
  return given.length > 0 ? `?${new URLSearchParams(given).toString()}` : '';
}

function typed({ apiVersion, kind }: Resource<unknown>, object: object): object {
  return { apiVersion, kind, ...object };
}

function undefinedIfNotFound(error: unknown): undefined {
  if (isNotFound(error)) return undefined;
  throw error;
}

function eventOrError<T>(event: WatchEvent<T> | { type: 'ERROR'; object: Status }): WatchEvent<T> {
  if (event.type === 'ERROR') throw new ApiError(event.object.code ?? 500, event.object);
  return event;
}
