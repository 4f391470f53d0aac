import {
  healthOf,
  hostsOf,
  isForeign,
  isPlaced,
  isRunning,
  namesOwnerUid,
  ownerNameOf,
  ownerUidOf,
  stateOf,
} from '../models/objects.js';

/**
 * What was true, and when. The invariants that speak of the past read it here.
 *
 * A reservation has `wanted`, the hosts of each Slice that it needs; `seenReady`, those of them that
 * were ready for this owner; and `causes`, the failures that it has earned. It `inheritsReady` when
 * Kueue, and not the controller, put a Ready on it, so that pods may start on any Slice at any time.
 */
export class Ledger {
  /** By Workload UID, while the Workload is placed. */
  reservations = new Map();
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
      if (ownerUidOf(before) !== ownerUidOf(after)) this.factsOf(after).foundDrainingAt = undefined;
      if (healthOf(before) === 'ready' || !before) this.factsOf(after).lastReadyAt = now;
    }
    if (kind !== 'workloads') return;
    const { uid, name } = (after ?? before).metadata;
    if (!isPlaced(after)) return void this.reservations.delete(uid);
    if (!isPlaced(before)) {
      const job = this.world.kueue.jobOf(after);
      const reservation = { uid, name, job, since: job.reservedAt, seenReady: new Set() };
      this.reservations.set(uid, { ...reservation, causes: new Set(), firstHosts: hostsOf(after) });
    }
    const reservation = this.reservations.get(uid);
    if (after.status.admission !== before.status.admission || !reservation.wanted) {
      reservation.wanted = this.wantedBy(after, reservation.job);
      reservation.replacements = hostsOf(after).filter(
        (host) => !reservation.firstHosts.includes(host),
      );
    }
    const becomesReady = stateOf(after) === 'Ready' && (!isPlaced(before) || !isRunning(before));
    if (becomesReady && !write) reservation.inheritsReady = true;
  }

  noteRefusal(manifest) {
    const reservation = this.reservations.get(ownerUidOf(manifest));
    if (reservation) reservation.wasRefused = true;
  }

  noteBinding(pod, slice) {
    const reservation = this.reservations.get(pod.workloadUid);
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
      return { hosts, key: hosts.join(), isWhole };
    });
  }

  /** The failures that the Nodes of a wanted Slice call for, before the job runs. */
  nodeFaults({ hosts, isWhole }) {
    const { server, fleet } = this.world;
    const faults = isWhole ? [] : ['ConfigurationFailure'];
    for (const host of hosts) {
      const health = fleet.healthOf(server.get('nodes', host));
      if (health === 'unlabelled') faults.push('ConfigurationFailure');
      else if (health !== 'HEALTHY') faults.push('RuntimeFailure');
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

  enterState() {
    const { server, clock, policy } = this.world;
    const now = clock.now();
    for (const slice of server.objects.slices.values()) this.factsOf(slice).isNeeded = false;
    for (const reservation of this.reservations.values()) {
      const { causes, seenReady, since } = reservation;
      const runs = isRunning(server.get('workloads', reservation.name));
      const hasWaitedLong = now >= since + policy.activationTimeoutMs;
      if (hasWaitedLong && reservation.wasRefused) causes.add('FormationTimeout');
      for (const wanted of reservation.wanted) {
        const slice = this.sliceFor(reservation, wanted);
        const health = healthOf(slice);
        for (const fault of this.nodeFaults(wanted)) causes.add(fault);
        if (slice) this.factsOf(slice).foundDrainingAt = undefined;
        if (slice && runs && !reservation.inheritsReady)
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
