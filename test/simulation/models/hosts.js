import { healthOf, notReadySince, TOPOLOGY_LABEL, OUR_TAINT, withConditions } from './objects.js';

const UNREACHABLE = 'node.kubernetes.io/unreachable';

/** How long after a host's death each sign of it comes, before `pace` shortens that. */
const AFTER_DEATH_MS = {
  peersNotice: 5000,
  sliceFails: 21_000,
  labelChanges: 36_000,
  nodeIsUnknown: 50_000,
  podsAreDeleted: 350_000,
};

/** Hosts that die and return, and what GKE and Kubernetes make of that. */
export class Hosts {
  /** By host, a token of its death, which the timers of an earlier one do not match. */
  deaths = new Map();

  constructor(world) {
    this.world = world;
    // Only a kubelet registers a Node.
    world.server.onChange(({ kind, name, before }) => {
      if (kind === 'nodes' && !before && this.isDead(name))
        world.clock.after(0, () => this.revive(name));
    });
  }

  isDead(host) {
    return this.deaths.has(host);
  }

  /** The other pods of the Slice hang, unless `peers` is `crash`, or `restart` for the whole job. */
  kill(host, { pace, peers, ms }) {
    const { clock, pods, ledger, gke } = this.world;
    const death = {};
    this.deaths.set(host, death);
    const whileDead = (afterMs, act) =>
      clock.after(afterMs, () => this.deaths.get(host) === death && act());
    const at = (sign, act) => whileDead(AFTER_DEATH_MS[sign] * pace, act);
    const [victim] = pods.on([host]);
    const struck = ledger.slicesOn([host]).filter((slice) => ledger.factsOf(slice).formedAt);

    if (peers && victim)
      at('peersNotice', () => {
        if (peers === 'restart') return victim.isStopping || pods.restart(victim.workloadUid);
        for (const pod of pods.live) if (pod.sliceUid === victim.sliceUid) pods.end(pod, false);
      });
    // The Slice fails even if the host is back by then.
    for (const slice of struck)
      gke.later(AFTER_DEATH_MS.sliceFails * pace, slice, (latest) => {
        if (!['deleted', 'failed'].includes(healthOf(latest))) gke.reportBroken(latest);
      });
    at('labelChanges', () => this.relabel(host, 'UNHEALTHY'));
    at('nodeIsUnknown', () => {
      this.setReady(host, false);
      for (const pod of pods.on([host])) pods.markNotReady(pod);
    });
    at('podsAreDeleted', () => pods.on([host]).forEach((pod) => pods.stop(pod)));
    if (ms) whileDead(ms, () => this.revive(host));
  }

  revive(host) {
    if (!this.isDead(host)) return;
    this.world.server.beforeChange();
    this.deaths.delete(host);
    this.setReady(host, true);
    this.world.pods.clear(host);
    this.relabel(host, 'HEALTHY');
  }

  setReady(host, isReady) {
    const { server, clock } = this.world;
    const node = server.get('nodes', host);
    if (!node || isReady === (notReadySince(node) === undefined)) return;
    if (isReady && this.isDead(host)) return;
    const taints = node.spec.taints.filter(({ key }) => key !== UNREACHABLE);
    if (!isReady)
      taints.push(...['NoSchedule', 'NoExecute'].map((effect) => ({ key: UNREACHABLE, effect })));
    const ready = isReady ? ['True', 'KubeletReady'] : ['Unknown', 'NodeStatusUnknown'];
    const tainted = { ...node, spec: { ...node.spec, taints } };
    server.update('nodes', withConditions(tainted, { Ready: ready }, clock.now()));
  }

  relabel(host, health) {
    const { server, fleet } = this.world;
    const node = server.get('nodes', host);
    if (!node) return;
    const labels = fleet.labelsOf(host, health);
    for (const key of [OUR_TAINT, TOPOLOGY_LABEL])
      if (node.metadata.labels[key]) labels[key] = node.metadata.labels[key];
    server.updateMetadata('nodes', node, { labels });
  }
}
