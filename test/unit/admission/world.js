// A cluster in memory, from which a test takes a Snapshot and gets the Plan.
import { decide } from '../../../src/admission/decide/decide.js';
import { recordOf, withRecord } from '../../../src/admission/decide/replicas/record.js';
import { SOURCES } from '../../../src/admission/observe/caches.js';
import { ClusterView } from '../../../src/admission/observe/view.js';
import { DEFAULT_POLICY } from '../../../src/config/policy.js';
import { Store } from '../../../src/kube/store.js';
import { planFleet } from '../../../src/sandbox/fleet.js';
import { PARTITION_NODES, partitionLabel } from '../../../src/sandbox/labels.js';
import { idleMarks, ownerMarks } from '../../../src/slice/ownership.js';
import { hashOfSet, sliceName } from '../../../src/slice/slice.js';
import {
  assignment,
  CHECK,
  CONTROLLER,
  podSet,
  setCondition,
  stamp,
} from '../../support/workloads.js';

export const NOW = Date.parse('2030-01-01T12:00:00Z');
export const [SECOND, MINUTE] = [1000, 60_000];
/** Metadata of a pod whose grace period ended this long ago, and of one that this kind made. */
export const terminating = (agoMs = 0) => ({ deletionTimestamp: stamp(NOW - agoMs) });
export const madeBy = (kind) => ({
  ownerReferences: [{ kind, name: 'maker', uid: 'maker', controller: true }],
});
export const TOPOLOGY = 'cloud.google.com/gke-tpu-topology';

const shapeOf = ({ nodes }) =>
  Object.keys(PARTITION_NODES).find((shape) => PARTITION_NODES[shape] === nodes.length);
const hostsOf = (place) => [place].flat().flatMap(({ nodes }) => nodes);
export const digestOf = (place) => hashOfSet(hostsOf(place));

/**
 * A place is a partition, or a list of cubes. `a` to `d` are the 2x2x4 partitions of the first cube.
 * The Workload that is judged is called `job`.
 */
export class World {
  policy = { ...DEFAULT_POLICY, reportAnnotations: false };
  /** What the controller adds to a Snapshot from its memory. */
  memory = {};
  checks = [{ metadata: { name: CHECK }, spec: { controllerName: CONTROLLER } }];
  workloads = [];
  slices = [];
  pods = [];
  /** What was read of the pods' Jobs, by UID. */
  jobs = {};
  /** What was read of the pods on each Node. */
  usage = {};
  queueObjects = new Map([['flavor/tpu', { spec: {} }]]);

  constructor(fleet) {
    Object.assign(this, planFleet({ prefix: 't', ...fleet }));
    [this.a, this.b, this.c, this.d] = this.cubes[0].partitions['2x2x4'];
  }

  get job() {
    return this.workloads.find(({ metadata }) => metadata.name === 'job');
  }

  /** A Workload that got its quota `agoMs` ago, with one replica on each place. */
  reserved(places, { name = 'job', agoMs = 0, priority = 0, ...set } = {}) {
    const hosts = places.flatMap(hostsOf);
    const shape = Array.isArray(places[0]) ? `4x4x${4 * places[0].length}` : shapeOf(places[0]);
    const main = podSet({ shape, count: hosts.length, subGroupCount: places.length, ...set });
    const placed = { ...assignment('main', hosts), flavors: { 'google.com/tpu': 'tpu' } };
    const workload = {
      metadata: { namespace: 'default', name, uid: `uid-${name}` },
      spec: { podSets: [main], priority },
      status: {
        admission: { clusterQueue: 'fleet', podSetAssignments: [placed] },
        admissionChecks: [{ name: CHECK, state: 'Pending', message: '' }],
      },
    };
    setCondition(workload, 'QuotaReserved', 'True', undefined, NOW - agoMs);
    this.workloads.push(workload);
    return workload;
  }

  /** A Workload that has been admitted for an hour, with an active Slice and ready pods on each place. */
  running(places, options = {}) {
    const { agoMs = 60 * MINUTE } = options;
    const workload = this.reserved(places, { ...options, agoMs });
    workload.metadata.finalizers = [CONTROLLER];
    setCondition(workload, 'Admitted', 'True', undefined, NOW - agoMs);
    for (const [replica, place] of places.entries()) {
      const { spec } = this.slice(place, 'ACTIVE', { owner: workload, agoMs });
      const podSetUpdates = [{ name: 'main', nodeSelector: { [TOPOLOGY]: spec.topology } }];
      Object.assign(workload.status.admissionChecks[0], { state: 'Ready', podSetUpdates });
      this.label(hostsOf(place), { [TOPOLOGY]: spec.topology });
      for (const host of hostsOf(place))
        this.pod(host, 'ready', { owner: workload, replica, agoMs });
    }
    return workload;
  }

  /** Puts a Slice in this state on the place, instead of any other. `owner` may be 'idle' or null. */
  slice(place, reason, { owner = this.job, agoMs = 0, status, message, metadata } = {}) {
    const partitionIds = [place].flat().map(({ id }) => id);
    const topology = Array.isArray(place) ? `4x4x${4 * place.length}` : shapeOf(place);
    const spec = { type: 'tpu7x', topology, partitionIds };
    const marks =
      owner === 'idle'
        ? idleMarks(NOW)
        : owner && ownerMarks(owner.metadata, 'main', digestOf(place));
    const at = stamp(NOW - agoMs);
    const name = sliceName(spec);
    status ??= reason.startsWith('ACTIVE') ? 'True' : 'False';
    const slice = {
      metadata: { name, uid: `uid-${partitionIds}`, creationTimestamp: at, ...marks, ...metadata },
      spec,
      status: { conditions: [{ type: 'Ready', status, reason, message, lastTransitionTime: at }] },
    };
    this.dropSlice(place);
    this.slices.push(slice);
    return slice;
  }

  dropSlice(place) {
    const { id } = [place].flat()[0];
    this.slices = this.slices.filter(({ spec }) => spec.partitionIds[0] !== id);
  }

  /** Puts a pod on the host, instead of any other. The state is a `PodState`, or a reason to wait. */
  pod(host, state, { owner = this.job, replica = 0, index, agoMs = 0, metadata } = {}) {
    const at = stamp(NOW - agoMs);
    const name = `${owner.metadata.name}-${host}`;
    const ready = {
      type: 'Ready',
      status: state === 'ready' ? 'True' : 'False',
      lastTransitionTime: at,
    };
    this.dropPods([host]);
    this.pods.push({
      metadata: {
        namespace: 'default',
        name,
        uid: name,
        creationTimestamp: at,
        labels: {
          'kueue.x-k8s.io/podset': 'main',
          'jobset.sigs.k8s.io/job-index': String(replica),
          'batch.kubernetes.io/job-completion-index': index?.toString(),
        },
        annotations: { 'kueue.x-k8s.io/workload': owner.metadata.name },
        ...metadata,
      },
      spec: {
        ...podSet({ nodeSelector: { 'kubernetes.io/hostname': host } }).template.spec,
        nodeName: ['unscheduled', 'gated'].includes(state) ? undefined : host,
        schedulingGates: state === 'gated' ? [{ name: 'example.com/gate' }] : undefined,
      },
      status: {
        phase: state === 'succeeded' ? 'Succeeded' : 'Running',
        conditions: [ready],
        containerStatuses: /^[A-Z]/.test(state) ? [{ state: { waiting: { reason: state } } }] : [],
      },
    });
  }

  podsOn(place, state, options) {
    for (const host of hostsOf(place)) this.pod(host, state, options);
  }

  dropPods(hosts) {
    this.pods = this.pods.filter(
      ({ spec }) => !hosts.includes(spec.nodeSelector['kubernetes.io/hostname']),
    );
  }

  node(name) {
    return this.nodes.find(({ metadata }) => metadata.name === name);
  }

  dropNode(name) {
    this.nodes.splice(this.nodes.indexOf(this.node(name)), 1);
  }

  label(names, labels) {
    for (const name of names) Object.assign(this.node(name).metadata.labels, labels);
  }

  health(partition, state) {
    this.label(partition.nodes, { [partitionLabel(shapeOf(partition), 'state')]: state });
  }

  taint(name, key) {
    this.node(name).spec.taints.push({ key, effect: 'NoSchedule' });
  }

  drain({ nodes }) {
    for (const name of nodes)
      this.node(name).spec.taints.push({
        key: 'slicegate.dev/held',
        value: 'drain',
        effect: 'NoSchedule',
      });
  }

  /** With the status Unknown, its kubelet is silent. */
  notReady(name, agoMs, status = 'False') {
    const ready = { type: 'Ready', status, lastTransitionTime: stamp(NOW - agoMs) };
    this.node(name).status.conditions = [ready];
  }

  /** The controller noted this long ago that the job's pods are missing. */
  noticed(reason, agoMs) {
    setCondition(this.job, 'TPUSlicePodsMissing', 'True', reason, NOW - agoMs);
  }

  /** Kueue, or a move, puts the job's ranks on these hosts. */
  reassign(hosts) {
    Object.assign(this.job.status.admission.podSetAssignments[0], assignment('main', hosts));
  }

  record({ finished = [], repairs = [] }, workload = this.job) {
    workload.metadata = withRecord(workload, { finished, repairs }).metadata;
  }

  /** Stores a repair of the replica on `place`, beside the others. */
  repair(place, { agoMs = 0, ...fields } = {}, workload = this.job) {
    const repair = {
      hosts: digestOf(place),
      slice: 's-lost',
      cause: 'FAILED',
      step: 'Forming',
      startedAt: NOW - agoMs,
      failedAt: NOW - agoMs,
      failures: 1,
      failedUid: 'uid-lost',
      taken: [],
      formerHosts: [],
      suspects: [],
      ...fields,
    };
    const { finished, repairs } = recordOf({ ...workload });
    this.record({ finished, repairs: [...repairs, repair] }, workload);
  }

  plan() {
    const stores = {};
    for (const [kind, { trim }] of Object.entries(SOURCES)) {
      stores[kind] = new Store();
      for (const object of this[kind]) stores[kind].set(trim(object));
    }
    const view = new ClusterView(stores, this.queueObjects);
    for (const [uid, facts] of Object.entries(this.jobs)) view.jobs.set(uid, facts);
    for (const [name, usage] of Object.entries(this.usage)) view.usage.set(name, usage);
    const snapshot = view.observe('default/job', NOW);
    return decide({ ...snapshot, ...this.memory }, this.policy);
  }

  /** A Plan's writes in order, in a few words each. Partitions go by their letters. */
  writesOf({ actions }) {
    const where = ({ spec }) =>
      spec.partitionIds.map((id) => [...'abcd'].find((it) => this[it].id === id) ?? id).join('+');
    return actions.flatMap((action) => {
      switch (action.kind) {
        case 'slices':
          return action.changes.map((it) => `${it.kind} ${where(it.slice ?? it.manifest)}`);
        case 'metadata':
          return action.finalizer ? 'add finalizer' : 'remove finalizer';
        case 'verdict':
          return action.verdict.state;
        case 'quarantine':
          return `blame ${action.slices.map(where)}`;
        case 'delete-pods':
          return `delete ${action.pods.length} pods`;
        case 'remove-dead-pods':
          return `force ${action.pods.length} out`;
        case 'priority':
          return action.isRaised ? 'raise priority' : 'restore priority';
        default:
          return action.kind;
      }
    });
  }
}
