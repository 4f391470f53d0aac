import { isDeepStrictEqual } from 'node:util';
import { OUR_CHECK, OUR_FINALIZER, OUR_TAINT } from '../models/objects.js';

const isOurKey = (key) =>
  key.startsWith('slicegate.dev/') ||
  key.startsWith('accelerator.gke.io/owner-') ||
  key.startsWith('kueue.gke.io/tpu-slice-used-by-');

const isOurCondition = {
  workloads: (type) => type.startsWith('TPUSlice'),
  slices: (type) => type === 'KueueAcInUse',
  admissionchecks: () => true,
};

const othersKeys = (map = {}) => Object.entries(map).filter(([key]) => !isOurKey(key));

/** All of an object that is not the controller's to write. */
function othersPart(kind, { metadata, spec, status = {} }) {
  return {
    ...metadata,
    resourceVersion: undefined,
    labels: othersKeys(metadata.labels),
    annotations: othersKeys(metadata.annotations),
    finalizers: metadata.finalizers?.filter((name) => name !== OUR_FINALIZER) ?? [],
    // The invariants of repair judge the priority and the hosts.
    spec: { ...spec, taints: spec.taints?.filter(({ key }) => key !== OUR_TAINT), priority: 0 },
    admission: status.admission?.podSetAssignments.map(({ name, count }) => [name, count]),
    conditions: status.conditions?.filter(({ type }) => !isOurCondition[kind]?.(type)) ?? [],
    checks: status.admissionChecks?.map((entry) => (entry.name === OUR_CHECK ? OUR_CHECK : entry)),
  };
}

export function changesOthersFields(kind, before, after) {
  return !isDeepStrictEqual(othersPart(kind, before), othersPart(kind, after));
}

export function differsBeyondTimestamps(a, b) {
  if (a === b) return false;
  if (typeof a !== 'object' || typeof b !== 'object') return true;
  return Object.keys({ ...a, ...b }).some(
    (key) =>
      key !== 'lastTransitionTime' &&
      key !== 'resourceVersion' &&
      differsBeyondTimestamps(a[key], b[key]),
  );
}
