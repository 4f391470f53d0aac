import { OUR_CHECK, OUR_FINALIZER, OUR_TAINT, TRACKING_FINALIZER } from '../models/objects.js';

const isOurKey = (key) =>
  key.startsWith('slicegate.dev/') ||
  key.startsWith('accelerator.gke.io/owner-') ||
  key.startsWith('kueue.gke.io/tpu-slice-used-by-');

const isOurCondition = {
  workloads: (type) => type.startsWith('TPUSlice'),
  slices: (type) => type === 'KueueAcInUse',
  admissionchecks: () => true,
  pods: (type) => type === 'DisruptionTarget',
};

const othersKeys = (map = {}) => Object.entries(map).filter(([key]) => !isOurKey(key));

/** All of an object that is not the controller's to write. */
function othersPart(kind, { metadata, spec, status = {} }) {
  return {
    ...metadata,
    resourceVersion: undefined,
    labels: othersKeys(metadata.labels),
    annotations: othersKeys(metadata.annotations),
    finalizers:
      metadata.finalizers?.filter(
        (name) => name !== OUR_FINALIZER && name !== TRACKING_FINALIZER,
      ) ?? [],
    // The invariants of repair judge the priority and the hosts.
    spec: { ...spec, taints: spec.taints?.filter(({ key }) => key !== OUR_TAINT), priority: 0 },
    admission: status.admission?.podSetAssignments.map(({ name, count }) => [name, count]),
    conditions: status.conditions?.filter(({ type }) => !isOurCondition[kind]?.(type)) ?? [],
    checks: status.admissionChecks?.map((entry) => (entry.name === OUR_CHECK ? OUR_CHECK : entry)),
  };
}

export function changesOthersFields(kind, before, after) {
  return !isSame(othersPart(kind, before), othersPart(kind, after));
}

/** For JSON, and quick where a patch has left the two sharing a part. */
function isSame(a, b, ignored = []) {
  if (a === b) return true;
  if (typeof a !== 'object' || typeof b !== 'object' || !a || !b) return false;
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, at) => isSame(item, b[at], ignored));
  for (const key in a) if (!isSame(a[key], b[key], ignored) && !ignored.includes(key)) return false;
  for (const key in b)
    if (!(key in a) && b[key] !== undefined && !ignored.includes(key)) return false;
  return true;
}

export function differsBeyondTimestamps(a, b) {
  return !isSame(a, b, ['lastTransitionTime', 'resourceVersion']);
}
