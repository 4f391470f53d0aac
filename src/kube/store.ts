import { keyOf, type KubeObject } from './types.js';

/** `before` is undefined for a new object, and `after` for one that is gone. */
export type ChangeListener<T> = (before: T | undefined, after: T | undefined) => void;

/** Objects by a value that is derived from them. It is current before any listener is called. */
export class Index<T extends KubeObject> {
  // Most values have one object, and a Map for each would outweigh the objects.
  private readonly buckets = new Map<string, T | Set<T>>();

  constructor(private readonly valuesOf: (object: T) => Iterable<string>) {}

  get isEmpty(): boolean {
    return this.buckets.size === 0;
  }

  get(value: string): T[] {
    const bucket = this.buckets.get(value);
    if (bucket instanceof Set) return [...bucket];
    return bucket ? [bucket] : [];
  }

  count(value: string): number {
    const bucket = this.buckets.get(value);
    return bucket instanceof Set ? bucket.size : Number(bucket !== undefined);
  }

  add(object: T): void {
    for (const value of this.valuesOf(object)) {
      const bucket = this.buckets.get(value);
      if (bucket instanceof Set) bucket.add(object);
      else this.buckets.set(value, bucket ? new Set([bucket, object]) : object);
    }
  }

  remove(object: T): void {
    for (const value of this.valuesOf(object)) {
      const bucket = this.buckets.get(value);
      if (bucket instanceof Set) bucket.delete(object);
      if (bucket === object || (bucket instanceof Set && bucket.size === 0))
        this.buckets.delete(value);
    }
  }
}

/** Objects of one kind by `namespace/name`. Stored objects are shared: never change one. */
export class Store<T extends KubeObject> {
  private readonly objects = new Map<string, T>();
  private readonly indexes: Index<T>[] = [];
  private readonly listeners: ChangeListener<T>[] = [];
  /** Hears what a listener or an index threw, after all the others were told of the change. */
  onListenerError = (error: unknown): void => {
    throw error;
  };

  get size(): number {
    return this.objects.size;
  }

  get(key: string): T | undefined {
    return this.objects.get(key);
  }

  list(): T[] {
    return [...this.objects.values()];
  }

  index(valuesOf: (object: T) => Iterable<string>): Index<T> {
    const index = new Index(valuesOf);
    for (const object of this.objects.values()) index.add(object);
    this.indexes.push(index);
    return index;
  }

  onChange(listener: ChangeListener<T>): void {
    this.listeners.push(listener);
  }

  set(object: T): void {
    this.change(keyOf(object.metadata), object);
  }

  delete(key: string): void {
    if (this.objects.has(key)) this.change(key, undefined);
  }

  private change(key: string, after: T | undefined): void {
    const before = this.objects.get(key);
    if (after) this.objects.set(key, after);
    else this.objects.delete(key);
    const errors: unknown[] = [];
    const guarded = (call: () => void): void => {
      try {
        call();
      } catch (error) {
        errors.push(error);
      }
    };
    for (const index of this.indexes) {
      if (before) guarded(() => index.remove(before));
      if (after) guarded(() => index.add(after));
    }
    for (const listener of this.listeners) guarded(() => listener(before, after));
    for (const error of errors) this.onListenerError(error);
  }
}
