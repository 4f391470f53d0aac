import { ApiError, ConnectionError, FencedError } from '../../../src/kube/errors.js';
import { batchJobNamed } from '../models/job-controller.js';
import { patched } from './json-patch.js';
import { matcherFor } from './selection.js';
import { Watch } from './watch.js';

const refusal = (code, message, name) => new ApiError(code, { message, details: { name } });

/** A copy without the fields that JSON drops, which is cheaper than writing and parsing it. */
function overTheWire(value) {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(overTheWire);
  const copy = {};
  for (const key in value) if (value[key] !== undefined) copy[key] = overTheWire(value[key]);
  return copy;
}

/** One replica's `Api`. A request travels, takes effect at one instant, and its reply travels back. */
export class MemoryApi {
  /** By then, every write that was sent has been stored or refused. */
  writesLandBy = 0;
  requests = 0;

  constructor(world, replica) {
    Object.assign(this, { world, replica, server: world.server });
  }

  get({ plural }, { name }) {
    if (plural === 'clusterqueues') return this.send('read', () => ({ metadata: { name } }));
    if (plural === 'jobs') return this.send('read', () => batchJobNamed(name, this.world));
    return this.send('read', () => this.server.get(plural, name));
  }

  listPage({ plural }, selection) {
    return this.send('read', () => ({
      items: this.server.list(plural).filter(matcherFor(selection)),
      metadata: { resourceVersion: String(this.server.version) },
    }));
  }

  async watch({ plural }, request) {
    await this.send('read', () => {});
    if (request.signal.aborted) return;
    request.onOpen();
    await new Promise((resolve, reject) => {
      const end = (error) => (error ? reject(error) : resolve());
      const watch = new Watch(this.world, this.replica, plural, request, end);
      request.signal.addEventListener('abort', () => watch.close());
      this.world.network.watches.add(watch);
      watch.poke();
    });
  }

  create({ plural }, manifest) {
    if (plural === 'events') return this.send('event', () => manifest);
    const { name } = manifest.metadata;
    return this.send('write', () => {
      const { clock, network, ledger, coverage } = this.world;
      if (plural === 'slices' && clock.now() < network.refusesCreatesUntil) {
        ledger.noteRefusal(manifest);
        coverage.add('fault: refused create');
        throw refusal(403, 'denied by a webhook');
      }
      if (this.server.get(plural, name)) throw refusal(409, 'already exists', name);
      return this.server.create(plural, overTheWire(manifest), 'create');
    });
  }

  update({ plural }, object) {
    const { name, resourceVersion } = object.metadata;
    return this.send('write', () => {
      if (this.server.get(plural, name).metadata.resourceVersion !== resourceVersion)
        throw this.conflict(name);
      return this.server.update(plural, overTheWire(object), 'update');
    });
  }

  patch({ plural }, { name }, operations, subresource) {
    return this.send('write', () => {
      const stored = this.server.get(plural, name);
      if (!stored) throw refusal(404, 'not found', name);
      const result = patched(stored, overTheWire(operations));
      if (!result) throw refusal(422, 'the patch does not apply');
      if (result.metadata.resourceVersion !== stored.metadata.resourceVersion)
        throw this.conflict(name);
      if (plural === 'pods' || operations.some(({ path }) => path.startsWith('/status/admission/')))
        this.mayRefuseRepair(stored);
      const wanted = subresource
        ? { ...stored, status: result.status }
        : { ...result, status: stored.status };
      return this.server.update(plural, wanted, 'patch');
    });
  }

  remove({ plural }, { name }, preconditions = {}, graceSeconds) {
    return this.send('write', () => {
      const stored = this.server.get(plural, name);
      if (!stored) return undefined;
      for (const [field, value] of Object.entries(preconditions))
        if (value !== undefined && value !== stored.metadata[field]) throw this.conflict(name);
      if (plural !== 'pods') return this.server.remove(plural, stored, 'delete');
      this.mayRefuseRepair(stored);
      const pod = this.world.pods.named(name);
      return pod
        ? this.world.pods.stop(pod, 'delete', graceSeconds)
        : this.server.remove(plural, stored, 'delete');
    });
  }

  mayRefuseRepair({ metadata }) {
    const { clock, network, ledger, coverage } = this.world;
    if (clock.now() >= network.refusesRepairsUntil) return;
    ledger.noteRefusedRepair(metadata.annotations?.['kueue.x-k8s.io/workload'] ?? metadata.name);
    coverage.add('fault: refused repair');
    throw refusal(403, 'denied by a policy');
  }

  conflict(name) {
    this.world.coverage.add('race: a stale write was refused');
    return refusal(409, 'the object has been modified', name);
  }

  send(sort, takeEffect) {
    const { world, replica } = this;
    const { clock, network, setup, coverage } = world;
    if (sort !== 'read') {
      if (replica.lease === 'none') world.fail(8, `${replica.name} wrote without the Lease`);
      if (replica.lease === 'expired') return this.fence();
      network.writesSent++;
    }
    const { effect, ms = 0, code } = network.trapFor(sort) ?? {};
    // Uneven, so that requests that are sent together overtake one another.
    const tripMs = setup.requestMs * (1 + ((this.requests++ * 7) % 3));
    const thereMs = tripMs + (effect === 'slow request' ? ms : 0);
    const backMs = tripMs + (effect === 'slow reply' ? ms : 0);
    if (effect) network.disturb(thereMs + backMs);
    if (effect?.startsWith('slow'))
      network.delays.push({ from: clock.now(), until: clock.now() + thereMs + backMs });
    if (sort === 'write') this.writesLandBy = Math.max(this.writesLandBy, clock.now() + thereMs);
    world.onHappening?.({ sent: sort });

    return new Promise((resolve, reject) => {
      clock.after(thereMs, () => {
        let reply;
        try {
          if (effect === 'outage') throw new ConnectionError('connection refused');
          if (effect === 'error') throw refusal(code, `injected ${code}`);
          const answer = takeEffect();
          if (effect === 'lost reply')
            throw code ? refusal(code, 'timed out') : new ConnectionError('connection reset');
          reply = () => resolve(answer);
        } catch (error) {
          if (!(error instanceof ApiError || error instanceof ConnectionError)) throw error;
          reply = () => reject(error);
        }
        if (effect) coverage.add(`fault: ${effect === 'error' ? code : effect}`);
        if (effect) world.narrate?.(`a ${sort} of ${replica.name} meets: ${effect} ${code ?? ''}`);
        if (effect === 'crash') world.replicas.crash(replica, ms);
        clock.after(backMs, reply, replica);
      });
    });
  }

  fence() {
    this.world.coverage.add('race: a write was fenced');
    return Promise.reject(new FencedError());
  }
}
