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
  repairsOf,
  stateOf,
} from '../models/objects.js';
import { countFailure, enterState } from './states.js';

const NOT_READY_GRACE_MS = 30_000;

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
    world.server.beforeChange = () => enterState(this);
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
      // A Workload that is activated again before Kueue evicts it is still in the same reservation.
      if (!after?.status.admission || holds(after, 'Evicted')) this.interrupted.delete(uid);
      else if (isPlaced(before)) this.interrupted.set(uid, this.reservations.get(uid));
      return void this.reservations.delete(uid);
    }
    if (!isPlaced(before) && this.interrupted.has(uid))
      this.reservations.set(uid, { ...this.interrupted.get(uid), wasInterrupted: true });
    else if (!isPlaced(before)) {
      const job = this.world.kueue.jobOf(after);
      const reservation = { uid, name, job, since: job.reservedAt, seenReady: new Set() };
      this.reservations.set(uid, {
        ...reservation,
        causes: new Set(),
        firstHosts: hostsOf(after),
        damagedAt: new Map(),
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
        const added = hostsOf(after).filter((host) => !hostsOf(before).includes(host));
        for (const slice of this.slicesOn(added))
          if (ownerUidOf(slice) === uid && !this.factsOf(slice).isNeeded && !this.hasPods(slice))
            this.factsOf(slice).lastReleasableAt = now;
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
        const key = fleet.keyOf(host, other.job.shape);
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
}
