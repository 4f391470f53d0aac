import { expect, test } from '@jest/globals';
import { ChipAccounting } from '../../../src/admission/metrics/accounting.js';
import { ClusterView } from '../../../src/admission/observe/view.js';
import { Store } from '../../../src/kube/store.js';
import { trimNode } from '../../../src/node/trim.js';
import { Instruments } from '../../../src/runtime/instruments.js';
import { planFleet } from '../../../src/sandbox/fleet.js';
import { hashOfSet } from '../../../src/slice/slice.js';
import { samplesIn } from '../../support/monitoring.js';
import { ownedBy } from '../../support/operator.js';
import { assignment, CHECK, CONTROLLER, podSet } from '../../support/workloads.js';

const holds = (type) => ({ type, status: 'True' });

/** A leader's accounting over two real cubes. The helpers change the first. */
function fleet(cubeCount = 2) {
  const kinds = ['workloads', 'checks', 'slices', 'nodes', 'pods'];
  const stores = Object.fromEntries(kinds.map((kind) => [kind, new Store()]));
  const { cubes, nodes } = planFleet({ cubes: cubeCount });
  const [cube] = cubes;
  for (const node of nodes) stores.nodes.set(trimNode(node));
  stores.checks.set({ metadata: { name: CHECK }, spec: { controllerName: CONTROLLER } });
  const instruments = new Instruments();
  let now = 0;
  const clock = { now: () => now, after: () => () => {} };
  const accounting = new ChipAccounting(instruments, new ClusterView(stores), clock);
  accounting.setLeading(true);
  const owner = { namespace: 'ns', name: 'job', uid: 'u' };
  return {
    stores,
    cubes,
    accounting,
    pass: (seconds) => (now += seconds * 1000),
    job({ admitted, on = cube.nodes, queue = 'q', metadata, conditions = [], annotations } = {}) {
      const main = podSet({ shape: '4x4x4', count: on.length });
      Object.assign(main.template.metadata.annotations, annotations);
      stores.workloads.set({
        metadata: { ...owner, ...metadata },
        spec: { podSets: [main] },
        status: {
          conditions: [
            holds('QuotaReserved'),
            ...(admitted ? [holds('Admitted')] : []),
            ...conditions,
          ],
          admission: { clusterQueue: queue, podSetAssignments: [assignment('main', on)] },
          admissionChecks: [{ name: CHECK, state: admitted ? 'Ready' : 'Pending' }],
        },
      });
    },
    slice(reason, metadata = { annotations: ownedBy(owner) }) {
      const ready = { type: 'Ready', reason, status: reason === 'ACTIVE' ? 'True' : 'False' };
      stores.slices.set({
        metadata: { name: 's', ...metadata },
        spec: { topology: '4x4x4', partitionIds: [cube.id] },
        status: { conditions: [ready] },
      });
    },
    pod(at, state) {
      const annotations = { 'kueue.x-k8s.io/workload': 'job' };
      const metadata = { namespace: 'ns', name: `p${at}`, annotations };
      stores.pods.set({ metadata, spec: { nodeName: cube.nodes[at] }, usesTpus: true, state });
    },
    node: (change) => stores.nodes.set({ ...stores.nodes.get(cube.nodes[0]), ...change }),
    /** The samples above 0, by state and queue. */
    async read(name = 'slicegate_chips') {
      const samples = Object.entries(samplesIn(await instruments.registry.metrics()));
      return Object.fromEntries(
        samples
          .filter(([key, value]) => key.startsWith(`${name}{`) && value > 0)
          .map(([key, value]) => [
            key
              .match(/"[^"]*"/g)
              .join(' ')
              .replaceAll('"', '')
              .trim(),
            value,
          ]),
      );
    },
  };
}

const IDLE = { annotations: { 'slicegate.dev/idle-since': '2026-01-01T00:00:00Z' } };
const tainted = (key) => ({ spec: { taints: [{ key, effect: 'NoSchedule' }] } });

function repairing(f, annotations) {
  const [well, ill] = f.cubes;
  const repair = {
    hosts: hashOfSet(ill.nodes),
    slice: 's',
    cause: '',
    step: 'Forming',
    startedAt: 0,
    failures: 1,
    failedAt: 0,
    taken: [],
    formerHosts: [],
    suspects: [],
  };
  const record = JSON.stringify({ reservedAt: 0, finished: [], repairs: [repair] });
  const metadata = { annotations: { 'slicegate.dev/replicas': record } };
  f.job({ admitted: true, on: [...well.nodes, ...ill.nodes], metadata, annotations });
  f.slice('ACTIVE');
}

test.each([
  ['nothing', () => {}, {}],
  ['a reservation', (f) => f.job(), { 'forming q': 64 }],
  [
    'a reservation for a sub-slice',
    (f) => f.job({ on: f.cubes[0].nodes.slice(0, 2) }),
    { 'forming q': 8 },
  ],
  ['an admitted job', (f) => [f.job({ admitted: true }), f.slice('ACTIVE')], { 'running q': 64 }],
  [
    'a job with one ready pod',
    (f) => [f.job({ admitted: true }), f.slice('ACTIVE'), f.pod(0, 'ready'), f.pod(1, 'starting')],
    { 'running q': 4, 'forming q': 60 },
  ],
  [
    'a job whose Slice failed',
    (f) => [f.job({ admitted: true }), f.slice('FAILED')],
    { 'draining q': 64 },
  ],
  [
    'the Slice of a finished job',
    (f) => [f.job({ admitted: true, conditions: [holds('Finished')] }), f.slice('ACTIVE')],
    { 'draining q': 64 },
  ],
  [
    'a finished replica of a running job',
    (f) => [f.job({ admitted: true }), f.slice('ACTIVE', IDLE)],
    { idle: 64 },
  ],
  ['one of two replicas under repair', repairing, { 'stalled q': 64, 'repairing q': 64 }],
  [
    'the same in a job with min-replicas',
    (f) => repairing(f, { 'slicegate.dev/recovery': 'repair', 'slicegate.dev/min-replicas': '1' }),
    { 'running q': 64, 'repairing q': 64 },
  ],
  [
    'the same in a job that has fallen below its min-replicas',
    (f) => repairing(f, { 'slicegate.dev/recovery': 'repair', 'slicegate.dev/min-replicas': '2' }),
    { 'stalled q': 64, 'repairing q': 64 },
  ],
  ['a pod whose Workload is gone', (f) => f.pod(0, 'ready'), { draining: 4 }],
  ['an idle Slice', (f) => f.slice('ACTIVE', IDLE), { idle: 64 }],
  ['a hand-made Slice', (f) => f.slice('ACTIVE', {}), { unusable: 64 }],
  ['a quarantined node', (f) => f.node(tainted('slicegate.dev/quarantined')), { unusable: 4 }],
  ['a held node', (f) => f.node(tainted('slicegate.dev/held')), { unusable: 4 }],
  ['a NotReady node', (f) => f.node({ notReadySince: 0 }), { unusable: 4 }],
  ['a missing node', (f) => f.stores.nodes.delete(f.cubes[0].nodes[0]), { unusable: 4 }],
])('with %s, every other chip of the 128 is free', async (_, arrange, expected) => {
  const f = fleet();
  arrange(f);
  const taken = Object.values(expected).reduce((sum, chips) => sum + chips, 0);
  expect(await f.read()).toEqual({ ...expected, free: 128 - taken || undefined });
});

test("over a job's life, the chip-seconds add up to the fleet times the time led", async () => {
  const f = fleet();
  const stays = (seconds) => f.read().then(() => f.pass(seconds));
  await stays(1);
  f.job();
  await stays(10);
  f.job({ admitted: true });
  f.slice('ACTIVE');
  await stays(100);
  f.stores.workloads.delete('ns/job');
  f.slice('ACTIVE', IDLE);
  await stays(5);
  f.accounting.setLeading(false);
  await stays(1000);
  const seconds = await f.read('slicegate_chip_seconds_total');
  expect(seconds).toEqual({ free: 128 + 64 * 115, 'forming q': 640, 'running q': 6400, idle: 320 });
  expect(Object.values(seconds).reduce((a, b) => a + b)).toBe(128 * 116);
});

test('past 100 ClusterQueues, the rest share one label', async () => {
  const f = fleet(7);
  for (const [at, node] of f.cubes.flatMap(({ nodes }) => nodes).entries())
    f.job({ on: [node], queue: `q${at}`, metadata: { name: `job${at}` } });
  const chips = await f.read();
  expect(Object.keys(chips)).toHaveLength(101);
  expect(chips['forming (other)']).toBe(12 * 4);
});

test('past 200 namespaces, the rest share one label, and no chip-second is lost', async () => {
  const f = fleet(13);
  for (const [at, node] of f.cubes.flatMap(({ nodes }) => nodes).entries())
    f.job({ on: [node], metadata: { namespace: `ns${at}` } });
  await f.read().then(() => f.pass(10));
  const seconds = await f.read('slicegate_namespace_chip_seconds_total');
  expect(Object.keys(seconds)).toHaveLength(201);
  expect(seconds).toMatchObject({ 'forming ns0': 40, 'forming (other)': 8 * 40 });
});
