import { setTimeout as sleep } from 'node:timers/promises';
import { Cache } from '../src/kube/cache.js';
import { pathOf } from '../src/kube/client.js';
import { isNotFound } from '../src/kube/errors.js';
import { EVENTS } from '../src/kube/resources.js';
import { CUSTOM, JOBS, PODS } from '../src/sandbox/kinds.js';
import { mergePatch } from '../src/sandbox/writes.js';
import { assignment, CHECK, pendingEntry, podSet, stamp } from '../test/support/workloads.js';
import { inParallel, NAMESPACE } from './world.js';

/** Tells the floor which Slices to create, so that it need decide nothing. */
export const FLOOR_HINT = 'bench.slicegate.dev/slices';
const LONGEST_WAIT_MS = 10 * 60_000;
const QUIET_MS = 1200;

const condition = (type, status, reason) => ({
  type,
  status,
  reason,
  message: '',
  lastTransitionTime: stamp(),
});

/** Plays Kueue, GKE and the kubelet with one write for each cause, and sees effects on a watch. */
export class Driver {
  #listeners = new Set();
  #changedAt = 0;
  #count = 0;
  #onNewSlice;

  constructor(api) {
    this.api = api;
    this.workloads = new Cache(api, CUSTOM.Workload, { selection: { namespace: NAMESPACE } });
    this.slices = new Cache(api, CUSTOM.Slice);
    this.events = new Cache(api, EVENTS, {
      selection: { namespace: NAMESPACE, metadataOnly: true },
    });
    this.caches = [this.workloads, this.slices, this.events];
    this.slicesByOwner = this.slices.index(({ metadata }) => [
      metadata.annotations?.['accelerator.gke.io/owner-workload-name'] ?? '',
    ]);
    for (const cache of this.caches) cache.onChange(() => this.#changed());
    this.slices.onChange((before, after) => before ?? this.#onNewSlice?.(after));
  }

  async start() {
    await Promise.all(this.caches.map((cache) => cache.start()));
    return this;
  }

  stop() {
    return Promise.all(this.caches.map((cache) => cache.stop()));
  }

  /** Milliseconds from sending the cause until the watches show the effect. */
  async time(cause, effect) {
    const sentAt = performance.now();
    const [seenAt] = await Promise.all([this.when(effect), cause()]);
    return seenAt - sentAt;
  }

  /** Resolves to the moment at which `holds()` became true. */
  when(holds) {
    return new Promise((resolve, reject) => {
      const deadline = setTimeout(
        () => reject(new Error(`waited in vain for ${holds}`)),
        LONGEST_WAIT_MS,
      ).unref();
      const listener = () => {
        if (!holds()) return;
        clearTimeout(deadline);
        this.#listeners.delete(listener);
        resolve(performance.now());
      };
      this.#listeners.add(listener);
      listener();
    });
  }

  /** Returns a function that ends the subscription. */
  onNewSlice(listener) {
    this.#onNewSlice = listener;
    return () => (this.#onNewSlice = undefined);
  }

  /** Waits until deferred writes are through, so that one measure does not pay for the last. */
  async settle() {
    do await sleep(QUIET_MS / 4);
    while (performance.now() - this.#changedAt < QUIET_MS);
  }

  /** A queued Workload, with its Job, that will get one Slice on each of `partitions`. */
  async submit(shape, partitions, recovery) {
    const name = `job-${this.#count++}`;
    const hosts = partitions.flatMap(({ nodes }) => nodes);
    const pods = podSet({
      shape,
      recovery,
      count: hosts.length,
      subGroupCount: partitions.length,
      nodeSelector: { 'cloud.google.com/gke-tpu-accelerator': 'tpu7x' },
    });
    const job = await this.api.create(JOBS, {
      metadata: { name, namespace: NAMESPACE },
      spec: { suspend: true, template: pods.template },
    });
    await this.api.create(CUSTOM.Workload, {
      metadata: {
        name,
        namespace: NAMESPACE,
        annotations: {
          [FLOOR_HINT]: JSON.stringify({ shape, ids: partitions.map(({ id }) => id), recovery }),
        },
        ownerReferences: [
          { apiVersion: 'batch/v1', kind: 'Job', name, uid: job.metadata.uid, controller: true },
        ],
      },
      spec: { queueName: 'queue', podSets: [pods] },
    });
    return {
      name,
      namespace: NAMESPACE,
      hosts,
      slices: partitions.length,
      template: pods.template,
    };
  }

  reserve(job, checks = [CHECK]) {
    const status = {
      admission: { clusterQueue: 'queue', podSetAssignments: [assignment('main', job.hosts)] },
      admissionChecks: checks.map((name) => pendingEntry(name)),
      conditions: [condition('QuotaReserved', 'True', 'QuotaReserved')],
    };
    return mergePatch(this.api, CUSTOM.Workload, job, { status }, 'status');
  }

  /** Reserves it, and resolves to its Slices once they all exist. */
  async form(job) {
    await this.reserve(job);
    await this.when(() => this.slicesByOwner.count(job.name) === job.slices);
    return this.slicesOf(job);
  }

  /** Takes it all the way to Admitted, and resolves to its Slices. */
  async admit(job) {
    const slices = await this.form(job);
    await inParallel(slices, (slice) => this.setSliceState(slice, 'ACTIVE'));
    await this.when(() => this.checkOf(job)?.state === 'Ready');
    await this.addCondition(job, 'Admitted');
    return slices;
  }

  addCondition(job, type) {
    return this.api.patch(
      CUSTOM.Workload,
      job,
      [{ op: 'add', path: '/status/conditions/-', value: condition(type, 'True', type) }],
      'status',
    );
  }

  setSliceState({ metadata }, reason) {
    const status = {
      conditions: [condition('Ready', reason === 'ACTIVE' ? 'True' : 'False', reason)],
    };
    return mergePatch(this.api, CUSTOM.Slice, metadata, { status }, 'status');
  }

  startPods({ name, hosts, template }) {
    const labels = { 'kueue.x-k8s.io/podset': 'main', 'batch.kubernetes.io/job-name': name };
    return inParallel(hosts, (nodeName, at) =>
      this.api.create(PODS, {
        metadata: {
          name: `${name}-${at}`,
          namespace: NAMESPACE,
          labels,
          annotations: { 'kueue.x-k8s.io/workload': name },
        },
        spec: { ...template.spec, nodeName },
      }),
    );
  }

  endPod({ metadata }) {
    return mergePatch(this.api, PODS, metadata, { status: { phase: 'Succeeded' } }, 'status');
  }

  slicesOf({ name }) {
    return this.slicesByOwner.get(name).filter(({ metadata }) => !metadata.deletionTimestamp);
  }

  checkOf({ name }) {
    return this.workloads.get(`${NAMESPACE}/${name}`)?.status?.admissionChecks?.[0];
  }

  /** Deletes these Workloads, or all, and waits until their Slices are gone too. */
  async remove(jobs = this.workloads.list().map(({ metadata }) => metadata)) {
    await inParallel(jobs, async (job) => {
      await this.api.remove(CUSTOM.Workload, job);
      await mergePatch(this.api, CUSTOM.Workload, job, { metadata: { finalizers: null } }).catch(
        unlessGone,
      );
    });
    await inParallel(
      jobs.flatMap((job) => this.slicesOf(job)),
      ({ metadata }) => this.api.remove(CUSTOM.Slice, metadata),
    );
    await this.when(() => jobs.every((job) => this.slicesOf(job).length === 0));
  }

  /** Leaves the cluster as the round found it. No controller may be running. */
  async clear() {
    await this.remove();
    await inParallel(this.slices.list(), ({ metadata }) => this.api.remove(CUSTOM.Slice, metadata));
    for (const kind of [PODS, JOBS, EVENTS]) {
      await this.api.request({
        method: 'DELETE',
        path: `${pathOf(kind, { namespace: NAMESPACE })}?gracePeriodSeconds=0&propagationPolicy=Background`,
      });
    }
    await this.settle();
  }

  #changed() {
    this.#changedAt = performance.now();
    for (const listener of this.#listeners) listener();
  }
}

function unlessGone(error) {
  if (!isNotFound(error)) throw error;
}
