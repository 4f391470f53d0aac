import {
  conditionOf,
  entryOf,
  healthOf,
  holds,
  hostsOf,
  isForeign,
  isPlaced,
  isRunning,
  namesOwnerUid,
  notReadySince,
  openRepairsOf,
  ownerNameOf,
  ownerUidOf,
  recordOf,
  repairsOf,
  stateOf,
  TOPOLOGY_LABEL,
} from '../models/objects.js';
import { objectionTo, SHELTERED } from './dead-hosts.js';
import { enterDeadEnds, runningReplicas } from './evictions.js';

const NOT_READY_GRACE_MS = 30_000;
/** A Slice in these states may be running pods. */
const WORKING = ['ready', 'unknown'];

function countFailure({ failures }, replica) {
  failures.set(replica, (failures.get(replica) ?? 0) + 1);
}

/**
 * What was true, and when. The invariants that speak of the past read it here.
 *
 * A reservation has `wanted`, the hosts of each Slice that it needs; `seenReady`, those of them that
 * were ready for this owner; and `causes`, the failures that it has earned. It `inheritsReady` when
 * Kueue, and not the controller, put a Ready on it, so that pods may start on any Slice at any time.
 * `damagedAt` tells since when each replica has lacked its Slice, and `restarts` which ones have finished at some time.
 * What a repair need not survive is in `excusedAt`, with when each state last held, and in
 * `setbacks`, which are events, and count until the job is whole again.
 */
export class Ledger {
  /** By Workload UID, while the Workload is placed. */
  reservations = new Map();
  /** The same for one that is inactive, until Kueue evicts it. */
  interrupted = new Map();
  /** By Slice UID: `{ hosts, createdAt, lastReadyAt, isNeeded, lastNeededAt, pods }`. */
  slices = new Map();

  constructor(world) {
    this.world = world;
    // A state is entered as it ends, when it is known how long it lasted.
    world.server.beforeChange = () => this.enterState();
  }

  /** Call for each change, after it was judged. */
  record({ kind, before, after, write }) {
    const now = this.world.clock.now();
    if (kind === 'slices' && after) {
      if (!before) {
        const hosts = this.world.fleet.hostsUnder(after);
        this.slices.set(after.metadata.uid, { hosts, createdAt: now, lastNeededAt: now, pods: [] });
      }
      if (ownerUidOf(before) !== ownerUidOf(after))
        Object.assign(this.factsOf(after), {
          foundDrainingAt: undefined,
          hadFinished: false,
          lastReleasableAt: undefined,
        });
      if (healthOf(after) === 'ready') this.factsOf(after).formedAt ??= now;
      if (healthOf(before) === 'ready' || !before) this.factsOf(after).lastReadyAt = now;
    }
    if (kind === 'slices' && before && !write) this.noteMishap(before, after);
    if (kind !== 'workloads') return;
    const { uid, name } = (after ?? before).metadata;
    if (!isPlaced(after)) {
      // A Workload that is activated again before Kueue evicts it brings its repairs along.
      if (!after || !holds(after, 'Admitted') || holds(after, 'Evicted'))
        this.interrupted.delete(uid);
      else if (isPlaced(before)) this.interrupted.set(uid, this.reservations.get(uid));
      return void this.reservations.delete(uid);
    }
    if (!isPlaced(before)) {
      const job = this.world.kueue.jobOf(after);
      const reservation = { uid, name, job, since: job.reservedAt, seenReady: new Set() };
      this.reservations.set(uid, {
        ...reservation,
        causes: new Set(),
        firstHosts: hostsOf(after),
        damagedAt: new Map(this.interrupted.get(uid)?.damagedAt),
        finished: new Set(),
        restarts: new Set(),
        freedHosts: new Set(),
        failures: new Map(),
        hadSiteAt: new Map(),
        excusedAt: new Map(),
        setbacks: new Set(),
        lastFitAt: now,
      });
    }
    const reservation = this.reservations.get(uid);
    if (after.status.admission !== before.status.admission || !reservation.wanted) {
      if (write) {
        reservation.beforeMove = before.status.admission;
        reservation.movedAt = now;
        reservation.firstHosts = hostsOf(after).filter(
          (host) => !reservation.replacements.includes(host),
        );
      } else if (reservation.wanted) {
        reservation.setbacks.add('Kueue changed the assignment');
        reservation.causes.add('lost a Slice');
      }
      reservation.wanted = this.wantedBy(after, reservation.job);
      reservation.replacements = hostsOf(after).filter(
        (host) => !reservation.firstHosts.includes(host),
      );
    }
    const becomesReady = stateOf(after) === 'Ready' && (!isPlaced(before) || !isRunning(before));
    if (becomesReady && !write) reservation.inheritsReady = true;
    // A borrower whose Slice went before it could be claimed is taken for a job on a fixed node pool.
    if (becomesReady && reservation.lostBorrowed && !entryOf(after).podSetUpdates)
      Object.assign(reservation, { wanted: [], inheritsReady: true, isUnserved: true });
  }

  /** Counts what GKE and users do to the Slices of a reservation. */
  noteMishap(before, after) {
    const reservation = this.reservations.get(ownerUidOf(before));
    const [from, to] = [healthOf(before), healthOf(after)];
    const job = this.world.kueue.jobs.get(ownerUidOf(before));
    if (job && after && conditionOf(after, 'Ready')?.message) job.wasBlamed = true;
    if (!reservation || from === to || to === 'ready') return;
    if (!isRunning(this.world.server.get('workloads', reservation.name)) || to === 'unknown')
      return;
    reservation.causes.add('lost a Slice');
    countFailure(reservation, this.factsOf(before).replica);
  }

  noteRefusedRepair(name) {
    for (const reservation of this.reservations.values())
      if (reservation.name === name) reservation.setbacks.add('a write was refused');
  }

  /** The controller has seen all that has happened, so what a whole job went through is over. */
  noteCalm(now) {
    const { server, policy } = this.world;
    for (const reservation of this.reservations.values()) {
      const { name, wanted, damagedAt, hadSiteAt, setbacks, replacements } = reservation;
      const open = openRepairsOf(server.get('workloads', name));
      if (open.length > 0) continue;
      const isSound = (one) => healthOf(this.sliceFor(reservation, one)) === 'ready';
      for (const one of wanted.filter(isSound)) {
        const { replica } = one;
        this.factsOf(this.sliceFor(reservation, one)).mayBeLeft = false;
        if (damagedAt.delete(replica)) reservation.repairedAt = now;
        hadSiteAt.delete(replica);
      }
      if (!wanted.every(isSound) || replacements.length > 0) continue;
      setbacks.clear();
      if (now > reservation.repairedAt + policy.repairTimeoutMs) reservation.failures.clear();
    }
  }

  noteFalseCompletion({ name, isStoppedByUs }) {
    if (isStoppedByUs)
      this.world.fail(26, `pod ${name} exited with 0 when a repair stopped it, and counts as done`);
  }

  /** Kueue has ungated some of these pods with no regard for their ranks. */
  noteLostRanks({ metadata }, pods, { from, to }) {
    const reservation = this.reservations.get(metadata.uid);
    const { job } = reservation;
    const isVacant = (rank) =>
      !pods.some((pod) => pod.rank === rank && pod.host && !pod.isStopping);
    const ranks = Array.from({ length: to - from }, (_, at) => from + at);
    // Kueue takes the host of a pod that has succeeded for vacant, which no repair can prevent.
    if (
      ranks.some((rank) => isVacant(rank) && !job.stoppedByUs.has(rank)) ||
      this.world.pods.succeeded.some((pod) => pod.job === job)
    )
      reservation.isRanklessByOthers = true;
  }

  /** The pods of this wanted Slice have all succeeded, and no restart has made a new one yet. */
  hasFinished(reservation, wanted) {
    return (
      this.world.pods.finished(reservation.job, wanted.replica) !== undefined ||
      (reservation.finished.has(wanted.replica) && !this.hasNewPods(reservation, wanted))
    );
  }

  hasNewPods({ uid }, { replica }) {
    return this.world.pods.of(uid).some((pod) => pod.replica === replica && !pod.isStopping);
  }

  /**
   * Other running Workloads whose assignment has one of these hosts. A finished replica's count only
   * if a repair has taken them, which a tenant can claim of its own.
   */
  rivalsOn(hosts, { uid }) {
    const { server, fleet } = this.world;
    return [...this.reservations.values()].filter((other) => {
      if (other.uid === uid) return false;
      const workload = server.get('workloads', other.name);
      const isTaken = (host) => {
        const shape = fleet.partitionShapeOf(other.job.shape);
        const key = `${shape}/${fleet.idOf(host, shape)}`;
        return (
          other.job.editsRecord || repairsOf(workload).some(({ taken }) => taken.includes(key))
        );
      };
      const holdsOne = (wanted) =>
        wanted.hosts.some(
          (host) => hosts.includes(host) && (!this.hasFinished(other, wanted) || isTaken(host)),
        );
      return isRunning(workload) && other.wanted.some(holdsOne);
    });
  }

  noteRefusal(manifest) {
    const reservation = this.reservations.get(ownerUidOf(manifest));
    if (reservation) reservation.wasRefused = true;
  }

  noteBinding(pod, slice) {
    const reservation = this.reservations.get(pod.workloadUid);
    const owner = this.reservations.get(ownerUidOf(slice));
    const isOnOurWord = ({ inheritsReady, name }) =>
      !inheritsReady && stateOf(this.world.server.get('workloads', name)) === 'Ready';
    // Kueue itself can put two jobs on a host, by a replacement or because a replica had finished.
    const isGivenByKueue = ({ replacements, freedHosts, setbacks }) =>
      replacements.includes(pod.host) ||
      freedHosts.has(pod.host) ||
      setbacks.has('Kueue changed the assignment');
    if (
      owner &&
      owner !== reservation &&
      [owner, reservation].every((one) => isOnOurWord(one) && !isGivenByKueue(one)) &&
      owner.wanted.some(({ hosts }) => hosts.includes(pod.host))
    )
      this.world.fail(
        18,
        `pod ${pod.name} started on the Slice of ${owner.name}, and both are Ready`,
      );
    if (ownerUidOf(slice) === pod.workloadUid && !reservation.inheritsReady)
      this.factsOf(slice).pods.push(pod);
  }

  factsOf(slice) {
    return this.slices.get(slice.metadata.uid);
  }

  slicesOn(hosts) {
    return this.world.server
      .list('slices')
      .filter((slice) => this.factsOf(slice).hosts.some((host) => hosts.includes(host)));
  }

  /** No label tells which partitions the host is in. */
  isLost(host) {
    const { fleet, server } = this.world;
    return ['gone', 'unlabelled'].includes(fleet.healthOf(server.get('nodes', host)));
  }

  /** Pods on its nodes, or its owner's on nodes that might be. */
  hasPods(slice) {
    const { hosts } = this.factsOf(slice);
    return this.world.pods.live.some(
      ({ host, job }) =>
        hosts.includes(host) || (job.name === ownerNameOf(slice) && this.isLost(host)),
    );
  }

  /** A Slice with Google's marks may be that of an earlier Workload of the name, and so may its pods. */
  awaitsPods(slice) {
    return healthOf(slice) !== 'deleted' && !namesOwnerUid(slice) && this.hasPods(slice);
  }

  isUsable(slice) {
    return healthOf(slice) === 'ready' && !this.awaitsPods(slice);
  }

  /**
   * The terminating pods that would make Kueue lose this job's ranks, that hold one of its hosts, or
   * that its controller would wait for.
   */
  harmfulPods({ name, job, wanted }) {
    const { pods } = this.world;
    const isAwaited = (pod) => pod.job.replaces !== 'terminating' || pod.holdsUpRestart;
    const holdsHost = ({ host }) => wanted.some(({ hosts }) => hosts.includes(host));
    return pods
      .countedFor(name)
      .filter((pod) => pod.isStopping && job.podSets.some(({ name }) => name === pod.podSet.name))
      .filter((pod) => job.needsRanks || holdsHost(pod) || isAwaited(pod));
  }

  /** The Workload's own Slice on exactly these hosts, terminating or not. */
  sliceFor({ uid, job }, { key }) {
    for (const slice of this.world.server.objects.slices.values()) {
      if (ownerUidOf(slice) !== uid || slice.spec.topology !== job.shape) continue;
      if (this.factsOf(slice).hosts.join() === key) return slice;
    }
    return undefined;
  }

  wantedBy(workload, job) {
    if (job.sort === 'cpu' || job.sort === 'impossible') return [];
    const { fleet } = this.world;
    return Array.from({ length: job.replicas }, (_, replica) => {
      const hosts = hostsOf(workload)
        .slice(replica * job.hostsPerSlice, (replica + 1) * job.hostsPerSlice)
        .sort();
      const isWhole = fleet
        .partitionsFor(job.shape)
        .every((part) => new Set(part.map((host) => hosts.includes(host))).size === 1);
      return { replica, hosts, key: hosts.join(), isWhole };
    });
  }

  /** The failures that the Nodes of a wanted Slice call for, before the job runs. */
  nodeFaults({ hosts, isWhole }, now) {
    const { server, fleet } = this.world;
    const faults = isWhole ? [] : ['ConfigurationFailure'];
    for (const host of hosts) {
      const node = server.get('nodes', host);
      if (fleet.healthOf(node) === 'unlabelled') faults.push('ConfigurationFailure');
      else if (!fleet.isFitOnceReady(node) || now >= notReadySince(node) + NOT_READY_GRACE_MS)
        faults.push('RuntimeFailure');
    }
    return faults;
  }

  /** When the wait for a Slice that is not ready may be given up. Infinity if nothing is awaited. */
  deadlineOf(reservation, wanted, slice) {
    const { activationTimeoutMs, drainTimeoutMs } = this.world.policy;
    const { since } = reservation;
    if (this.awaitsPods(slice)) return since + activationTimeoutMs + drainTimeoutMs;
    if (healthOf(slice) !== 'deleted')
      return Math.max(since, this.factsOf(slice).createdAt) + activationTimeoutMs;
    const holders = this.slicesOn(wanted.hosts);
    if (holders.length === 0) return Infinity;
    const stays = holders.some((holder) => isForeign(holder) && healthOf(holder) !== 'deleted');
    return since + activationTimeoutMs + (stays ? 0 : drainTimeoutMs);
  }

  /** The failures that a running job's pods call for. */
  enterPods(reservation) {
    const { pods, clock, policy, server, fleet } = this.world;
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
      const objection = objectionTo(pod, clock.now() - policy.podStartGraceMs, this.world);
      const hasNewSlice = this.slicesOn([pod.host]).some(
        (one) =>
          ownerUidOf(one) === uid &&
          WORKING.includes(healthOf(one)) &&
          clock.now() >= this.factsOf(one).formedAt + policy.podStartGraceMs,
      );
      if (objection !== SHELTERED && (objection || !hasNewSlice)) continue;
      causes.add('stuck pod');
      const wanted = reservation.wanted[pod.replica];
      const slice = wanted && this.sliceFor(reservation, wanted);
      if (slice)
        this.enterUnfit(reservation, pod.replica, slice, 'a pod of a sound replica cannot start');
    }
    for (const pod of pods.waiting) {
      if (pod.workloadUid !== uid || !pod.host) continue;
      const node = server.get('nodes', pod.host);
      if (fleet.takes(node, job) && node.metadata.labels[TOPOLOGY_LABEL] === job.shape) continue;
      if (clock.now() < pod.createdAt + policy.podStartGraceMs) continue;
      causes.add('stuck pod');
      const wanted = reservation.wanted[pod.replica];
      const slice = wanted && this.sliceFor(reservation, wanted);
      if (
        WORKING.includes(healthOf(slice)) &&
        clock.now() >= this.factsOf(slice).formedAt + policy.podStartGraceMs
      )
        this.enterUnfit(reservation, pod.replica, slice, 'a pod of a sound replica cannot start');
    }
  }

  /** A Slice that GKE has not failed is of no use. That costs an eviction, or an elastic job a repair. */
  enterUnfit({ job, excusedAt, damagedAt, failures }, replica, slice, reason) {
    const now = this.world.clock.now();
    excusedAt.set(reason, now);
    if (!job.minReplicas || this.factsOf(slice).mayBeLeft) return;
    this.factsOf(slice).mayBeLeft = true;
    if (!damagedAt.has(replica)) damagedAt.set(replica, this.world.changedAt);
    failures.set(replica, (failures.get(replica) ?? 0) + 1);
  }

  /** Whether each terminating pod may be forced out. */
  enterStoppingPods(now) {
    for (const pod of this.world.pods.live) {
      if (!pod.isStopping) continue;
      pod.objection = objectionTo(pod, now, this.world);
      if (!pod.objection) pod.lastForcibleAt = now;
    }
  }

  /** A replica that restarts shows in the live read before a release only once a pod is bound. */
  enterRestart(slice, now) {
    const facts = this.factsOf(slice);
    if (this.world.pods.on(facts.hosts).length > 0) facts.hadFinished = false;
    else facts.lastReleasableAt = now;
  }

  /** The Slice of a finished replica has gone wrong, and its pods do not show for certain that it is done. */
  mayLookUnfinished({ job, name, failures, finished, since }, { replica }, slice) {
    const { pods, network, server } = this.world;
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

  /** The reasons for which a replica's trouble may end in Retry. */
  enterTrouble(reservation, wanted, slice) {
    const { server, clock, policy } = this.world;
    const workload = server.get('workloads', reservation.name);
    const health = healthOf(slice);
    if (
      isRunning(workload) &&
      !holds(workload, 'Admitted') &&
      !['ready', 'unknown'].includes(health)
    )
      reservation.setbacks.add('it failed before its admission');
    const facts = slice && this.factsOf(slice);
    if (
      ['forming', 'unknown'].includes(health) &&
      isRunning(workload) &&
      !facts.formedAt &&
      !facts.hasTimedOut
    ) {
      facts.hasTimedOut = clock.now() >= facts.createdAt + policy.activationTimeoutMs;
      if (facts.hasTimedOut) countFailure(reservation, wanted.replica);
    }
    if (reservation.job.repairs && reservation.damagedAt.has(wanted.replica))
      enterDeadEnds(reservation, wanted, this.world);
    if (
      health === 'unknown' &&
      clock.now() >= this.factsOf(slice).lastReadyAt + policy.unknownHealthGraceMs
    )
      this.enterUnfit(reservation, wanted.replica, slice, "a Slice's health is unknown");
  }

  enterState() {
    const { server, clock, policy, fleet } = this.world;
    const now = clock.now();
    for (const slice of server.objects.slices.values()) this.factsOf(slice).isNeeded = false;
    this.enterStoppingPods(now);
    for (const reservation of this.reservations.values()) {
      const { causes, seenReady, since, job, excusedAt, damagedAt } = reservation;
      const workload = server.get('workloads', reservation.name);
      const runs = isRunning(workload);
      if (runs) this.enterPods(reservation);
      if (job.minReplicas && runningReplicas(reservation, this.world).length < job.minReplicas)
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
        const slice = this.sliceFor(reservation, wanted);
        const health = healthOf(slice);
        for (const fault of this.nodeFaults(wanted, now)) causes.add(fault);
        if (slice)
          Object.assign(this.factsOf(slice), {
            foundDrainingAt: undefined,
            replica: wanted.replica,
          });
        if (this.reservations.size > 1 && this.rivalsOn(wanted.hosts, reservation).length > 0) {
          causes.add('RuntimeFailure');
          excusedAt.set('another job has its nodes', now);
        }
        if (
          reservation.job.sort === 'borrower' &&
          (hostsOf(workload).every((host) => this.isLost(host)) ||
            !this.slicesOn(wanted.hosts).some((one) => healthOf(one) === 'ready'))
        )
          reservation.lostBorrowed = true;
        if (runs && this.hasFinished(reservation, wanted)) {
          reservation.finished.add(wanted.replica);
          reservation.restarts.add(wanted.replica);
          if (!WORKING.includes(health) && this.hasNewPods(reservation, wanted))
            reservation.setbacks.add('a finished replica was restarted');
          reservation.hadSiteAt.set(wanted.replica, now);
          for (const host of wanted.hosts) reservation.freedHosts.add(host);
          if (slice)
            Object.assign(this.factsOf(slice), { hadFinished: true, lastReleasableAt: now });
          // The controller may not know yet that it has finished.
          if (slice && health !== 'ready' && health !== 'deleted') causes.add('lost a Slice');
          if (health !== 'ready' && !reservation.damagedAt.has(wanted.replica))
            reservation.damagedAt.set(wanted.replica, this.world.changedAt);
          if (this.mayLookUnfinished(reservation, wanted, slice))
            this.enterTrouble(reservation, wanted, slice);
          continue;
        }
        reservation.finished.delete(wanted.replica);
        if (slice && this.factsOf(slice).hadFinished) this.enterRestart(slice, now);
        if (runs && health !== 'ready' && health !== 'unknown') {
          if (!damagedAt.has(wanted.replica)) damagedAt.set(wanted.replica, this.world.changedAt);
          // A Slice that failed just before Ready is the replica's first failure.
          if (!reservation.failures.has(wanted.replica))
            reservation.failures.set(wanted.replica, 1);
          if (reservation.restarts.has(wanted.replica))
            reservation.setbacks.add('a finished replica was restarted');
        }
        this.enterTrouble(reservation, wanted, slice);
        const isUnformed =
          health === 'unknown' &&
          reservation.job.repairs &&
          reservation.damagedAt.has(wanted.replica);
        if (
          slice &&
          runs &&
          !reservation.inheritsReady &&
          !isUnformed &&
          !this.factsOf(slice).mayBeLeft
        )
          Object.assign(this.factsOf(slice), { isNeeded: true, lastNeededAt: now });
        if (
          hasWaitedLong &&
          !this.isUsable(slice) &&
          now >= this.deadlineOf(reservation, wanted, slice)
        )
          causes.add('FormationTimeout');
        if (health === 'ready') {
          seenReady.add(wanted.key);
          continue;
        }
        if (health === 'failed') causes.add('RuntimeFailure');
        const isInGrace =
          health === 'unknown' &&
          now < this.factsOf(slice).lastReadyAt + policy.unknownHealthGraceMs;
        if ((runs || seenReady.has(wanted.key)) && !isInGrace) causes.add('lost a Slice');
      }
    }
  }
}
