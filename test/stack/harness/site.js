import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { pathOf } from '../../../src/kube/client.js';
import { isConflict } from '../../../src/kube/errors.js';
import { conditionOf } from '../../../src/sandbox/conditions.js';
import { FLEET_LABEL } from '../../../src/sandbox/fleet.js';
import { ownerOf } from '../../../src/sandbox/history.js';
import { CUSTOM } from '../../../src/sandbox/kinds.js';
import { Outages } from '../../../src/sandbox/outages.js';
import { hasEnded } from '../../../src/sandbox/pod-status.js';
import { addQueues, example } from '../../e2e/site.js';
import { until } from '../../support/until.js';
import { replicasOf, resourceOf } from './jobs.js';
import {
  chipsOf,
  evictionsIn,
  faultOfPodChange,
  faultsOfJob,
  leftovers,
  nodesOfSlice,
  replicaOf,
} from './judge.js';

const byName = (a, b) => a.metadata.name.localeCompare(b.metadata.name, 'en', { numeric: true });

/**
 * One case's namespace, fleet and queues. A job is the object that `submit` resolves to. Its pods
 * and Workloads are known by their names, so no job's name may be another's plus a dash and more.
 */
export class Site {
  #stack;
  #jobs = [];
  #undos = [];
  /** What the judge has held against changes of pods. */
  #podFaults = [];

  static async create(stack, name, { cubes = 1, blocks, chips, maySplit } = {}) {
    await stack.cluster.addNamespace(name);
    const fleet = await stack.cluster.addFleet({ prefix: name, cubes, blocks });
    await addQueues(stack.cluster, name, { chips });
    return new Site(stack, name, fleet.cubes, maySplit);
  }

  constructor(stack, name, cubes, maySplit) {
    this.#stack = stack;
    this.name = name;
    this.cubes = cubes;
    this.maySplit = maySplit;
    this.outages = new Outages(stack, stack.timings);
  }

  judgePodChange(before, after) {
    const around = () => ({ pods: this.#all('pods'), slices: this.slices(), nodes: this.#nodes() });
    const fault = faultOfPodChange(before, after, around);
    if (fault && !(this.maySplit && fault.kind === 'split')) this.#podFaults.push(fault.text);
  }

  /** Takes a manifest, or the name of a file in examples/. */
  submit(source, { name, urgent } = {}) {
    const manifest = typeof source === 'string' ? example(source)[0] : structuredClone(source);
    const { metadata } = manifest;
    Object.assign(metadata, { namespace: this.name, name: name ?? metadata.name });
    if (urgent) metadata.labels['kueue.x-k8s.io/priority-class'] = 'urgent';
    this.#jobs.push(manifest);
    return this.#stack.cluster.api.create(resourceOf(manifest), manifest);
  }

  get(object) {
    return this.#stack.cluster.api.get(resourceOf(object), object.metadata);
  }

  /** Stores what `change` does to the live object. */
  async update(object, change) {
    const live = await this.get(object);
    change(live);
    return this.#stack.cluster.api
      .update(resourceOf(object), live)
      .catch((error) => (isConflict(error) ? this.update(object, change) : Promise.reject(error)));
  }

  async remove(object, propagationPolicy = 'Background') {
    const path = pathOf(resourceOf(object), object.metadata);
    await this.#stack.cluster.api.request({ method: 'DELETE', path, body: { propagationPolicy } });
  }

  /** Keeps a fault, such as `gke.failForming(cube.id)`, no longer than the case. */
  during(undo) {
    this.#undos.push(undo);
    return undo;
  }

  /** These pods ignore their deletion until the returned function is called. */
  hang(pods) {
    const uids = pods.map(({ metadata }) => metadata.uid);
    return this.during(this.#stack.kubelet.freeze(({ metadata }) => uids.includes(metadata.uid)));
  }

  /** The job's TPU pods that have not ended, or those of one replica, by name. */
  pods(job, replica) {
    return this.#all('pods')
      .filter(({ metadata }) => `${metadata.name}-`.startsWith(`${job.metadata.name}-`))
      .filter((pod) => chipsOf(pod) > 0 && !hasEnded(pod))
      .filter((pod) => replica === undefined || replicaOf(pod).endsWith(`-${replica}`))
      .sort(byName);
  }

  workloads(job) {
    return this.#all('workloads')
      .filter((workload) => isOf(job, workload))
      .sort(byName);
  }

  /** Every version of the job's Workloads, oldest first. A Retry is too short to poll for. */
  versions(job) {
    return this.#stack.versions.filter((workload) => isOf(job, workload));
  }

  /** Each `{ state, message }` that the job's check has had. */
  verdicts(job) {
    const last = new Map();
    return this.versions(job).flatMap(({ metadata: { uid }, status }) => {
      const { state, message } = status?.admissionChecks?.[0] ?? {};
      if (!state || last.get(uid) === state + message) return [];
      last.set(uid, state + message);
      return [{ state, message }];
    });
  }

  evictions(job) {
    return evictionsIn(this.versions(job));
  }

  /** The Slices held for a job, or all on this site's hardware. */
  slices(job) {
    const owners = job && this.workloads(job).map(({ metadata }) => metadata.name);
    return this.#stack.caches.slices
      .list()
      .filter(({ spec }) => spec.partitionIds[0].startsWith(`${this.name}-`))
      .filter((slice) => !job || owners.includes(ownerOf(slice)))
      .sort(byName);
  }

  sliceUnder({ spec }) {
    return this.slices().find((slice) =>
      nodesOfSlice(slice, this.#nodes()).includes(spec.nodeName),
    );
  }

  /** The first partition of a Slice, as `{ id, nodes }`. */
  partitionOf({ spec }) {
    return this.cubes
      .flatMap(({ partitions }) => Object.values(partitions).flat())
      .find(({ id }) => id === spec.partitionIds[0]);
  }

  /** What the judge holds against the job now. `replicas` is what its manifest says, by default. */
  faults(job, { replicas = replicasOf(job), sliceStatus, despite = [] } = {}) {
    const pods = this.pods(job).filter(({ metadata }) => !uidsOf(despite).includes(metadata.uid));
    const workloads = this.workloads(job);
    const objects = { pods, workloads, slices: this.slices(), nodes: this.#nodes() };
    return faultsOfJob(objects, { replicas, sliceStatus });
  }

  /**
   * Waits until the judge finds no fault, and resolves to the pods. `evictions` lists the reason for
   * each eviction that the job must have had by then. Where that is a race, `atMost` gives their
   * number instead. No pod from `replacing` may be left. Those in `despite` are overlooked.
   */
  async runs(job, { evictions = [], atMost, replacing = [], ...wanted } = {}) {
    const old = uidsOf(replacing);
    const limit = atMost ?? evictions.length;
    const faults = () => [
      ...this.faults(job, wanted),
      ...(this.evictions(job).length < evictions.length ? ['an eviction is still due'] : []),
      ...(uidsOf(this.pods(job)).some((uid) => old.includes(uid)) ? ['an old pod is left'] : []),
    ];
    const isOver = () => this.evictions(job).length > limit || faults().length === 0;
    await this.until(`${job.metadata.name} runs`, isOver, faults);
    const had = this.evictions(job);
    if (had.length > limit)
      throw new Error([`A needless eviction, among ${had}`, ...this.#describe()].join('\n'));
    if (atMost === undefined) expect(had).toEqual(evictions);
    return this.pods(job);
  }

  /** Fails if the job is evicted, or loses a pod or a Slice, within `ms`. */
  async keepsRunning(job, { ms = 3000, ...wanted } = {}) {
    const state = () => ({ pods: uidsOf(this.pods(job)), evictions: this.evictions(job) });
    const before = state();
    await sleep(ms);
    expect({ ...state(), faults: this.faults(job, wanted) }).toEqual({ ...before, faults: [] });
  }

  /** Fails if `read()` gives something else after `ms`. */
  async stays(what, read, { ms }) {
    const before = read();
    await sleep(ms);
    expect({ [what]: read() }).toEqual({ [what]: before });
  }

  /** Waits until the job's check has been in `state`, and resolves to its first message there. */
  async gets(job, state) {
    const first = () => this.verdicts(job).find((verdict) => verdict.state === state);
    return (await this.until(`${job.metadata.name} gets ${state}`, first)).message;
  }

  /** A wait that shows the site when it fails. It fails at once for a fault of a pod. */
  async until(what, probe, show = () => []) {
    const describe = () => [...show(), ...this.#describe()].join('\n');
    const options = { timeoutMs: this.#stack.patienceMs, show: describe };
    const found = await until(what, () => this.#podFaults.length > 0 || probe(), options);
    if (this.#podFaults.length > 0) throw new Error([...this.#podFaults, describe()].join('\n'));
    return found;
  }

  /** Waits until nothing is left of any job. */
  async isClean() {
    const left = () =>
      leftovers({
        pods: this.#all('pods'),
        workloads: this.#all('workloads'),
        slices: this.slices(),
      });
    await this.until('nothing is left behind', () => left().length === 0, left);
  }

  /** Ends the faults and deletes the jobs. */
  async vacate() {
    for (const undo of this.#undos.splice(0)) await undo();
    const { api } = this.#stack.cluster;
    await Promise.all(this.#jobs.map((job) => api.remove(resourceOf(job), job.metadata)));
    await this.outages.endAll();
  }

  /** Takes the hardware away, so that later cases do not pay for it. */
  async dismantle() {
    const { api } = this.#stack.cluster;
    await Promise.all(this.slices().map(({ metadata }) => api.remove(CUSTOM.Slice, metadata)));
    await this.#stack.nodes.remove(this.#nodes().map(({ metadata }) => metadata.name));
  }

  #all(kind) {
    return this.#stack.caches[kind].list().filter((it) => it.metadata.namespace === this.name);
  }

  #nodes() {
    const isOurs = ({ metadata }) => metadata.labels[FLEET_LABEL] === this.name;
    return this.#stack.caches.nodes.list().filter(isOurs);
  }

  #describe() {
    const line = ({ metadata }, ...facts) =>
      [
        metadata.name,
        metadata.deletionTimestamp && `deleted [${metadata.finalizers ?? ''}]`,
        ...facts,
      ]
        .filter(Boolean)
        .join(' | ');
    const conditions = ({ status }) =>
      (status?.conditions ?? []).map(
        (it) => `\n  ${it.type}=${it.status} ${it.reason}: ${it.message}`,
      );
    return [
      ...this.#jobs.flatMap((job) => this.verdicts(job).map((it) => `${it.state}: ${it.message}`)),
      ...this.#all('workloads').map((workload) => line(workload, ...conditions(workload))),
      ...this.slices().map((slice) =>
        line(slice, slice.spec.partitionIds, conditionOf(slice, 'Ready')?.reason, ownerOf(slice)),
      ),
      ...this.#all('pods').map((pod) =>
        line(pod, pod.status.phase, pod.spec.nodeName ?? conditionOf(pod, 'PodScheduled')?.message),
      ),
    ];
  }
}

export const uidsOf = (objects) => objects.map(({ metadata }) => metadata.uid);

/** Kueue names a Workload `kind-job-hash`, and that of a pod group as the group. */
function isOf({ metadata: { namespace, name } }, { metadata }) {
  return (
    metadata.namespace === namespace && new RegExp(`^([a-z]+-)?${name}(-|$)`).test(metadata.name)
  );
}
