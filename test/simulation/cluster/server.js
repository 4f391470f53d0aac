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
    const { name, deletionTimestamp, finalizers } = object.metadata;
    const before = this.get(kind, name);
    if (!deletionTimestamp || finalizers?.length) return this.commit(kind, before, object, write);
    this.commit(kind, before, undefined, write);
    return object;
  }

  updateMetadata(kind, object, metadata) {
    return this.update(kind, { ...object, metadata: { ...object.metadata, ...metadata } });
  }

  /** The object while finalizers keep it, and undefined once it is gone. */
  remove(kind, object, write) {
    if (!object.metadata.finalizers?.length) return this.commit(kind, object, undefined, write);
    return this.markDeleted(kind, object, write);
  }

  /** What a delete does to an object that a finalizer or a grace period keeps. */
  markDeleted(kind, object, write) {
    if (object.metadata.deletionTimestamp) return object;
    const metadata = { ...object.metadata, deletionTimestamp: stamp(this.clock.now()) };
    return this.commit(kind, object, { ...object, metadata }, write);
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

/** The server stores no empty map or list, so a patch that counts on one fails. */
function storedMetadata(metadata, version) {
  const stored = { ...metadata, resourceVersion: String(version) };
  for (const field of ['labels', 'annotations', 'finalizers'])
    if (stored[field] && Object.keys(stored[field]).length === 0) delete stored[field];
  return stored;
}
