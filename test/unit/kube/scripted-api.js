import { Cache } from '../../../src/kube/cache.js';
import { NODES } from '../../../src/kube/resources.js';
import { deferred, PausedClock, settle } from '../../support/paused-clock.js';

export function thing(name, version, metadata) {
  return { metadata: { name, uid: `${name}-uid`, resourceVersion: String(version), ...metadata } };
}

/** An `Api` whose every call waits until the test answers it. */
class ScriptedApi {
  calls = [];

  /** The methods of the calls that are not answered yet. */
  get waiting() {
    return this.calls.filter(({ answered }) => !answered).map(({ method }) => method);
  }

  /** The oldest unanswered call of `method`. */
  call(method) {
    const call = this.calls.find((call) => call.method === method && !call.answered);
    if (!call) throw new Error(`no ${method} is waiting, only: ${this.waiting}`);
    return call;
  }

  async answer(method, value) {
    Object.assign(this.call(method), { answered: true }).resolve(value);
    await settle();
  }

  async fail(method, error) {
    Object.assign(this.call(method), { answered: true }).reject(error);
    await settle();
  }

  answerList(version, items = [], continueToken) {
    const metadata = { resourceVersion: String(version), continue: continueToken };
    return this.answer('listPage', { items, metadata });
  }

  get watching() {
    return this.call('watch').args[0];
  }

  emit(type, object) {
    this.watching.onEvent({ type, object });
  }

  #record(method, args) {
    const call = { method, args, ...deferred() };
    this.calls.push(call);
    return call;
  }

  get = (_, ...args) => this.#record('get', args).promise;
  listPage = (_, ...args) => this.#record('listPage', args).promise;
  patch = (_, ...args) => this.#record('patch', args).promise;
  remove = (_, ...args) => this.#record('remove', args).promise;

  watch(_, request) {
    const call = this.#record('watch', [request]);
    const end = () => Object.assign(call, { answered: true }).resolve();
    request.signal.addEventListener('abort', end);
    return call.promise;
  }
}

/** A cache whose first list is waiting. */
export async function startedCache(options) {
  const [api, clock] = [new ScriptedApi(), new PausedClock()];
  const cache = new Cache(api, NODES, { clock, ...options });
  const context = { api, clock, cache, filled: false, changes: [] };
  cache.onChange((before, after) => context.changes.push([before, after]));
  void cache.start().then(() => (context.filled = true));
  await settle();
  return context;
}

/** A cache that listed `items` at version 10, and whose watch is open. */
export async function syncedCache(items = [], options) {
  const context = await startedCache(options);
  await context.api.answerList(10, items);
  context.api.watching.onOpen();
  context.changes.length = 0;
  return context;
}
