// What each state of the cluster means for the ledger: which failures a job has earned, and which are excused.
import {
  healthOf,
  holds,
  hostsOf,
  isRunning,
  openRepairsOf,
  ownerUidOf,
  recordOf,
  TOPOLOGY_LABEL,
} from '../models/objects.js';
import { objectionTo, SHELTERED } from './dead-hosts.js';
import { enterDeadEnds, runningReplicas } from './evictions.js';

/** A Slice in these states may be running pods. */
const WORKING = ['ready', 'unknown'];

export function countFailure({ failures }, replica) {
  failures.set(replica, (failures.get(replica) ?? 0) + 1);
}

/** The failures that a running job's pods call for. */
function enterPods(ledger, reservation) {
  const { pods, clock, policy, server, fleet } = ledger.world;
  const { job, uid, causes } = reservation;
  if (pods.hasSplit(uid)) {
    causes.add('split');
    if (
      job.placements <= job.splits ||
      reservation.isRanklessByOthers ||
      reservation.replacements.length > 0
    )
      reservation.excusedAt.set('Kueue has split a replica', clock.now());
  }
  // A Workload that is activated again before Kueue evicts it brings its repairs along.
  if (
    reservation.inheritsReady &&
    openRepairsOf(server.get('workloads', reservation.name)).length > 0
  )
    causes.add('lost a Slice');
  for (const pod of pods.live) {
    if (pod.workloadUid !== uid || !pod.isStopping) continue;
    const objection = objectionTo(pod, clock.now() - policy.podStartGraceMs, ledger.world);
    const hasNewSlice = ledger
      .slicesOn([pod.host])
      .some(
        (one) =>
          ownerUidOf(one) === uid &&
          WORKING.includes(healthOf(one)) &&
          clock.now() >= ledger.factsOf(one).formedAt + policy.podStartGraceMs,
      );
    if (objection !== SHELTERED && (objection || !hasNewSlice)) continue;
    causes.add('stuck pod');
    const wanted = reservation.wanted[pod.replica];
    const slice = wanted && ledger.sliceFor(reservation, wanted);
    if (slice)
      enterUnfit(ledger, reservation, pod.replica, slice, 'a pod of a sound replica cannot start');
  }
  for (const pod of pods.waiting) {
    if (pod.workloadUid !== uid || !pod.host) continue;
    const node = server.get('nodes', pod.host);
    if (fleet.takes(node, job) && node.metadata.labels[TOPOLOGY_LABEL] === job.shape) continue;
    if (clock.now() < pod.createdAt + policy.podStartGraceMs) continue;
    causes.add('stuck pod');
    const wanted = reservation.wanted[pod.replica];
    const slice = wanted && ledger.sliceFor(reservation, wanted);
    if (
      WORKING.includes(healthOf(slice)) &&
      clock.now() >= ledger.factsOf(slice).formedAt + policy.podStartGraceMs
    )
      enterUnfit(ledger, reservation, pod.replica, slice, 'a pod of a sound replica cannot start');
  }
}

/** A Slice that GKE has not failed is of no use. That costs an eviction, or an elastic job a repair. */
function enterUnfit(ledger, { job, excusedAt, damagedAt, failures }, replica, slice, reason) {
  const now = ledger.world.clock.now();
  excusedAt.set(reason, now);
  if (!job.minReplicas || ledger.factsOf(slice).mayBeLeft) return;
  ledger.factsOf(slice).mayBeLeft = true;
  if (!damagedAt.has(replica)) damagedAt.set(replica, ledger.world.changedAt);
  failures.set(replica, (failures.get(replica) ?? 0) + 1);
}

/** Whether each terminating pod may be forced out. */
function enterStoppingPods(ledger, now) {
  for (const pod of ledger.world.pods.live) {
    if (!pod.isStopping) continue;
    pod.objection = objectionTo(pod, now, ledger.world);
    if (!pod.objection) pod.lastForcibleAt = now;
  }
}

/** A replica that restarts shows in the live read before a release only once a pod is bound. */
function enterRestart(ledger, slice, now) {
  const facts = ledger.factsOf(slice);
  if (ledger.world.pods.on(facts.hosts).length > 0) facts.hadFinished = false;
  else facts.lastReleasableAt = now;
}

/** The Slice of a finished replica has gone wrong, and its pods do not show for certain that it is done. */
function mayLookUnfinished(ledger, { job, name, failures, finished, since }, { replica }, slice) {
  const { pods, network, server } = ledger.world;
  if (recordOf(server.get('workloads', name)).finished.length >= finished.size) return false;
  const isHidden = ({ isPruned, succeededAt, host }) =>
    isPruned ||
    network.mayBeUnseen(succeededAt) ||
    network.mayBeInFlight(succeededAt) ||
    succeededAt < since + 1000 ||
    !hostsOf(server.get('workloads', name)).includes(host);
  return (
    (failures.has(replica) || !['ready', 'deleted'].includes(healthOf(slice))) &&
    (pods.finished(job, replica)?.some(isHidden) ?? true)
  );
}

function arePruned({ world }, job, { replica }) {
  return world.pods.finished(job, replica)?.some(({ isPruned }) => isPruned);
}

/** The reasons for which a replica's trouble may end in Retry. */
function enterTrouble(ledger, reservation, wanted, slice) {
  const { server, clock, policy } = ledger.world;
  const workload = server.get('workloads', reservation.name);
  const health = healthOf(slice);
  if (isRunning(workload) && !holds(workload, 'Admitted') && !['ready', 'unknown'].includes(health))
    reservation.setbacks.add('it failed before its admission');
  const facts = slice && ledger.factsOf(slice);
  if (
    ['forming', 'unknown'].includes(health) &&
    isRunning(workload) &&
    !facts.formedAt &&
    !facts.hasTimedOut
  ) {
    facts.hasTimedOut = clock.now() >= facts.createdAt + policy.activationTimeoutMs;
    if (facts.hasTimedOut) countFailure(reservation, wanted.replica);
  }
  if (
    health === 'unknown' &&
    clock.now() >= ledger.factsOf(slice).lastReadyAt + policy.unknownHealthGraceMs
  )
    enterUnfit(ledger, reservation, wanted.replica, slice, "a Slice's health is unknown");
  if (reservation.job.repairs && reservation.damagedAt.has(wanted.replica))
    enterDeadEnds(reservation, wanted, ledger.world);
}

export function enterState(ledger) {
  const { server, clock, policy, fleet } = ledger.world;
  const now = clock.now();
  for (const slice of server.objects.slices.values()) ledger.factsOf(slice).isNeeded = false;
  enterStoppingPods(ledger, now);
  for (const reservation of ledger.reservations.values()) {
    const { causes, seenReady, since, job, excusedAt, damagedAt } = reservation;
    const workload = server.get('workloads', reservation.name);
    const runs = isRunning(workload);
    if (runs) enterPods(ledger, reservation);
    if (job.minReplicas && runningReplicas(reservation, ledger.world).length < job.minReplicas)
      reservation.lastTooFewAt = now;
    if (
      reservation.wanted.every(({ hosts }) =>
        hosts.every((host) => fleet.isFit(server.get('nodes', host))),
      )
    )
      reservation.lastFitAt = now;
    const hasWaitedLong = now >= since + policy.activationTimeoutMs;
    if (hasWaitedLong && reservation.wasRefused) causes.add('FormationTimeout');
    for (const wanted of reservation.wanted) {
      const slice = ledger.sliceFor(reservation, wanted);
      const health = healthOf(slice);
      for (const fault of ledger.nodeFaults(wanted, now)) causes.add(fault);
      if (slice)
        Object.assign(ledger.factsOf(slice), {
          foundDrainingAt: undefined,
          replica: wanted.replica,
        });
      if (ledger.reservations.size > 1 && ledger.rivalsOn(wanted.hosts, reservation).length > 0) {
        causes.add('RuntimeFailure');
        excusedAt.set('another job has its nodes', now);
      }
      if (
        reservation.job.sort === 'borrower' &&
        (hostsOf(workload).every((host) => ledger.isLost(host)) ||
          !ledger.slicesOn(wanted.hosts).some((one) => healthOf(one) === 'ready'))
      )
        reservation.lostBorrowed = true;
      if (runs && ledger.hasFinished(reservation, wanted)) {
        reservation.finished.add(wanted.replica);
        reservation.restarts.add(wanted.replica);
        if (!WORKING.includes(health) && ledger.hasNewPods(reservation, wanted))
          reservation.setbacks.add('a finished replica was restarted');
        reservation.hadSiteAt.set(wanted.replica, now);
        for (const host of wanted.hosts) reservation.freedHosts.add(host);
        if (slice)
          Object.assign(ledger.factsOf(slice), { hadFinished: true, lastReleasableAt: now });
        // The controller may not know yet that it has finished.
        if (slice && health !== 'ready' && health !== 'deleted') causes.add('lost a Slice');
        if (health === 'deleted' && reservation.wasInterrupted && arePruned(ledger, job, wanted))
          causes.add('lost a Slice');
        if (health !== 'ready' && !reservation.damagedAt.has(wanted.replica))
          reservation.damagedAt.set(wanted.replica, ledger.world.changedAt);
        if (mayLookUnfinished(ledger, reservation, wanted, slice))
          enterTrouble(ledger, reservation, wanted, slice);
        continue;
      }
      reservation.finished.delete(wanted.replica);
      if (slice && ledger.factsOf(slice).hadFinished) enterRestart(ledger, slice, now);
      if (runs && health !== 'ready' && health !== 'unknown') {
        if (!damagedAt.has(wanted.replica)) damagedAt.set(wanted.replica, ledger.world.changedAt);
        // A Slice that failed just before Ready is the replica's first failure.
        if (!reservation.failures.has(wanted.replica)) reservation.failures.set(wanted.replica, 1);
        if (reservation.restarts.has(wanted.replica))
          reservation.setbacks.add('a finished replica was restarted');
      }
      enterTrouble(ledger, reservation, wanted, slice);
      const isUnformed =
        health === 'unknown' &&
        reservation.job.repairs &&
        reservation.damagedAt.has(wanted.replica);
      if (
        slice &&
        runs &&
        !reservation.inheritsReady &&
        !isUnformed &&
        !ledger.factsOf(slice).mayBeLeft
      )
        Object.assign(ledger.factsOf(slice), { isNeeded: true, lastNeededAt: now });
      if (
        hasWaitedLong &&
        !ledger.isUsable(slice) &&
        now >= ledger.deadlineOf(reservation, wanted, slice)
      )
        causes.add('FormationTimeout');
      if (health === 'ready') {
        seenReady.add(wanted.key);
        continue;
      }
      if (health === 'failed') causes.add('RuntimeFailure');
      const isInGrace =
        health === 'unknown' &&
        now < ledger.factsOf(slice).lastReadyAt + policy.unknownHealthGraceMs;
      if ((runs || seenReady.has(wanted.key)) && !isInGrace) causes.add('lost a Slice');
    }
  }
}
