// A cluster in memory, in which the caller plays every actor, the controller too. It serves `shadow`,
// which only reads, so that days of it can pass on a virtual clock.
import { keyOf } from '../../src/kube/types.js';
import { planFleet } from '../../src/sandbox/fleet.js';
import { assignment, CHECK, CONTROLLER, podSet, setCondition, stamp } from './workloads.js';

export class PlayedCluster {
  #objects = {};
  #watches = new Map();
  #version = 0;
  /** The kinds, by plural, whose watches deliver nothing though they stay open. */
  stalled = new Set();

  constructor(clock, fleetOptions) {
    this.clock = clock;
    const { cubes, nodes } = planFleet(fleetOptions);
    this.cubes = cubes;
    for (const node of nodes) this.put('nodes', node);
    this.put('admissionchecks', {
      metadata: { name: CHECK },
      spec: { controllerName: CONTROLLER },
    });
  }

  async get({ plural }, id) {
    return this.#all(plural).get(keyOf(id));
  }

  /** Of all selectors it knows only that by label, which is taken to match nothing but Kueue's pods. */
  async listPage({ plural }, { labelSelector }) {
    const items = labelSelector && plural !== 'pods' ? [] : [...this.#all(plural).values()];
    return { items, metadata: { resourceVersion: String(this.#version) } };
  }

  watch({ plural }, { signal, onOpen, onEvent }) {
    return new Promise((resolve, reject) => {
      this.#watches.set(plural, { onEvent, reject });
      signal.addEventListener('abort', () => resolve());
      onOpen();
    }).finally(() => this.#watches.delete(plural));
  }

  breakWatch(plural, error) {
    this.#watches.get(plural).reject(error);
  }

  put(plural, { metadata, ...rest }) {
    const born = { uid: `uid-${this.#version}`, creationTimestamp: stamp(this.clock.now()) };
    const resourceVersion = String(++this.#version);
    const object = { ...rest, metadata: { ...born, ...metadata, resourceVersion } };
    this.#all(plural).set(keyOf(metadata), object);
    return this.#announce(plural, 'MODIFIED', object);
  }

  edit(plural, { metadata }, change) {
    const object = structuredClone(this.#all(plural).get(keyOf(metadata)));
    change(object);
    return this.put(plural, object);
  }

  remove(plural, { metadata }) {
    this.#all(plural).delete(keyOf(metadata));
    const resourceVersion = String(++this.#version);
    this.#announce(plural, 'DELETED', { metadata: { ...metadata, resourceVersion } });
  }

  /** A Workload that has quota on the whole cube. */
  place(name, { nodes }) {
    const count = nodes.length;
    const workload = {
      metadata: { namespace: 'default', name, finalizers: [CONTROLLER] },
      spec: { podSets: [podSet({ shape: '4x4x4', count, tpus: 64 / count })] },
      status: {
        admission: { clusterQueue: 'queue', podSetAssignments: [assignment('main', nodes)] },
        admissionChecks: [{ name: CHECK, state: 'Pending' }],
      },
    };
    setCondition(workload, 'QuotaReserved', 'True', 'QuotaReserved', this.clock.now());
    return this.put('workloads', workload);
  }

  createSlice({ metadata: { namespace, name } }, { id }) {
    const annotations = {
      'accelerator.gke.io/owner-workload-namespace': namespace,
      'accelerator.gke.io/owner-workload-name': name,
    };
    const spec = { type: 'tpu7x', topology: '4x4x4', partitionIds: [id] };
    return this.put('slices', { metadata: { name: `slice-${name}`, annotations }, spec });
  }

  setState(slice, reason, message) {
    const status = reason === 'ACTIVE' ? 'True' : 'False';
    const lastTransitionTime = stamp(this.clock.now());
    const conditions = [{ type: 'Ready', status, reason, message, lastTransitionTime }];
    return this.edit('slices', slice, (draft) => (draft.status = { conditions }));
  }

  answer(workload, state) {
    const entry = {
      name: CHECK,
      state,
      message: state,
      lastTransitionTime: stamp(this.clock.now()),
    };
    return this.edit('workloads', workload, ({ status }) => (status.admissionChecks = [entry]));
  }

  #all(plural) {
    return (this.#objects[plural] ??= new Map());
  }

  #announce(plural, type, object) {
    if (!this.stalled.has(plural)) this.#watches.get(plural)?.onEvent({ type, object });
    return object;
  }
}
