// What a right outcome is, told from the objects alone. It takes no code from the controller.
import { conditionOf, holds } from '../../../src/sandbox/conditions.js';
import { ownerOf } from '../../../src/sandbox/history.js';
import { CUBE, PARTITION_NODES, partitionLabel, TPU } from '../../../src/sandbox/labels.js';

export const SHAPE = 'cloud.google.com/gke-tpu-slice-topology';

export const chipsOf = ({ spec }) =>
  spec.containers.reduce((sum, { resources }) => sum + Number(resources?.limits?.[TPU] ?? 0), 0);

/** A name that the pods which train together share. It ends in their replica's index, if any. */
export function replicaOf({ metadata: { name, labels = {}, ownerReferences = [] } }) {
  const set = labels['leaderworkerset.sigs.k8s.io/name'];
  if (set) return `${set}-${labels['leaderworkerset.sigs.k8s.io/group-index']}`;
  const rayReplica = labels['ray.io/worker-group-replica-index'];
  if (rayReplica) return `${labels['ray.io/group']}-${rayReplica}`;
  const gang = ownerReferences.find(({ kind }) => ['Job', 'StatefulSet'].includes(kind));
  return gang?.name ?? labels['kueue.x-k8s.io/pod-group-name'] ?? name;
}

export function nodesOfSlice({ spec }, nodes) {
  const label = partitionLabel(spec.topology in PARTITION_NODES ? spec.topology : CUBE, 'id');
  return nodes
    .filter(({ metadata }) => spec.partitionIds.includes(metadata.labels[label]))
    .map(({ metadata }) => metadata.name);
}

/**
 * What keeps a job from running as it should: each of its replicas ready on all of one active Slice
 * of its own, and no other Slice held. `pods` are the job's TPU pods that have not ended.
 */
export function faultsOfJob({ pods, workloads, slices, nodes }, wanted) {
  const replicas = new Map();
  for (const pod of pods)
    replicas.set(replicaOf(pod), [...(replicas.get(replicaOf(pod)) ?? []), pod]);
  const faults = [...replicas].flatMap(([name, members]) => {
    const fault = faultOfReplica(members, { workloads, slices, nodes }, wanted);
    return fault ? [`${name}: ${fault}`] : [];
  });
  if (replicas.size !== wanted.replicas)
    faults.push(`${replicas.size} replicas have pods, not ${wanted.replicas}`);
  const held = slices.filter((slice) => workloads.some((workload) => isHeldBy(slice, workload)));
  if (held.length !== wanted.replicas)
    faults.push(`it holds ${held.length} Slices, not ${wanted.replicas}`);
  const hosts = pods.map(({ spec }) => spec.nodeName).filter(Boolean);
  if (held.some((slice) => !nodesOfSlice(slice, nodes).some((node) => hosts.includes(node))))
    faults.push('it holds a Slice on which it has no pod');
  return faults;
}

function faultOfReplica(pods, { workloads, slices, nodes }, { sliceStatus = 'True' }) {
  const unready = pods.filter((pod) => pod.metadata.deletionTimestamp || !holds(pod, 'Ready'));
  if (unready.length > 0) return `${unready.length} of ${pods.length} pods are not ready`;
  const hosts = pods.map(({ spec }) => spec.nodeName);
  const under = slices.filter((slice) => nodesOfSlice(slice, nodes).some((n) => hosts.includes(n)));
  if (under.length !== 1) return `its pods lie on ${under.length} Slices`;

  const [slice] = under;
  const { name, deletionTimestamp } = slice.metadata;
  const { topology } = slice.spec;
  const own = nodesOfSlice(slice, nodes);
  const chips = topology.split('x').reduce((product, side) => product * side, 1);
  const shape = pods.map(({ metadata }) => metadata.annotations?.[SHAPE]).find(Boolean);
  const ready = conditionOf(slice, 'Ready');
  const workload = workloads.find((candidate) => isHeldBy(slice, candidate));
  if (!hosts.every((host) => own.includes(host))) return `some of its pods lie outside ${name}`;
  if (pods.reduce((sum, pod) => sum + chipsOf(pod), 0) !== chips) return `it does not fill ${name}`;
  if (shape && shape !== topology) return `${name} is ${topology}, not ${shape}`;
  if (deletionTimestamp) return `${name} is being deleted`;
  if (ready?.status !== sliceStatus || !ready.reason.startsWith('ACTIVE'))
    return `${name} is ${ready?.reason}, with Ready=${ready?.status}`;
  if (!workload) return `${name} is not held for this job`;
  if (!holds(workload, 'Admitted') || holds(workload, 'Evicted')) return 'it is not admitted';
  return undefined;
}

function isHeldBy(slice, { metadata: { namespace, name } }) {
  const { annotations } = slice.metadata;
  return (
    ownerOf(slice) === name &&
    annotations['accelerator.gke.io/owner-workload-namespace'] === namespace
  );
}

/**
 * What is wrong with one change of a pod, however soon it is put right. `before` or `after` is
 * undefined for a pod that comes or goes. `around()` gives the pods, Slices and Nodes of its site.
 */
export function faultOfPodChange(before, after, around) {
  if (!after) return runsContainers(before) ? forcedOff(before, around()) : undefined;
  const starts = runsContainers(after) && !(before && runsContainers(before));
  return starts && chipsOf(after) > 0 ? splitStart(after, around()) : undefined;
}

const runsContainers = ({ status }) => status.containerStatuses?.some(({ state }) => state.running);

/** A repair leaves old pods on the failed Slice for a while, so only active Slices count. */
function splitStart(pod, { pods, slices, nodes }) {
  const active = slices.filter(
    (slice) => holds(slice, 'Ready') && !slice.metadata.deletionTimestamp,
  );
  const gangOf = (one) => `${one.metadata.labels?.['ray.io/cluster']}/${replicaOf(one)}`;
  const hosts = pods
    .filter((other) => gangOf(other) === gangOf(pod) && chipsOf(other) > 0)
    .filter((other) => runsContainers(other) && !other.metadata.deletionTimestamp)
    .map(({ spec }) => spec.nodeName);
  const under = active.filter((slice) => nodesOfSlice(slice, nodes).some((n) => hosts.includes(n)));
  if (under.length < 2) return undefined;
  return { kind: 'split', text: `${pod.metadata.name} started split, over ${hosts.sort()}` };
}

function forcedOff({ metadata, spec }, { nodes }) {
  const node = nodes.find((candidate) => candidate.metadata.name === spec.nodeName);
  if (!holds(node, 'Ready') || spec.terminationGracePeriodSeconds === 0) return undefined;
  return {
    kind: 'forced',
    text: `${metadata.name} was forced off the Ready node ${spec.nodeName}`,
  };
}

/** The reason for each eviction in a sequence of Workload versions. */
export function evictionsIn(versions) {
  const evicted = new Set();
  return versions.flatMap((workload) => {
    const { uid } = workload.metadata;
    const wasEvicted = evicted.delete(uid);
    if (!holds(workload, 'Evicted')) return [];
    evicted.add(uid);
    return wasEvicted ? [] : [conditionOf(workload, 'Evicted').reason];
  });
}

/** What remains once every job is gone. An active Slice may, if it is marked as idle. */
export function leftovers({ pods, workloads, slices }) {
  const isIdle = (slice) =>
    !ownerOf(slice) &&
    !slice.metadata.deletionTimestamp &&
    slice.metadata.annotations?.['slicegate.dev/idle-since'] &&
    conditionOf(slice, 'Ready')?.reason.startsWith('ACTIVE');
  return [
    ...pods.map(({ metadata }) => `Pod ${metadata.name}`),
    ...workloads.map(({ metadata }) => `Workload ${metadata.name}`),
    ...slices.filter((slice) => !isIdle(slice)).map(({ metadata }) => `Slice ${metadata.name}`),
  ];
}
