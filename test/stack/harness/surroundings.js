import { Cache } from '../../../src/kube/cache.js';
import { NODES } from '../../../src/kube/resources.js';
import { CUSTOM, PODS } from '../../../src/sandbox/kinds.js';
import { Kubelet } from '../../../src/sandbox/kubelet.js';
import { Nodes } from '../../../src/sandbox/nodes.js';
import { urgency } from '../../e2e/site.js';
import { startManagers } from './managers.js';
import { stackPaths } from './settings.js';

/** Gives a cluster the whole stack but slicegate, and one watch of each kind for all to share. */
export async function surround(cluster, kueueSettings, timings) {
  const { api } = cluster;
  const kueue = await startManagers(cluster, stackPaths(), kueueSettings);
  await api.create(NODES, cpuNode());
  await urgency(cluster);

  const caches = {
    pods: new Cache(api, PODS),
    nodes: new Cache(api, NODES),
    slices: new Cache(api, CUSTOM.Slice),
    workloads: new Cache(api, CUSTOM.Workload),
  };
  for (const cache of Object.values(caches)) {
    await cache.start();
    cluster.onStop(() => cache.stop());
  }
  const kubelet = cluster.adopt(new Kubelet(api, caches.pods, timings));
  const gke = await cluster.startGke({ formMs: timings.formMs, drainMs: timings.drainMs });
  return { kueue, caches, kubelet, gke, nodes: new Nodes(api) };
}

/** For Ray heads and other pods without TPUs. */
function cpuNode() {
  const capacity = { cpu: '1000', memory: '4Ti', pods: '1000' };
  return {
    metadata: { name: 'cpu', labels: { 'kubernetes.io/hostname': 'cpu' } },
    status: {
      capacity,
      conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: new Date().toISOString() }],
    },
  };
}
