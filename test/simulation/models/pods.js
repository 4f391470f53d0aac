import { containersOf, NAMESPACE } from './jobs.js';
import { healthOf, holds, hostsOf, isPlaced } from './objects.js';

/** The job controllers, the scheduler and the kubelet. Only bound pods exist. */
export class Pods {
  /** Bound and unfinished: `{ name, host, job, placement, workloadUid, isStopping }`. */
  live = [];
  /** A pod that ends is not replaced until its Workload is placed again. */
  started = new Set();
  isDue = false;

  constructor(world) {
    this.world = world;
    world.server.onChange(({ kind }) => {
      if (this.isDue || kind === 'nodes') return;
      this.isDue = true;
      world.clock.after(world.setup.podMs, () => this.sync());
    });
  }

  on(hosts) {
    return this.live.filter(({ host }) => hosts.includes(host));
  }

  /** Either way, it leaves the watch of unfinished pods. */
  end(pod, succeeds) {
    if (!this.live.includes(pod)) return;
    const { server } = this.world;
    const stored = server.get('pods', pod.name);
    this.live = this.live.filter((other) => other !== pod);
    if (succeeds) server.update('pods', { ...stored, status: { phase: 'Succeeded' } });
    else server.remove('pods', stored);
  }

  sync() {
    const { server, clock, kueue } = this.world;
    this.isDue = false;
    const admitted = server
      .list('workloads')
      .filter((workload) => isPlaced(workload) && holds(workload, 'Admitted'));
    for (const pod of this.live) {
      const workload = admitted.find(({ metadata }) => metadata.uid === pod.workloadUid);
      const stays =
        workload && pod.placement === pod.job.placements && hostsOf(workload).includes(pod.host);
      if (stays || pod.isStopping) continue;
      pod.isStopping = true;
      server.markDeleted('pods', server.get('pods', pod.name));
      clock.after(pod.job.graceMs, () => this.end(pod, false));
    }
    for (const workload of admitted)
      for (const host of hostsOf(workload)) this.bind(workload, kueue.jobOf(workload), host);
  }

  /** The node must have free chips, and the topology label of a formed Slice of the pod's shape. */
  bind(workload, job, host) {
    const { server, fleet, ledger } = this.world;
    const { uid } = workload.metadata;
    const name = `${job.name}-${uid}-${job.placements}-${host}`;
    if (this.started.has(name) || this.on([host]).length > 0 || !server.get('nodes', host)) return;
    const [slice] = ledger.slicesOn([host]);
    if (healthOf(slice) !== 'ready' || slice.spec.topology !== job.shape) return;
    this.started.add(name);
    const pod = { name, host, job, placement: job.placements, workloadUid: uid };
    this.live.push(pod);
    ledger.noteBinding(pod, slice);
    server.create('pods', {
      metadata: {
        name,
        namespace: NAMESPACE,
        labels: { 'kueue.x-k8s.io/podset': 'main', 'jobset.sigs.k8s.io/jobset-name': job.name },
        annotations: { 'kueue.x-k8s.io/workload': job.name },
      },
      spec: { nodeName: host, containers: containersOf(job, fleet) },
      status: { phase: 'Running' },
    });
  }
}
