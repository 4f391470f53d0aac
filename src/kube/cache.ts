import { type Api, type Listed, listTrimmed, type Selection, type WatchEvent } from './api.js';
import { type Clock, systemClock } from './clock.js';
import { FencedError, isConflict, isNotFound, isRefusal } from './errors.js';
import { patchIfChanged } from './patch.js';
import { Reflector, type SyncState } from './reflector.js';
import { Store } from './store.js';
import { idOf, keyOf, type KubeObject, type ObjectId, type Resource } from './types.js';

export interface CacheOptions<T> {
  selection?: Selection;
  /** Keeps the fields in use. It must not throw, whatever the object holds. */
  trim?: (object: T) => T;
  /** For a kind of many large objects: a new list reads their metadata, and then those that changed. */
  relistsMetadata?: boolean;
  clock?: Clock;
  onState?: (state: SyncState) => void;
}

/** A healthy watch is only milliseconds behind another replica's. */
const LONGEST_WAIT_FOR_EVENTS_MS = 500;
/** With more changed objects than this, a whole list is quicker than reading each. */
const MOST_CHANGES_READ_SINGLY = 500;

/**
 * A store that follows the server by list and watch, and also takes in the results of our own writes
 * and live reads. A lagging watch never moves an object back to an older version, so it cannot undo
 * what this process already knows. That rests on resource versions of one kind being rising integers.
 * When the server's versions go backwards, as after a restore of etcd, it lists again.
 */
export class Cache<T extends KubeObject> extends Store<T> {
  /** Called when the server turns out to be behind this cache. */
  onRewind?: () => void;
  private readonly reflector: Reflector<T>;
  private readonly trim: (object: T) => T;
  /** The watch has shown every change up to this version. */
  private watchedVersion = 0n;
  /** The highest version of a list, an event or an answer. A bookmark changes nothing, and does not count. */
  private changedVersion = 0n;
  /** A write since the last list may have been stored without our hearing of it. */
  private hasUnconfirmedWrite = false;
  /** UIDs known to be gone, which the watch may still report. */
  private readonly gone = new Set<string>();
  /** What was learned while a list was under way, and so may be newer than that list. */
  private learnedDuringList?: Set<string>;
  /** Where some requests fail, hundreds of single reads never all succeed, and a few pages may. */
  private hasSingleReadFailed = false;

  constructor(
    private readonly api: Api,
    readonly resource: Resource<T>,
    private readonly options: CacheOptions<T> = {},
  ) {
    super();
    this.trim = options.trim ?? ((object) => object);
    this.reflector = new Reflector(api, resource, {
      selection: options.selection ?? {},
      clock: options.clock ?? systemClock,
      list: () => this.replaceWithList(),
      onEvent: (event) => this.follow(event),
      onState: options.onState,
      onRewind: () => this.onRewind?.(),
    });
  }

  get state(): SyncState {
    return this.reflector.state;
  }

  /** True while the store is filled and its watch is open. */
  get synced(): boolean {
    return this.state.status === 'synced';
  }

  /** For how long its lists or watches have kept failing. It is 0 while they work. */
  get brokenForMs(): number {
    return this.reflector.brokenForMs;
  }

  /** Follows the server until `stop`. Resolves once filled; until then it retries, and never rejects. */
  start(): Promise<void> {
    return this.reflector.start();
  }

  stop(): Promise<void> {
    return this.reflector.stop();
  }

  /**
   * A version at which another cache of this kind holds every write that this one has made or seen.
   * Undefined while there is a write whose version is not known.
   */
  get latestVersion(): string | undefined {
    if (this.hasUnconfirmedWrite || this.gone.size > 0 || this.learnedDuringList) return undefined;
    return String(this.changedVersion);
  }

  /**
   * Resolves once the store holds every write that was stored before this call. If only another
   * cache's writes matter, pass its `latestVersion`, and then no request is usually needed.
   */
  async catchUp(version?: string): Promise<void> {
    if (version && (await this.reflector.reaches(version, LONGEST_WAIT_FOR_EVENTS_MS))) return;
    await this.reflector.relist();
  }

  /** Stores an object that the server just returned, unless the store knows of something newer. */
  learn(object: T): T {
    const kept = this.trim(object);
    if (versionOf(kept) > this.watchedVersion) {
      this.learnedDuringList?.add(keyOf(kept.metadata));
      this.changedVersion = laterOf(this.changedVersion, kept);
      const earlier = this.get(keyOf(kept.metadata));
      this.setIfNewer(kept);
      // An older object of this name has been deleted. Its late events would otherwise put it back
      // if the new object were deleted before they arrive.
      if (
        earlier &&
        earlier.metadata.uid !== kept.metadata.uid &&
        versionOf(earlier) < versionOf(kept)
      )
        this.gone.add(earlier.metadata.uid);
    }
    return kept;
  }

  /** Records that the server no longer has this very object. */
  learnGone(object: T): void {
    const key = keyOf(object.metadata);
    if (this.get(key)?.metadata.uid !== object.metadata.uid) return;
    this.gone.add(object.metadata.uid);
    this.delete(key);
  }

  /** Reads one object live, into the store. */
  async refresh(id: ObjectId): Promise<void> {
    const cached = this.get(keyOf(id));
    const live = await this.api.get(this.resource, id);
    if (live && cached && versionOf(live) < versionOf(cached)) {
      // The server had the cached version before this read was sent, so it has been set back.
      if (this.get(keyOf(id)) === cached) this.set(this.trim(live));
      this.reflector.rewind();
    } else if (live) this.learn(live);
    else if (cached) this.learnGone(cached);
  }

  /** Reads the matching objects live, into the store. Absence from the result removes nothing. */
  refreshMatching(selection: Selection): Promise<Listed<T>> {
    const narrowed = { ...this.options.selection, ...selection };
    return listTrimmed(this.api, this.resource, narrowed, (object) => this.learn(object));
  }

  /** A guarded patch whose result is in the store when it resolves. */
  async patch(before: T, after: T, subresource?: 'status'): Promise<T> {
    try {
      const stored = await patchIfChanged(this.api, this.resource, before, after, subresource);
      if (stored === before) return before;
      if (isDeletedByPatch(stored)) this.learnGone(before);
      return this.learn(stored);
    } catch (error) {
      if (isNotFound(error)) this.learnGone(before);
      this.noteFailedWrite(error);
      throw error;
    }
  }

  /** Deletes this version of this object and no other. */
  async remove(object: T): Promise<void> {
    const { uid, resourceVersion } = object.metadata;
    let terminating: T | undefined;
    try {
      terminating = await this.api.remove(this.resource, object.metadata, { uid, resourceVersion });
    } catch (error) {
      this.noteFailedWrite(error);
      throw error;
    }
    if (terminating) this.learn(terminating);
    else this.learnGone(object);
  }

  private noteFailedWrite(error: unknown): void {
    if (!isConflict(error) && !isRefusal(error) && !(error instanceof FencedError))
      this.hasUnconfirmedWrite = true;
  }

  private setIfNewer(object: T): void {
    const cached = this.get(keyOf(object.metadata));
    if (this.gone.has(object.metadata.uid)) return;
    if (!cached || versionOf(object) > versionOf(cached)) this.set(object);
  }

  private follow({ type, object }: WatchEvent<T>): void {
    this.watchedVersion = versionOf(object);
    if (type === 'BOOKMARK') return;
    this.changedVersion = laterOf(this.changedVersion, object);
    if (type !== 'DELETED') return this.setIfNewer(this.trim(object));
    this.gone.delete(object.metadata.uid);
    const key = keyOf(object.metadata);
    const cached = this.get(key);
    if (cached && versionOf(cached) <= this.watchedVersion) this.delete(key);
  }

  private async replaceWithList(): Promise<string> {
    const learned = (this.learnedDuringList = new Set());
    const goneBefore = [...this.gone];
    const hadUnconfirmedWrite = this.hasUnconfirmedWrite;
    this.hasUnconfirmedWrite = false;
    try {
      const list = (await this.listByMetadata()) ?? (await this.listWhole());
      this.watchedVersion = BigInt(list.resourceVersion);
      for (const uid of goneBefore) this.gone.delete(uid);
      // The list replaces even higher versions, which a restore of etcd leaves behind. Only what was
      // learned during the list can really be newer.
      const isAhead = (key: string): boolean => {
        const cached = this.get(key);
        return learned.has(key) && cached !== undefined && versionOf(cached) > this.watchedVersion;
      };
      const unlisted = new Set(this.list().map(({ metadata }) => keyOf(metadata)));
      for (const object of list.items) {
        if (this.gone.has(object.metadata.uid)) continue;
        const key = keyOf(object.metadata);
        unlisted.delete(key);
        if (!isAhead(key) && this.get(key) !== object) this.set(object);
      }
      for (const key of unlisted) if (!isAhead(key)) this.delete(key);
      this.changedVersion = this.list().reduce(laterOf, this.watchedVersion);
      return list.resourceVersion;
    } catch (error) {
      this.hasUnconfirmedWrite ||= hadUnconfirmedWrite;
      throw error;
    } finally {
      this.learnedDuringList = undefined;
    }
  }

  /** Sharing unchanged objects keeps a relist from doubling the memory or waking anyone. */
  private listWhole(): Promise<Listed<T>> {
    this.hasSingleReadFailed = false;
    const keep = (object: T): T => this.cachedAs(object) ?? this.trim(object);
    return listTrimmed(this.api, this.resource, this.options.selection ?? {}, keep);
  }

  /**
   * Undefined if a whole list is the better way. An object that is read singly may be newer than
   * the list, or gone by then, and the watch from the list's version then shows the same change.
   */
  private async listByMetadata(): Promise<Listed<T> | undefined> {
    if (!this.options.relistsMetadata || this.size === 0 || this.hasSingleReadFailed)
      return undefined;
    const changed: ObjectId[] = [];
    const selection = { ...this.options.selection, metadataOnly: true };
    const list = await listTrimmed(this.api, this.resource, selection, (object) => {
      const cached = this.cachedAs(object);
      if (!cached) changed.push(idOf(keyOf(object.metadata)));
      return cached;
    });
    if (changed.length > MOST_CHANGES_READ_SINGLY) return undefined;
    const read = await Promise.all(
      changed.map(async (id) => {
        const live = await this.api.get(this.resource, id);
        return live && this.trim(live);
      }),
    ).catch((error: unknown) => {
      this.hasSingleReadFailed = true;
      throw error;
    });
    return { ...list, items: [...list.items, ...read].filter((object) => object !== undefined) };
  }

  /** The store's object, if it is of this very version. */
  private cachedAs({ metadata }: KubeObject): T | undefined {
    const cached = this.get(keyOf(metadata));
    const { uid, resourceVersion } = cached?.metadata ?? {};
    return uid === metadata.uid && resourceVersion === metadata.resourceVersion
      ? cached
      : undefined;
  }
}

/** Taking the last finalizer off deletes an object that has no grace left, yet the answer shows it. */
function isDeletedByPatch({ metadata }: KubeObject): boolean {
  const { deletionTimestamp, deletionGracePeriodSeconds, finalizers } = metadata;
  return deletionTimestamp !== undefined && !deletionGracePeriodSeconds && !finalizers?.length;
}

function laterOf(version: bigint, object: KubeObject): bigint {
  return versionOf(object) > version ? versionOf(object) : version;
}

export function versionOf(object: KubeObject): bigint {
  return BigInt(object.metadata.resourceVersion);
}
