import { stamp } from '../cluster/clock.js';
import { BACKOFF_MS, BATCH_MS, missingRanks } from './job-controller.js';
import { holds, hostsOf, isPlaced, TOPOLOGY_LABEL, TRACKING_FINALIZER } from './objects.js';
import { manifestOf, specOf, statusOf } from './pod-objects.js';
import { ungate } from './ungater.js';

/**
 * The life of pods, as the job controllers, Kueue's ungater, the scheduler and the kubelet make it.
 * A pod is `{ name, rank, podSet, subGroup, job, placement, workloadUid, createdAt }`. `subGroup` is
 * the replica that its label names, and `replica` the one whose hosts it is on. It gains `host`
 * when it is ungated, `sliceUid` and `boundAt` when it is bound, and `isStopping` when it is deleted.
 */
export class Pods {
  /** Bound and unfinished. */
  live = [];
  /** Gated, or pinned to a host and not scheduled yet. */
  waiting = [];
  /** They also have `succeededAt`, and `isPruned` once the object is gone. */
  succeeded = [];
  /** Terminating pods that have a last phase, and whose object is still there. */
  ended = [];
  made = 0;
  isDue = false;

  constructor(world) {
    this.world = world;
    world.server.onChange(({ kind, name, before, after, write }) => {
      if (kind === 'workloads' && !after) this.prune(before.metadata.uid, true);
      if (kind === 'pods' && (write || !after)) this.follow(name, after);
      if (kind !== 'nodes' || this.waiting.length > 0) this.syncSoon();
    });
  }

  on(hosts) {
    return this.live.filter(({ host }) => hosts.includes(host));
  }

  /** The unfinished pods of a Workload. */
  of(workloadUid) {
    return [...this.live, ...this.waiting].filter((pod) => pod.workloadUid === workloadUid);
  }

  /** The unfinished pods that Kueue counts for a Workload, which include a namesake's. */
  countedFor(name) {
    return [...this.live, ...this.waiting].filter(({ job }) => job.name === name);
  }

  named(name) {
    return [...this.live, ...this.waiting].find((pod) => pod.name === name);
  }

  /** The replica's pods, if they have all succeeded and no other has started on its hosts. */
  finished(job, replica) {
    if (this.succeeded.length === 0) return undefined;
    const assigned = hostsOf(this.world.server.get('workloads', job.name));
    const replicaOf = (pod) =>
      pod.placement === job.placements && assigned.includes(pod.host)
        ? pod.replica
        : Math.floor(pod.rank / job.hostsPerSlice);
    const pods = this.succeeded.filter((pod) => pod.job === job && replicaOf(pod) === replica);
    if (pods.length < job.hostsPerSlice) return undefined;
    const runsThere = (pod) =>
      pod.job === job &&
      pod.replica === replica &&
      assigned.includes(pod.host) &&
      !pod.isStopping &&
      pod.placement === job.placements;
    return this.live.some(runsThere) ? undefined : pods;
  }

  /** Pods whose label names one replica have been given the hosts of several. */
  hasSplit(workloadUid) {
    const placed = this.of(workloadUid).filter(
      ({ job, host, isStopping, placement }) =>
        job.needsRanks && host && !isStopping && placement === job.placements,
    );
    return placed.some((a) =>
      placed.some((b) => a.subGroup >= 0 && a.subGroup === b.subGroup && a.replica !== b.replica),
    );
  }

  /** The Job controller will count how it ends. */
  isTracked({ name }) {
    return this.world.server.get('pods', name).metadata.finalizers?.includes(TRACKING_FINALIZER);
  }

  /** The pod's containers exit, which a dead host cannot report. */
  end(pod, succeeds) {
    const { server, clock, hosts, ledger, setup } = this.world;
    if (!this.live.includes(pod) || hosts.isDead(pod.host)) return;
    const stored = server.get('pods', pod.name);
    server.beforeChange();
    this.live = this.live.filter((other) => other !== pod);
    // A StatefulSet's pod never finishes by itself.
    if (!succeeds || (pod.job.replaces === 'gone' && !pod.isStopping))
      return void server.erase('pods', stored);
    // A Job takes no notice of how a pod ends that it no longer tracks.
    if (pod.isStopping || !this.isTracked(pod)) {
      const isReplaced = this.of(pod.workloadUid).some(({ rank }) => rank === pod.rank);
      if (this.isTracked(pod) && !isReplaced) ledger.noteFalseCompletion(pod);
      this.ended.push(pod);
      clock.after(setup.podMs, () => this.erase(pod));
    } else {
      this.succeeded.push(Object.assign(pod, { succeededAt: clock.now() }));
      // In the second of the reservation, a timestamp does not show which came first.
      if (stamp(pod.job.reservedAt) === stamp(clock.now()))
        pod.replica = Math.floor(pod.rank / pod.job.hostsPerSlice);
    }
    server.update('pods', {
      ...untracked(stored),
      status: statusOf('Succeeded', 'False', clock.now()),
    });
  }

  markNotReady({ name }) {
    const { server, clock } = this.world;
    const stored = server.get('pods', name);
    const status = statusOf(stored.status.phase, 'False', clock.now());
    server.update('pods', { ...stored, status });
  }

  /** A kubelet that is back finds its containers gone. */
  clear(host) {
    for (const pod of [...this.live, ...this.ended]) if (pod.host === host) this.erase(pod);
  }

  erase({ name }) {
    const stored = this.world.server.get('pods', name);
    if (stored) this.world.server.erase('pods', stored);
  }

  /**
   * A deletion. `write` is set if it is the controller's; a job's own controller stops tracking a
   * pod that it deletes. It returns what the server would.
   */
  stop(pod, write, graceSeconds) {
    const { server, clock } = this.world;
    const { job } = pod;
    const stored = server.get('pods', pod.name);
    const seconds = this.live.includes(pod) ? (graceSeconds ?? job.graceSeconds) : 0;
    if (pod.isStopping && graceSeconds === undefined) return stored;
    const left = server.remove('pods', write ? stored : untracked(stored), write, seconds);
    if (pod.isStopping) return left;
    Object.assign(pod, { isStopping: true, stoppedAt: clock.now(), isStoppedByUs: Boolean(write) });
    if (write) job.stoppedByUs.add(pod.rank);
    if (write && !pod.sliceUid && !(clock.now() < job.batchEndsAt)) {
      job.batchEndsAt = clock.now() + BATCH_MS;
      clock.after(BATCH_MS, () => this.syncSoon());
    }
    if (seconds === 0) return left;
    clock.after(job.graceMs, () => this.end(pod, job.exitsWithZero));
    if (this.isTracked(pod)) clock.after(BACKOFF_MS, () => this.syncSoon());
    return left;
  }

  /** As a JobSet does it. */
  restart(workloadUid) {
    this.world.server.beforeChange();
    this.world.kueue.jobs.get(workloadUid).restarts++;
    this.prune(workloadUid, true);
    for (const pod of this.of(workloadUid)) {
      pod.holdsUpRestart = pod.job.replaces !== 'gone';
      this.stop(pod);
    }
    this.sync();
  }

  /** Deletes a Workload's succeeded pods. If the job `forgets` them, their ranks start again. */
  prune(workloadUid, forgets) {
    const pods = this.succeeded.filter((pod) => pod.workloadUid === workloadUid);
    if (forgets) this.succeeded = this.succeeded.filter((pod) => !pods.includes(pod));
    for (const pod of pods.filter(({ isPruned }) => !isPruned)) {
      pod.isPruned = true;
      this.erase(pod);
    }
  }

  /** Takes note that a pod is gone, or that the controller has ended it. */
  follow(name, stored) {
    const isOver =
      !stored ||
      stored.status.phase === 'Failed' ||
      (!stored.spec.nodeName && stored.metadata.deletionTimestamp);
    if (!isOver) return;
    const pod = this.named(name);
    if (pod) {
      this.live = this.live.filter((other) => other !== pod);
      this.waiting = this.waiting.filter((other) => other !== pod);
      this.ended.push(pod);
    }
    if (stored) return;
    this.ended = this.ended.filter((other) => other.name !== name);
    for (const other of this.succeeded) other.isPruned ||= other.name === name;
  }

  syncSoon() {
    if (this.isDue) return;
    this.isDue = true;
    this.world.clock.after(this.world.setup.podMs, () => this.sync());
  }

  sync() {
    const { server } = this.world;
    this.isDue = false;
    for (const pod of this.ended)
      if (this.isTracked(pod)) server.update('pods', untracked(server.get('pods', pod.name)));
    // The garbage collector also takes the pods that succeed just after their job was deleted.
    for (const { job, workloadUid } of this.succeeded)
      if (server.get('workloads', job.name)?.metadata.uid !== workloadUid)
        this.prune(workloadUid, true);
    const admitted = server
      .list('workloads')
      .filter((workload) => isPlaced(workload) && holds(workload, 'Admitted'));
    for (const pod of [...this.live, ...this.waiting]) {
      const isAdmitted = admitted.some(({ metadata }) => metadata.uid === pod.workloadUid);
      if (!isAdmitted || pod.placement !== pod.job.placements) this.stop(pod);
    }
    for (const pod of this.waiting) if (pod.host) this.schedule(pod);
    for (const workload of admitted) this.start(workload);
  }

  /** Makes the pods that are missing, and gives hosts to those that are gated. */
  start(workload) {
    const { server, kueue, clock, fleet, ledger } = this.world;
    const [job, hosts] = [kueue.jobOf(workload), hostsOf(workload)];
    const made = missingRanks(job, hosts.length, this.world).map((rank) => {
      const podSet = job.podSets.find(({ to }) => rank < to);
      const replica = Math.floor(rank / job.hostsPerSlice);
      return {
        name: `${job.name}-${rank}-${++this.made}`,
        rank,
        replica,
        podSet,
        subGroup: podSet.topologyRequest?.subGroupCount && replica,
        ownerName: [
          workload.metadata.uid,
          podSet.name,
          podSet.topologyRequest?.subGroupCount && replica,
          job.restarts,
        ].join('-'),
        job,
        placement: job.placements,
        workloadUid: workload.metadata.uid,
        createdAt: clock.now(),
      };
    });
    if (made.length === 0 && this.waiting.every(({ host }) => host)) return;
    server.beforeChange();
    const shift = Number(job.placements <= job.splits);
    const byRank = hosts.map((_, rank) => hosts[(rank + shift) % hosts.length]);
    const counted = [...this.countedFor(job.name), ...made];
    const ungated = job.podSets.flatMap((podSet) => {
      const members = counted.filter((pod) => pod.podSet.name === podSet.name);
      const { pairs, keepsRanks } = ungate(members, byRank, podSet);
      if (!keepsRanks && pairs.length > 0) ledger.noteLostRanks(workload, members, podSet);
      return pairs;
    });
    for (const [pod, host] of ungated) {
      Object.assign(pod, { host, replica: Math.floor(hosts.indexOf(host) / job.hostsPerSlice) });
      job.stoppedByUs.delete(pod.rank);
      if (made.includes(pod)) continue;
      server.update('pods', { ...server.get('pods', pod.name), spec: specOf(pod, fleet) });
      this.schedule(pod);
    }
    for (const pod of made) {
      this.waiting.push(pod);
      if (pod.host) this.schedule(pod);
      else server.create('pods', manifestOf(pod, fleet));
    }
  }

  /**
   * The node must be fit, have free chips, and carry the topology of the pod's shape. It has that
   * label from when a Slice first turns active until that Slice is gone, failed or not.
   */
  schedule(pod) {
    const { server, fleet, ledger, clock, hosts } = this.world;
    const node = server.get('nodes', pod.host);
    const slice = ledger.slicesOn([pod.host]).find((one) => ledger.factsOf(one).formedAt);
    const topology = slice?.spec.topology;
    const stored = server.get('pods', pod.name);
    if (
      fleet.takes(node, pod.job) &&
      topology === pod.job.shape &&
      this.on([pod.host]).length === 0
    ) {
      server.beforeChange();
      this.waiting = this.waiting.filter((other) => other !== pod);
      this.live.push(Object.assign(pod, { sliceUid: slice.metadata.uid, boundAt: clock.now() }));
      ledger.noteBinding(pod, slice);
      const { metadata, spec, status } = stored ?? manifestOf(pod, fleet);
      const bound = {
        metadata,
        spec: { nodeName: pod.host, ...spec },
        status: hosts.isDead(pod.host) ? status : statusOf('Running', 'True', clock.now()),
      };
      return void server[stored ? 'update' : 'create']('pods', bound);
    }
    // The label is written only where a pod waits, since no other decision reads it.
    if (node && node.metadata.labels[TOPOLOGY_LABEL] !== topology) {
      const labels = { ...node.metadata.labels, [TOPOLOGY_LABEL]: topology };
      if (!topology) delete labels[TOPOLOGY_LABEL];
      server.updateMetadata('nodes', node, { labels });
    }
    if (!stored) server.create('pods', manifestOf(pod, fleet));
  }
}

function untracked(stored) {
  return { ...stored, metadata: { ...stored.metadata, finalizers: undefined } };
}
