import { isForcing } from '../checker/dead-hosts.js';
import { moveIn } from '../checker/safety.js';
import {
  conditionOf,
  hasOurFinalizer,
  healthOf,
  hostsOf,
  idleSinceOf,
  isPlaced,
  isProbe,
  isRunning,
  isSuspect,
  isTainted,
  notReadySince,
  openRepairsOf,
  ownerNameOf,
  ownerUidOf,
  stateOf,
  storedFailures,
} from '../models/objects.js';

/** The name under which a write of the controller's counts as exercised. */
export function outcomeOf(change, world) {
  const { kind, before, after, write } = change;
  if (kind === 'configmaps') return 'write: store the history';
  if (kind === 'slices' && !before && isProbe(after)) return 'write: create a probe';
  if (kind === 'nodes' && isSuspect(after)) return 'write: hold a suspect';
  if (kind === 'nodes' && isSuspect(before))
    return `write: ${isTainted(after) ? 'quarantine' : 'free'} a suspect`;
  if (kind === 'nodes') return `write: ${isTainted(after) ? 'taint' : 'untaint'} a Node`;
  if (isForcing(change, world)) return 'write: force a pod out';
  if (kind === 'pods') return `write: ${write} a pod`;
  if (kind === 'workloads' && after) {
    if (hostsOf(before).join() !== hostsOf(after).join()) return 'write: move a replica';
    if (after.spec.priority > before.spec.priority) return 'write: raise a priority';
    if (
      isRunning(after) &&
      isPlaced(after) &&
      openRepairsOf(after).length < openRepairsOf(before).length
    )
      return 'write: end a repair';
  }
  if (kind === 'slices') {
    if (write !== 'patch') return `write: ${write} a Slice`;
    if (ownerUidOf(before) === ownerUidOf(after)) return undefined;
    return `write: ${ownerUidOf(after) ? 'claim' : 'idle'} a Slice`;
  }
  const to = moveIn(change)?.to;
  if (to !== 'Retry' && to !== 'Rejected') return to && `verdict: ${to}`;
  const reason = conditionOf(after, 'TPUSliceFailure')?.reason;
  return `verdict: ${to} of a ${isRunning(before) ? 'running' : 'waiting'} job, ${reason}`;
}

const SUMMARIES = {
  workloads: (workload) => [
    `check ${stateOf(workload) ?? 'none'}`,
    ...(workload.status.conditions ?? []).flatMap(({ type, status }) =>
      status === 'True' ? type : [],
    ),
    hostsOf(workload).join(),
    hasOurFinalizer(workload) && 'finalizer',
    !workload.spec.active && 'inactive',
    ...openRepairsOf(workload).map(({ step }) => `repair: ${step}`),
  ],
  slices: (slice, fleet) => [
    fleet.hostsUnder(slice).join(),
    healthOf(slice),
    isProbe(slice) && 'probe',
    idleSinceOf(slice) && 'idle',
    ownerNameOf(slice) && `of ${ownerNameOf(slice)} ${ownerUidOf(slice)}`,
    slice.metadata.annotations?.['slicegate.dev/draining-since'] && 'draining',
  ],
  nodes: (node, fleet) => [
    fleet.healthOf(node),
    isTainted(node) && (isSuspect(node) ? 'suspect' : 'quarantined'),
    node.spec.unschedulable && 'cordoned',
    notReadySince(node) && 'NotReady',
  ],
  pods: (pod) => [pod.status.phase, pod.spec.nodeSelector?.['kubernetes.io/hostname'] ?? 'gated'],
  configmaps: (configMap) => [`${storedFailures(configMap).length} failures`],
  admissionchecks: (check) => [`Active ${conditionOf(check, 'Active')?.status}`],
};

export function describeChange({ kind, name, after, write }, fleet) {
  const facts = after
    ? [...SUMMARIES[kind](after, fleet), after.metadata.deletionTimestamp && 'terminating']
    : ['gone'];
  return `${write ? `OUR ${write} of ` : ''}${kind}/${name}: ${facts.filter(Boolean).join(', ')}`;
}
