import { listAll, listTrimmed } from '../../src/kube/api.js';
import { systemClock } from '../../src/kube/clock.js';
import { Reflector } from '../../src/kube/reflector.js';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import { until } from '../support/until.js';
import { CONTROLLER } from '../support/workloads.js';

const versionOf = ({ metadata }) => Number(metadata.resourceVersion);
const stateOf = (workload) => workload?.status?.admissionChecks?.[0]?.state;
export const holdsFinalizer = (workload) => workload?.metadata.finalizers?.includes(CONTROLLER);

/** Every stored version of one kind, read from the API server itself and not through a fault. */
class Versions {
  /** `{ at, object, gone }`, where `at` is etcd's revision, which orders all kinds. */
  entries = [];

  constructor(api, resource) {
    Object.assign(this, { api, resource });
    this.reflector = new Reflector(api, resource, {
      selection: {},
      clock: systemClock,
      list: () => this.#list(),
      onEvent: ({ type, object }) => {
        if (type !== 'BOOKMARK')
          this.entries.push({ at: versionOf(object), object, gone: type === 'DELETED' });
      },
    });
  }

  /** The objects as they were at a revision. */
  asOf(revision = Infinity) {
    const objects = new Map();
    for (const { object, gone } of this.entries.filter(({ at }) => at <= revision)) {
      if (gone) objects.delete(object.metadata.uid);
      else objects.set(object.metadata.uid, object);
    }
    return [...objects.values()];
  }

  /** Waits until it has seen what the server holds of the objects that `matters` picks. */
  catchUp(matters) {
    const versions = (objects) => objects.filter(matters).map(versionOf).sort().join();
    return until(`the history of ${this.resource.plural} is complete`, async () => {
      const live = await listAll(this.api, this.resource);
      return this.reflector.state.status === 'synced' && versions(live) === versions(this.asOf());
    });
  }

  async #list() {
    const list = await listTrimmed(this.api, this.resource, {}, (object) => object);
    const listed = new Set(list.items.map(({ metadata }) => metadata.uid));
    for (const object of this.asOf().filter(({ metadata }) => !listed.has(metadata.uid)))
      this.entries.push({ at: Number(list.resourceVersion), object, gone: true });
    for (const object of list.items) this.entries.push({ at: versionOf(object), object });
    return list.resourceVersion;
  }
}

/** What really happened to Workloads and Slices. It shares no rule with the controller. */
export class History {
  constructor(api) {
    this.workloads = new Versions(api, CUSTOM.Workload);
    this.slices = new Versions(api, CUSTOM.Slice);
  }

  start() {
    return Promise.all([this.workloads.reflector.start(), this.slices.reflector.start()]);
  }

  stop() {
    return Promise.all([this.workloads.reflector.stop(), this.slices.reflector.stop()]);
  }

  async catchUp(job) {
    await this.workloads.catchUp(({ metadata }) => metadata.uid === job.uid);
    await this.slices.catchUp((slice) => belongsTo(slice, job));
  }

  /** The states that the job's check went through. */
  statesOf(job) {
    return this.#stepsOf(job)
      .filter(({ before, after }) => stateOf(after) !== stateOf(before))
      .map(({ after }) => stateOf(after));
  }

  /** Each moment at which the job could have started on no hardware, or a Slice been leaked. */
  violationsOf(job) {
    const found = [];
    const slicesAt = (at) =>
      this.slices.asOf(at).filter((slice) => belongsTo(slice, job) && !isTerminating(slice));
    for (const { at, before, after } of this.#stepsOf(job)) {
      if (stateOf(after) === 'Ready' && stateOf(before) !== 'Ready') {
        const formed = slicesAt(at)
          .filter(isActive)
          .flatMap(({ spec }) => spec.partitionIds);
        const cubes = cubesOf(after);
        if (!cubes || !cubes.every((cube) => formed.includes(cube)))
          found.push(`at ${at}: Ready on ${cubes ?? 'no quota'}, with only [${formed}] formed`);
      }
      if (holdsFinalizer(before) && !holdsFinalizer(after) && slicesAt(at).length > 0)
        found.push(`at ${at}: the finalizer went before the Slices`);
    }
    for (const { at, object } of this.slices.entries) {
      if (!belongsTo(object, job) || isTerminating(object)) continue;
      const isNew = !this.slices.asOf(at - 1).some((s) => s.metadata.uid === object.metadata.uid);
      const owner = this.workloads.asOf(at).find(({ metadata }) => metadata.uid === job.uid);
      if (isNew && !holdsFinalizer(owner)) found.push(`at ${at}: a Slice came with no finalizer`);
    }
    return found;
  }

  #stepsOf(job) {
    return this.workloads.entries
      .filter(({ object }) => object.metadata.uid === job.uid)
      .map(({ at, object }, index, all) => ({ at, before: all[index - 1]?.object, after: object }));
  }
}

function belongsTo({ metadata: { annotations = {} } }, job) {
  return (
    annotations['accelerator.gke.io/owner-workload-name'] === job.name &&
    annotations['accelerator.gke.io/owner-workload-namespace'] === job.namespace
  );
}

function isTerminating({ metadata }) {
  return metadata.deletionTimestamp !== undefined;
}

export function isActive(slice) {
  return slice?.status?.conditions?.some(({ reason }) => reason === 'ACTIVE');
}

/** The cubes of the Workload's reservation, each of which is one Node that is named after it. */
function cubesOf({ status }) {
  const isEvicted = status.conditions?.some((c) => c.type === 'Evicted' && c.status === 'True');
  const [chunk] = status.admission?.podSetAssignments[0].topologyAssignment.slices ?? [];
  if (isEvicted || !chunk) return undefined;
  return chunk.valuesPerLevel[0].individual.roots.map((node) => node.replace(/-n\d+$/, ''));
}
