import PQueue from 'p-queue';
import { NODES } from '../src/kube/resources.js';
import { installCrds } from '../src/sandbox/crds/install.js';
import { createFleet } from '../src/sandbox/fleet.js';
import { NAMESPACES, PODS } from '../src/sandbox/kinds.js';
import { createCheck } from '../test/support/workloads.js';

export const NAMESPACE = 'bench';
const OTHER_NAMESPACES = ['system', 'services', 'batch'];
/** One in this many of the other Pods is Kueue's. */
const KUEUE_POD_SHARE = 10;

/** Runs `task` on each item, as many at a time as a busy controller would. */
export function inParallel(items, task) {
  const queue = new PQueue({ concurrency: 32 });
  return Promise.all(items.map((item, at) => queue.add(() => task(item, at))));
}

/** The fleet and its unrelated Pods, which stay for the whole run. */
export async function setUp({ api }, size, progress) {
  await installCrds(api, ['Workload', 'AdmissionCheck', 'Slice', 'JobSet', 'LeaderWorkerSet']);
  await createCheck(api);
  for (const name of [NAMESPACE, ...OTHER_NAMESPACES])
    await api.create(NAMESPACES, { metadata: { name } });
  progress(`Creating ${size.blocks * size.cubes * 16} Nodes and ${size.otherPods} Pods`);
  const { cubes, nodes } = await createFleet(api, {
    prefix: 'gke-tpu-bench',
    blocks: size.blocks,
    cubes: size.cubes,
    padded: true,
  });
  await inParallel(Array.from({ length: size.otherPods }), async (_, at) => {
    await api.create(PODS, otherPod(at, nodes[at % nodes.length].metadata.name));
  });
  const block = cubes.slice(0, size.cubes);
  return {
    cubes: block,
    subSlices: block.flatMap(({ partitions }) => partitions['2x2x4']),
    singleHosts: block.flatMap(({ partitions }) => partitions['2x2x1']),
    nodeNames: nodes.map(({ metadata }) => metadata.name),
    nodeCount: nodes.length,
    nodeBytes: JSON.stringify(await api.get(NODES, nodes[0].metadata)).length,
    serverVersion: (await api.request({ method: 'GET', path: '/version' })).gitVersion,
  };
}

function otherPod(at, nodeName) {
  const isKueues = at % KUEUE_POD_SHARE === 0;
  const env = Array.from({ length: 10 }, (_, index) => ({
    name: `SETTING_${index}`,
    value: 'a-typical-value',
  }));
  return {
    metadata: {
      name: `other-${at}`,
      namespace: OTHER_NAMESPACES[isKueues ? 2 : at % 2],
      labels: isKueues ? { 'kueue.x-k8s.io/podset': 'main' } : { app: 'agent' },
    },
    spec: {
      nodeName,
      containers: [{ name: 'main', image: 'agent', env, resources: { requests: { cpu: '100m' } } }],
    },
  };
}
