import { stamp } from '../cluster/clock.js';
import { OTHER_CHECK, OUR_CHECK, TOPOLOGY_LABEL } from './objects.js';

export const NAMESPACE = 'team';
export const KUEUE_FINALIZER = 'kueue.x-k8s.io/resource-in-use';

/**
 * What a `submit` step asks for, with the defaults that a trace may leave out.
 *
 * - `sort`: `tpu`; `cpu`, which needs no Slice; `impossible`, whose shape does not exist;
 *   `straddling`, which Kueue first places across partitions; or `borrower`, which names no shape,
 *   and is placed only on idle Slices.
 * - `repairs`: it opts into repair.
 * - `splits`: in how many placements Kueue gives its pods the hosts in the wrong order.
 * - `layout`: how its pods are split into pod sets, if it has more than one. `set per replica`;
 *   `leader and workers`, a pod-set group; or `with a CPU set`.
 * - `first` and `drift`: the partition at which Kueue starts its search, and how far that moves
 *   with each placement.
 * - `otherCheckMs`: how long another controller's check takes, if the queue has one.
 * - `graceMs`: how long its pods take to end. Past 30 s they outlast their grace period.
 * - `exitsWithZero`: a pod that is told to stop ends as Succeeded.
 * - `replaces`: its controller replaces a pod that is `terminating`, as a Job does; one that has
 *   `ended`, as under `podReplacementPolicy: Failed`; or one that is `gone`, as a StatefulSet does.
 * - `elastic`: it repairs, and runs on with one of its two replicas.
 */
export function jobFrom(step, fleet) {
  const { sort = 'tpu', replicas = 1, first = 0, drift = 0, otherCheckMs, graceMs = 0 } = step;
  const shape = fleet.shapeAt(step.shape ?? 0);
  const name = `job-${step.job ?? 0}`;
  const hostsPerSlice = fleet.shapes[shape];
  const pods = hostsPerSlice * replicas;
  const job = { name, sort, shape, replicas, hostsPerSlice, pods, first, drift };
  job.podSets = podSetsOf(job, step.layout);
  const hasSubGroups = sort === 'tpu' && job.podSets[0].topologyRequest?.subGroupCount > 1;
  const splits = hasSubGroups && hostsPerSlice > 1 ? (step.splits ?? 0) : 0;
  const repairs = step.repairs === true && splits === 0;
  return {
    ...job,
    step,
    /** The order of its pods matters, whether or not their labels show a split. */
    needsRanks: hostsPerSlice > 1 && replicas > 1 && step.layout !== 'set per replica',
    otherCheckMs,
    graceMs,
    graceSeconds: Math.min(Math.max(Math.ceil(graceMs / 1000), 3), 30),
    exitsWithZero: step.exitsWithZero === true,
    replaces: step.replaces ?? 'terminating',
    optsOutOfReuse: step.optsOutOfReuse,
    splits,
    repairs,
    minReplicas: repairs && step.elastic && hasSubGroups ? 1 : undefined,
    placements: 0,
    restarts: 0,
    /** The ranks whose pod the controller has deleted, until the next one has a host. */
    stoppedByUs: new Set(),
  };
}

/** Each has the ranks `from` up to `to`. */
function podSetsOf({ pods, replicas, hostsPerSlice }, layout) {
  if (layout === 'set per replica')
    return Array.from({ length: replicas }, (_, at) => ({
      name: `replica-${at}`,
      from: at * hostsPerSlice,
      to: (at + 1) * hostsPerSlice,
    }));
  if (layout === 'leader and workers' && pods > 1) {
    const topologyRequest = { podSetGroupName: 'group' };
    return [
      { name: 'leader', from: 0, to: 1, topologyRequest },
      { name: 'worker', from: 1, to: pods, topologyRequest },
    ];
  }
  return [{ name: 'main', from: 0, to: pods, topologyRequest: { subGroupCount: replicas } }];
}

export function containersOf(job, fleet) {
  const limits = job.sort === 'cpu' ? { cpu: '1' } : { 'google.com/tpu': String(fleet.chips) };
  return [{ name: 'main', resources: { limits } }];
}

export function workloadFor(job, fleet, now) {
  const shape = job.sort === 'impossible' ? '3x3x3' : job.shape;
  const annotations = job.repairs ? { 'slicegate.dev/recovery': 'repair' } : {};
  if (job.minReplicas) annotations['slicegate.dev/min-replicas'] = String(job.minReplicas);
  const borrows = job.sort === 'borrower';
  const nodeSelector = borrows
    ? { [TOPOLOGY_LABEL]: shape }
    : { [fleet.healthLabelFor(job.shape)]: 'HEALTHY' };
  if (!borrows) annotations['cloud.google.com/gke-tpu-slice-topology'] = shape;
  const template = {
    metadata: { annotations },
    spec: { containers: containersOf(job, fleet), nodeSelector },
  };
  const podSets = job.podSets.map(({ name, from, to, topologyRequest }) => ({
    name,
    count: to - from,
    template,
    topologyRequest,
  }));
  if (job.step.layout === 'with a CPU set')
    podSets.unshift({ name: 'head', count: 1, template: { spec: { containers: [{}] } } });
  const checks = job.otherCheckMs === undefined ? [OUR_CHECK] : [OTHER_CHECK, OUR_CHECK];
  const owner = { apiVersion: 'jobset.x-k8s.io/v1alpha2', kind: 'JobSet', controller: true };
  return {
    metadata: {
      name: job.name,
      namespace: NAMESPACE,
      finalizers: [KUEUE_FINALIZER],
      labels: job.optsOutOfReuse && { 'kueue.gke.io/tpu-enforce-slice-deletion': 'true' },
      annotations: job.replicas > 1 ? { 'example.com/note': 'not ours' } : undefined,
      ownerReferences: [{ ...owner, name: job.name, uid: job.name }],
    },
    spec: {
      active: true,
      priority: 0,
      podSets,
    },
    status: {
      admissionChecks: checks.map((name) => pendingEntry(name, now)),
    },
  };
}

export function pendingEntry(name, now) {
  return { name, state: 'Pending', message: '', lastTransitionTime: stamp(now) };
}

export function admissionOn(hosts, job) {
  const podSetAssignments = job.podSets.map(({ name, from, to }) => {
    const chunk = {
      domainCount: to - from,
      valuesPerLevel: [{ individual: { roots: hosts.slice(from, to) } }],
      podCounts: { universal: 1 },
    };
    const topologyAssignment =
      hosts.length > 0 ? { levels: ['kubernetes.io/hostname'], slices: [chunk] } : undefined;
    return { name, count: to - from, topologyAssignment };
  });
  return { clusterQueue: 'queue', podSetAssignments };
}
