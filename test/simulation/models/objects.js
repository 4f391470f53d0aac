// How the models and the checker read and edit objects. Names on the wire are spelled out here, and
// nothing comes from src/, so that a mistake there is not repeated.
import { stamp } from '../cluster/clock.js';

export const OUR_CHECK = 'slice-check';
export const OTHER_CHECK = 'other-check';
export const OUR_FINALIZER = 'accelerator.gke.io/slice';
export const OUR_TAINT = 'slicegate.dev/quarantined';
export const TRACKING_FINALIZER = 'batch.kubernetes.io/job-tracking';
export const RECORD = 'slicegate.dev/replicas';
export const TOPOLOGY_LABEL = 'cloud.google.com/gke-tpu-topology';
/** Tells the checker what Google's marks do not. The controller knows nothing of it. */
const TRUE_OWNER = 'example.com/true-owner';

export function conditionOf(object, type) {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

export function holds(object, type) {
  return conditionOf(object, type)?.status === 'True';
}

/** `wanted` maps a type to `[status, reason, message]`. The time moves only when the status does. */
export function withConditions(object, wanted, now) {
  const conditions = [...(object.status?.conditions ?? [])];
  for (const [type, [status, reason, message = '']] of Object.entries(wanted)) {
    const stored = conditionOf(object, type);
    const lastTransitionTime = stored?.status === status ? stored.lastTransitionTime : stamp(now);
    const at = stored ? conditions.indexOf(stored) : conditions.length;
    conditions[at] = { type, status, reason, message, lastTransitionTime };
  }
  return withStatus(object, { conditions });
}

export function withStatus(object, fields) {
  return { ...object, status: { ...object.status, ...fields } };
}

export function entryOf(workload, name = OUR_CHECK) {
  return workload?.status.admissionChecks.find((entry) => entry.name === name);
}

/** Undefined while the queue does not list our check. */
export function stateOf(workload) {
  return entryOf(workload)?.state;
}

export function withEntry(workload, entry) {
  const admissionChecks = workload.status.admissionChecks.map((stored) =>
    stored.name === entry.name ? entry : stored,
  );
  return withStatus(workload, { admissionChecks });
}

export function isOver(workload) {
  return workload.metadata.deletionTimestamp !== undefined || holds(workload, 'Finished');
}

/** It has quota, and nothing has told it to leave its nodes. */
export function isPlaced(workload) {
  return (
    workload?.status.admission !== undefined &&
    workload.spec.active &&
    !isOver(workload) &&
    !holds(workload, 'Evicted')
  );
}

export function isRunning(workload) {
  return holds(workload, 'Admitted') || stateOf(workload) === 'Ready';
}

export function hasOurFinalizer(workload) {
  return workload?.metadata.finalizers?.includes(OUR_FINALIZER) ?? false;
}

/** In rank order. */
export function hostsOf(workload) {
  return (workload.status.admission?.podSetAssignments ?? []).flatMap(({ topologyAssignment }) => {
    const { universal, individual } = topologyAssignment?.slices[0].valuesPerLevel[0] ?? {};
    if (!individual?.prefix) return universal ?? individual?.roots ?? [];
    return individual.roots.map((root) => individual.prefix + root);
  });
}

export function ownerUidOf(slice) {
  const annotations = slice?.metadata.annotations;
  if (!annotations || !ownerNameOf(slice)) return undefined;
  return annotations['slicegate.dev/owner-workload-uid'] ?? annotations[TRUE_OWNER];
}

export function namesOwnerUid(slice) {
  return 'slicegate.dev/owner-workload-uid' in slice.metadata.annotations;
}

/** With no labels, and its owner by name alone. */
export function asGoogleMakesIt(slice) {
  const kept = Object.entries(slice.metadata.annotations).filter(
    ([key]) => !key.startsWith('slicegate.dev/'),
  );
  const annotations = { ...Object.fromEntries(kept), [TRUE_OWNER]: ownerUidOf(slice) };
  return { ...slice, metadata: { ...slice.metadata, labels: undefined, annotations } };
}

export function ownerNameOf(slice) {
  return slice.metadata.annotations?.['accelerator.gke.io/owner-workload-name'];
}

export function idleSinceOf(slice) {
  return slice.metadata.annotations?.['slicegate.dev/idle-since'];
}

export function isForeign(slice) {
  return !ownerUidOf(slice) && !idleSinceOf(slice) && !isProbe(slice);
}

export function isProbe(slice) {
  return slice.metadata.labels?.['slicegate.dev/probe'] !== undefined;
}

export function retriesInGke(slice) {
  return slice.metadata.annotations?.['slice.gke.io/retry-on-failure'] === 'true';
}

const HEALTH = {
  ACTIVE: 'ready',
  ACTIVE_DEGRADED: 'ready',
  UNKNOWN: 'unknown',
  SliceHealthProbeFailed: 'unknown',
  SliceNotCreated: 'forming',
  ACTIVATING: 'forming',
  INCOMPLETE: 'down',
  FAILED: 'failed',
};

export function healthOf(slice) {
  if (!slice || slice.metadata.deletionTimestamp) return 'deleted';
  const reason = conditionOf(slice, 'Ready')?.reason ?? 'SliceNotCreated';
  if (reason === 'SliceCreationFailed') return retriesInGke(slice) ? 'down' : 'failed';
  return HEALTH[reason];
}

export function isSuspect(node) {
  return node?.metadata.labels[OUR_TAINT] === 'suspect' && isTainted(node);
}

export function taintEndOf(node) {
  return Date.parse(node.metadata.annotations?.['slicegate.dev/quarantined-until']);
}

export function storedFailures(configMap) {
  return configMap ? JSON.parse(configMap.data['history.json']).failures : [];
}

export function isTainted(node) {
  return node.spec.taints.some(({ key }) => key === OUR_TAINT);
}

const parsedRecords = new WeakMap();

/** It is empty if a tenant has spoilt it. */
export function recordOf(workload) {
  const annotations = workload?.metadata.annotations;
  if (!annotations?.[RECORD]?.startsWith('{')) return { finished: [], repairs: [] };
  if (!parsedRecords.has(annotations))
    parsedRecords.set(annotations, JSON.parse(annotations[RECORD]));
  return parsedRecords.get(annotations);
}

export function repairsOf(workload) {
  return recordOf(workload).repairs;
}

/** The repairs that the controller has stored as under way. */
export function openRepairsOf(workload) {
  return repairsOf(workload).filter(({ endedAt }) => !endedAt);
}

/** Undefined while the Node is Ready. */
export function notReadySince(node) {
  const ready = conditionOf(node, 'Ready');
  return ready?.status === 'Unknown' ? Date.parse(ready.lastTransitionTime) : undefined;
}
