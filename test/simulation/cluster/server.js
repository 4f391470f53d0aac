import { stamp } from './clock.js';

export const KINDS = ['workloads', 'admissionchecks', 'slices', 'nodes', 'pods'];
/** The controller does not watch ConfigMaps. */
const STORED_KINDS = [...KINDS, 'configmaps'];

/**
 * The true state. Objects are never changed in place, and names are unique within a kind.
 * `write` is the controller's request behind a change, and undefined for anybody else's.
 */
export class Server {
  version = 0;
  objects = Object.fromEntries(STORED_KINDS.map((kind) => [kind, new Map()]));
  changes = Object.fromEntries(STORED_KINDS.map((kind) => [kind, []]));
  beforeChange = () => {};
  listeners = [];

  constructor(clock) {
    this.clock = clock;
  }

  get nextUid() {
    return `uid-${this.version + 1}`;
  }

  get(kind, name) {
    return this.objects[kind].get(name);
  }

  list(kind) {
    return [...this.objects[kind].values()];
  }

  onChange(listener) {
    this.listeners.push(listener);
  }

  create(kind, { metadata, ...rest }, write) {
    const uid = this.nextUid;
    const creationTimestamp = stamp(this.clock.now());
    const object = { ...rest, metadata: { ...metadata, uid, creationTimestamp, generation: 1 } };
    return this.commit(kind, undefined, object, write);
  }

  /** Taking the last finalizer off a terminating object deletes it; the answer still shows it. */
  update(kind, object, write) {
    const before = this.get(kind, object.metadata.name);
    this.commit(kind, before, isKept(object) ? object : undefined, write);
    return this.get(kind, object.metadata.name) ?? object;
  }

  updateMetadata(kind, object, metadata) {
    return this.update(kind, { ...object, metadata: { ...object.metadata, ...metadata } });
  }

  /**
   * The object while finalizers or a grace period keep it, and undefined once it is gone. A second
   * delete can only shorten the grace.
   */
  remove(kind, object, write, graceSeconds = 0) {
    const { name, deletionTimestamp, deletionGracePeriodSeconds } = object.metadata;
    if (deletionTimestamp && deletionGracePeriodSeconds <= graceSeconds) return object;
    const askedAt = deletionTimestamp
      ? Date.parse(deletionTimestamp) - deletionGracePeriodSeconds * 1000
      : this.clock.now();
    const metadata = {
      ...object.metadata,
      deletionTimestamp: stamp(askedAt + graceSeconds * 1000),
      deletionGracePeriodSeconds: graceSeconds,
    };
    this.update(kind, { ...object, metadata }, write);
    return this.get(kind, name);
  }

  /** All that kept the object lets go of it. */
  erase(kind, object) {
    this.commit(kind, object, undefined);
  }

  commit(kind, before, wanted, write) {
    this.beforeChange();
    const version = ++this.version;
    const after = wanted && { ...wanted, metadata: storedMetadata(wanted.metadata, version) };
    const { name } = (after ?? before).metadata;
    if (after) this.objects[kind].set(name, after);
    else this.objects[kind].delete(name);
    const change = { kind, name, version, at: this.clock.now(), before, after, write };
    this.changes[kind].push(change);
    for (const listener of this.listeners) listener(change);
    return after;
  }
}

function isKept({ metadata }) {
  const { deletionTimestamp, deletionGracePeriodSeconds, finalizers } = metadata;
  return !deletionTimestamp || deletionGracePeriodSeconds > 0 || finalizers?.length > 0;
}

/** The server stores no empty map or list, so a patch that counts on one fails. */
function storedMetadata(metadata, version) {
  const stored = { ...metadata, resourceVersion: String(version) };
  for (const field of ['labels', 'annotations', 'finalizers'])
    if (stored[field] && Object.keys(stored[field]).length === 0) delete stored[field];
  return stored;
}
