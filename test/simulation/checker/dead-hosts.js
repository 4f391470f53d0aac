import { healthOf, notReadySince, stateOf } from '../models/objects.js';
import { SLACK_MS } from './liveness.js';

/** Invariants 23 and 30, which are asked like those of safety.js and liveness.js. */
export const DEAD_HOST_SAFETY = [[23, onlyDeadPodsAreForced]];
export const DEAD_HOST_LIVENESS = [[30, deadPodsAreRemoved]];

/** A removal that was refused is tried again after this long. */
export const REFUSAL_PAUSE_MS = 60_000;

export const SHELTERED = 'off a Slice that works';

/** Why a bound pod may not be forced out at `now`, if it may not. */
export function objectionTo({ name, host, sliceUid }, now, { server, ledger, policy }) {
  const { deletionTimestamp } = server.get('pods', name).metadata;
  const node = server.get('nodes', host);
  const silentSince = node && notReadySince(node);
  const slice = ledger.slicesOn([host]).find(({ metadata }) => metadata.uid === sliceUid);
  if (!policy.deadHostGraceMs) return 'with --dead-host-grace off';
  if (!silentSince) return node ? 'off a Ready Node' : 'off a Node that is gone';
  if (!(now >= Date.parse(deletionTimestamp))) return 'before its own grace was over';
  if (now < silentSince + policy.deadHostGraceMs) return 'before its Node was silent for long';
  if (!['failed', 'down', 'deleted'].includes(healthOf(slice))) return SHELTERED;
  return undefined;
}

/** A delete without grace, or a last phase, for a pod that its kubelet has not reported as ended. */
export function isForcing({ kind, name, before, after }, { pods }) {
  if (kind !== 'pods' || !pods.live.some((pod) => pod.name === name)) return false;
  return (
    !after ||
    after.metadata.deletionGracePeriodSeconds === 0 ||
    after.status.phase !== before.status.phase
  );
}

function onlyDeadPodsAreForced(change, world) {
  if (!isForcing(change, world)) return undefined;
  const { objection, lastForcibleAt } = world.pods.named(change.name);
  return (
    !world.network.mayBeInFlight(lastForcibleAt) && `was forced out ${objection ?? 'while it ran'}`
  );
}

function deadPodsAreRemoved(world, now) {
  const { pods, hosts, ledger, server, network } = world;
  if (now <= network.refusesRepairsUntil + REFUSAL_PAUSE_MS + SLACK_MS) return undefined;
  const left = pods.live.find(
    (pod) =>
      pod.isStopping &&
      hosts.isDead(pod.host) &&
      !ledger.isLost(pod.host) &&
      !objectionTo(pod, now - SLACK_MS, world) &&
      ledger
        .slicesOn([pod.host])
        .every((slice) => ['failed', 'deleted'].includes(healthOf(slice))) &&
      stateOf(server.get('workloads', pod.job.name)) !== undefined,
  );
  return left && `pod ${left.name} is left on ${left.host}, which is dead`;
}
