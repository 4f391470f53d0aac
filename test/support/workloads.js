// Hand-made Workloads, with the test playing Kueue's part one write at a time.
import { listAll } from '../../src/kube/api.js';
import { isConflict } from '../../src/kube/errors.js';
import { EVENTS } from '../../src/kube/resources.js';
import { CUSTOM, PODS } from '../../src/sandbox/kinds.js';
import { until } from './until.js';

export const CONTROLLER = 'accelerator.gke.io/slice';
export const CHECK = 'slices';
export const SHAPE = 'cloud.google.com/gke-tpu-slice-topology';

export const stamp = (ms = Date.now()) => new Date(ms).toISOString().replace(/\.\d+Z/, 'Z');

export function createCheck(api, name = CHECK, controllerName = CONTROLLER) {
  return api.create(CUSTOM.AdmissionCheck, { metadata: { name }, spec: { controllerName } });
}

/** A pod set. With no `shape` it names none, and with `tpus: 0` it uses no TPUs. */
export function podSet({
  name = 'main',
  shape,
  count = 1,
  tpus = 4,
  nodeSelector,
  affinity,
  tolerations,
  recovery,
  ...topologyRequest
}) {
  const resources = { limits: tpus ? { 'google.com/tpu': String(tpus) } : { cpu: '1' } };
  return {
    name,
    count,
    topologyRequest,
    template: {
      metadata: {
        annotations: {
          ...(shape !== undefined && { [SHAPE]: shape }),
          ...(recovery && { 'slicegate.dev/recovery': recovery }),
        },
      },
      spec: {
        containers: [{ name: 'main', image: 'trainer', resources }],
        nodeSelector,
        affinity,
        ...(tolerations && { tolerations }),
        restartPolicy: 'Never',
      },
    },
  };
}

/** A host that is listed several times in a row gets as many pods. */
export function assignment(name, hosts) {
  const domains = [];
  for (const host of hosts) {
    if (domains.at(-1)?.host === host) domains.at(-1).pods++;
    else domains.push({ host, pods: 1 });
  }
  const chunk = {
    domainCount: domains.length,
    valuesPerLevel: [{ individual: { roots: domains.map(({ host }) => host) } }],
    podCounts: { individual: domains.map(({ pods }) => pods) },
  };
  return {
    name,
    count: hosts.length,
    topologyAssignment: { levels: ['kubernetes.io/hostname'], slices: [chunk] },
  };
}

export function setCondition(workload, type, status, reason = type, at = Date.now()) {
  const others = (workload.status.conditions ?? []).filter((condition) => condition.type !== type);
  workload.status.conditions = [
    ...others,
    { type, status, reason, message: reason, lastTransitionTime: stamp(at) },
  ];
}

export const pendingEntry = (name) => ({
  name,
  state: 'Pending',
  message: '',
  lastTransitionTime: stamp(),
});

/** Creates a Workload that a Job of the same name owns, with Pending entries for `checks`. */
export async function submit(
  api,
  { name, namespace = 'default', podSets, checks = [CHECK], metadata },
) {
  const owner = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    name: name.slice(0, 52),
    uid: crypto.randomUUID(),
    controller: true,
  };
  const stored = await api.create(CUSTOM.Workload, {
    metadata: { name, namespace, ownerReferences: [owner], ...metadata },
    spec: { queueName: 'queue', podSets },
  });
  const workload = new TestWorkload(api, stored);
  await workload.editStatus(({ status }) => (status.admissionChecks = checks.map(pendingEntry)));
  return workload;
}

export class TestWorkload {
  constructor(api, { metadata, spec }) {
    Object.assign(this, {
      api,
      name: metadata.name,
      namespace: metadata.namespace,
      uid: metadata.uid,
    });
    this.key = `${this.namespace}/${this.name}`;
    this.podSets = spec.podSets;
    this.job = metadata.ownerReferences?.[0];
    this.pods = [];
  }

  get() {
    return this.api.get(CUSTOM.Workload, this);
  }

  async check(name = CHECK) {
    return (await this.get()).status.admissionChecks.find((entry) => entry.name === name);
  }

  async condition(type = 'TPUSliceFailure') {
    return (await this.get()).status.conditions?.find((condition) => condition.type === type);
  }

  async annotations() {
    return (await this.get()).metadata.annotations ?? {};
  }

  async hasFinalizer() {
    return (await this.get())?.metadata.finalizers?.includes(CONTROLLER) ?? false;
  }

  /** The Slices that name it as their owner, terminating ones included. */
  async slices() {
    return (await listAll(this.api, CUSTOM.Slice)).filter(
      ({ metadata: { annotations = {} } }) =>
        annotations['accelerator.gke.io/owner-workload-name'] === this.name &&
        annotations['accelerator.gke.io/owner-workload-namespace'] === this.namespace,
    );
  }

  /** Events on it and on its Job. */
  async events() {
    const events = await listAll(this.api, EVENTS, { namespace: this.namespace });
    return events.filter(({ regarding }) => [this.uid, this.job?.uid].includes(regarding.uid));
  }

  /** Waits for the check to be in `state`, with a message that matches, and resolves to the entry. */
  until(state, message = /./) {
    const matches = (entry) => entry.state === state && message.test(entry.message) && entry;
    return until(`${this.name} is ${state} ${message}`, async () => matches(await this.check()), {
      show: () => this.check(),
    });
  }

  /** Waits until it owns `count` Slices, and resolves to them. */
  untilSlices(count) {
    return until(`${this.name} has ${count} Slices`, async () => {
      const slices = await this.slices();
      return slices.length === count && slices;
    });
  }

  /** Waits until it has no Slice and not our finalizer. */
  async untilReleased() {
    await this.untilSlices(0);
    await until(`${this.name} has no finalizer`, async () => !(await this.hasFinalizer()));
  }

  edit(change) {
    return this.#write(change, 'spec', 'metadata');
  }

  editStatus(change) {
    return this.#write(change, 'status');
  }

  /** `hosts` is the first pod set's, in rank order, or a map from pod set to hosts or to an assignment. */
  reserve(hosts, { at } = {}) {
    const placed = Array.isArray(hosts) ? { [this.podSets[0].name]: hosts } : hosts;
    return this.editStatus((workload) => {
      const podSetAssignments = this.podSets.map(({ name, count }) =>
        Array.isArray(placed[name])
          ? assignment(name, placed[name])
          : { name, count, ...placed[name] },
      );
      workload.status.admission = { clusterQueue: 'queue', podSetAssignments };
      setCondition(workload, 'QuotaReserved', 'True', 'QuotaReserved', at);
      // Kueue resets this condition, and never adds it.
      if (workload.status.conditions.some(({ type }) => type === 'Evicted'))
        setCondition(workload, 'Evicted', 'False', 'QuotaReserved');
    });
  }

  admit() {
    return this.editStatus((workload) => setCondition(workload, 'Admitted', 'True'));
  }

  /** Reserves, waits for Ready, and admits. */
  async run(hosts) {
    await this.reserve(hosts);
    await this.until('Ready');
    await this.admit();
    return this;
  }

  /** Kueue's eviction: checks are reset, and the admission stays until `unreserve`. */
  evict(reason = 'AdmissionCheck') {
    return this.editStatus((workload) => {
      setCondition(workload, 'Evicted', 'True', reason);
      for (const entry of workload.status.admissionChecks.filter(
        ({ state }) => state !== 'Pending',
      )) {
        entry.retryCount = entry.state === 'Retry' ? (entry.retryCount ?? 0) + 1 : undefined;
        Object.assign(entry, pendingEntry(entry.name), {
          message: 'Reset to Pending after eviction',
        });
      }
    });
  }

  /** Takes the quota away, and resets no check. */
  unreserve() {
    return this.editStatus((workload) => {
      delete workload.status.admission;
      setCondition(workload, 'QuotaReserved', 'False', 'Pending');
      setCondition(workload, 'Admitted', 'False', 'NoReservation');
    });
  }

  /** Evicts it and takes its quota, so that it can be reserved again. */
  async requeue(reason) {
    await this.evict(reason);
    await this.unreserve();
  }

  finish() {
    return this.editStatus((workload) => setCondition(workload, 'Finished', 'True', 'Succeeded'));
  }

  remove() {
    return this.api.remove(CUSTOM.Workload, this);
  }

  /** Binds one of its pods to a node or, with `isBound: false`, has the pod select it and wait. */
  async startPod(nodeName, { tpus = 4, labels, replica, isBound = true, metadata } = {}) {
    const place = isBound ? { nodeName } : { nodeSelector: { 'kubernetes.io/hostname': nodeName } };
    const pod = await this.api.create(PODS, {
      metadata: {
        generateName: 'pod-',
        namespace: this.namespace,
        labels: labels ?? {
          'kueue.x-k8s.io/podset': this.podSets[0].name,
          'batch.kubernetes.io/job-name': this.job.name,
          'jobset.sigs.k8s.io/job-index': replica?.toString(),
        },
        annotations: { 'kueue.x-k8s.io/workload': this.name },
        ...metadata,
      },
      spec: { ...podSet({ tpus }).template.spec, ...place },
    });
    this.pods.push(pod);
    return pod;
  }

  async endPods(pods = this.pods.splice(0)) {
    const succeed = [{ op: 'replace', path: '/status/phase', value: 'Succeeded' }];
    for (const pod of pods) await this.api.patch(PODS, pod.metadata, succeed, 'status');
  }

  async #write(change, ...parts) {
    for (;;) {
      const workload = await this.get();
      workload.status ??= {};
      change(workload);
      const { resourceVersion } = workload.metadata;
      const operations = [
        ...parts.map((part) => ({ op: 'add', path: `/${part}`, value: workload[part] })),
        { op: 'replace', path: '/metadata/resourceVersion', value: resourceVersion },
      ];
      try {
        return await this.api.patch(
          CUSTOM.Workload,
          this,
          operations,
          parts[0] === 'status' ? 'status' : undefined,
        );
      } catch (error) {
        if (!isConflict(error)) throw error;
      }
    }
  }
}
