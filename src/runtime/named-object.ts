import type { Api } from '../kube/api.js';
import { Cache } from '../kube/cache.js';
import { isConflict, isNotFound } from '../kube/errors.js';
import { keyOf, type KubeObject, type ObjectId, type Resource } from '../kube/types.js';
import { logCacheFaults } from './cache-faults.js';
import type { Log } from './log.js';
import type { Retry } from './retry.js';

/** One object, followed by name, which RBAC can grant without the others of its kind. */
export class NamedObject<T extends KubeObject> {
  private readonly cache: Cache<T>;

  constructor(
    private readonly api: Api,
    private readonly resource: Resource<T>,
    readonly id: ObjectId,
    log: Log,
    onChange: () => void,
  ) {
    const selection = { namespace: id.namespace, fieldSelector: `metadata.name=${id.name}` };
    this.cache = new Cache(api, resource, { selection });
    this.cache.onChange(onChange);
    logCacheFaults(this.cache, log);
  }

  get current(): T | undefined {
    return this.cache.get(keyOf(this.id));
  }

  /** Reads it once, which rejects if that fails, and follows it from then on. */
  async start(retry: Retry): Promise<void> {
    await retry(() => this.refresh());
    void this.cache.start();
  }

  refresh(): Promise<void> {
    return this.cache.refresh(this.id);
  }

  stop(): Promise<void> {
    return this.cache.stop();
  }

  /**
   * Stores `fields` over `current`, creating the object if there is none. Resolves to false, with
   * `current` read afresh, when someone else wrote first. `basis` is the version that was decided on.
   */
  async write(basis: T | undefined, fields: Partial<Omit<T, 'metadata'>>): Promise<boolean> {
    try {
      const stored = basis
        ? await this.api.update(this.resource, { ...basis, ...fields })
        : await this.api.create(this.resource, { metadata: this.id, ...fields });
      this.cache.learn(stored);
      return true;
    } catch (error) {
      if (!isConflict(error) && !(basis && isNotFound(error))) throw error;
      await this.refresh();
      return false;
    }
  }
}
