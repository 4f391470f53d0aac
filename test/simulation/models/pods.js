import { stamp } from '../cluster/clock.js';
import { containersOf, NAMESPACE } from './jobs.js';
import { holds, hostsOf, isPlaced, TOPOLOGY_LABEL } from './objects.js';

/**
 * The job controllers, the scheduler and the kubelet. Each rank of an admitted job has one pod,
 * which is replaced once it is gone, unless it succeeded. A pod is `{ name, rank, replica, host,
 * job, placement, workloadUid, createdAt, isStopping, sliceUid }`.
 */
export class Pods {
  /** Bound and unfinished. */
  live = [];
  /** Pinned to a host, and not scheduled yet. */
  waiting = [];
  /** They also have `succeededAt`, and `isPruned` once the object is gone. */
  succeeded = [];
  made = 0;
  isDue = false;

  constructor(world) {
    this.world = world;
    world.server.onChange(({ kind, before, after }) => {
      if (kind === 'workloads' && !after) this.prune(before.metadata.uid, true);
      if (this.isDue || (kind === 'nodes' && this.waiting.length === 0)) return;
      this.isDue = true;
      world.clock.after(world.setup.podMs, () => this.sync());
    });
  }

  on(hosts) {
    return this.live.filter(({ host }) => hosts.includes(host));
  }

  /** The unfinished pods of a Workload. */
  of(workloadUid) {
    return [...this.live, ...this.waiting].filter((pod) => pod.workloadUid === workloadUid);
  }

  named(name) {
    return [...this.live, ...this.waiting].find((pod) => pod.name === name);
  }

  /** The replica's pods, if they have all succeeded. */
  finished(job, replica) {
    if (this.succeeded.length === 0) return undefined;
    const pods = this.succeeded.filter((pod) => pod.job === job && pod.replica === replica);
    return pods.length === job.hostsPerSlice ? pods : undefined;
  }

  end(pod, succeeds) {
    if (!this.live.includes(pod)) return;
    const { server, clock } = this.world;
    const stored = server.get('pods', pod.name);
    server.beforeChange();
    this.live = this.live.filter((other) => other !== pod);
    if (!succeeds || pod.isStopping) return void server.remove('pods', stored);
    this.succeeded.push(Object.assign(pod, { succeededAt: clock.now() }));
    server.update('pods', { ...stored, status: statusOf('Succeeded', 'False', clock.now()) });
  }

  /** A graceful deletion. `write` is set if it is the controller's. It returns what the server would. */
  stop(pod, write) {
    const { server, clock } = this.world;
    const stored = server.get('pods', pod.name);
    if (pod.isStopping) return stored;
    const left = this.waiting.includes(pod)
      ? server.remove('pods', stored, write)
      : server.markDeleted('pods', stored, write);
    pod.isStopping = true;
    this.waiting = this.waiting.filter((other) => other !== pod);
    if (left) clock.after(pod.job.graceMs, () => this.end(pod, false));
    return left;
  }

  /** Deletes a Workload's succeeded pods. If the job `forgets` them, their ranks start again. */
  prune(workloadUid, forgets) {
    const { server } = this.world;
    const pods = this.succeeded.filter((pod) => pod.workloadUid === workloadUid);
    if (forgets) this.succeeded = this.succeeded.filter((pod) => !pods.includes(pod));
    for (const pod of pods.filter(({ isPruned }) => !isPruned)) {
      pod.isPruned = true;
      server.remove('pods', server.get('pods', pod.name));
    }
  }

  sync() {
    const { server, kueue } = this.world;
    this.isDue = false;
    const admitted = server
      .list('workloads')
      .filter((workload) => isPlaced(workload) && holds(workload, 'Admitted'));
    for (const pod of [...this.live, ...this.waiting]) {
      const isAdmitted = admitted.some(({ metadata }) => metadata.uid === pod.workloadUid);
      if (!isAdmitted || pod.placement !== pod.job.placements) this.stop(pod);
    }
    for (const pod of this.waiting) this.schedule(pod);
    for (const workload of admitted) {
      const [job, hosts, workloadUid] = [
        kueue.jobOf(workload),
        hostsOf(workload),
        workload.metadata.uid,
      ];
      const existing = [
        ...this.of(workloadUid).filter(
          ({ placement, host, isStopping }) =>
            placement === job.placements && (!isStopping || hosts.includes(host)),
        ),
        ...this.succeeded.filter((pod) => pod.job === job),
      ];
      const shift = Number(job.placements <= job.splits);
      for (const rank of hosts.keys()) {
        if (existing.some((pod) => pod.rank === rank)) continue;
        const replica = Math.floor(rank / job.hostsPerSlice);
        const host = hosts[(rank + shift) % hosts.length];
        const name = `${job.name}-${rank}-${++this.made}`;
        const pod = { name, rank, replica, host, job, placement: job.placements, workloadUid };
        this.waiting.push(Object.assign(pod, { createdAt: this.world.clock.now() }));
        this.schedule(pod);
      }
    }
  }

  /**
   * The node must be fit, have free chips, and carry the topology of the pod's shape. It has that
   * label from when a Slice first turns active until that Slice is gone, failed or not.
   */
  schedule(pod) {
    const { server, fleet, ledger, clock } = this.world;
    const node = server.get('nodes', pod.host);
    const slice = ledger.slicesOn([pod.host]).find((one) => ledger.factsOf(one).hasFormed);
    const topology = slice?.spec.topology;
    const stored = server.get('pods', pod.name);
    if (
      fleet.takes(node, pod.job) &&
      topology === pod.job.shape &&
      this.on([pod.host]).length === 0
    ) {
      server.beforeChange();
      this.waiting = this.waiting.filter((other) => other !== pod);
      this.live.push(Object.assign(pod, { sliceUid: slice.metadata.uid }));
      ledger.noteBinding(pod, slice);
      const { spec, ...rest } = stored ?? manifestOf(pod, fleet);
      const bound = {
        ...rest,
        spec: { ...spec, nodeName: pod.host },
        status: statusOf('Running', 'True', clock.now()),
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

function statusOf(phase, ready, now) {
  return { phase, conditions: [{ type: 'Ready', status: ready, lastTransitionTime: stamp(now) }] };
}

function manifestOf({ name, rank, replica, host, job }, fleet) {
  const podSet = job.podSets.find(({ to }) => rank < to);
  const labels = {
    'kueue.x-k8s.io/podset': podSet.name,
    'jobset.sigs.k8s.io/jobset-name': job.name,
  };
  if (podSet.topologyRequest?.subGroupCount)
    labels['jobset.sigs.k8s.io/job-index'] = String(replica);
  return {
    metadata: {
      name,
      namespace: NAMESPACE,
      labels,
      annotations: { 'kueue.x-k8s.io/workload': job.name },
    },
    spec: {
      nodeSelector: { 'kubernetes.io/hostname': host },
      containers: containersOf(job, fleet),
    },
    status: { phase: 'Pending' },
  };
}
