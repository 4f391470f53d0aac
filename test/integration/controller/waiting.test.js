import { describe, expect, test } from '@jest/globals';
import { NODES } from '../../../src/kube/resources.js';
import { hostsOf, useScene } from '../../support/scene.js';
import { eventually } from '../../support/until.js';
import { assignment } from '../../support/workloads.js';

const scene = useScene();
const TOPOLOGY = 'cloud.google.com/gke-tpu-topology';
const CUBE_ID = 'cloud.google.com/gke-tpu-partition-4x4x4-id';
const CUBE_STATE = 'cloud.google.com/gke-tpu-partition-4x4x4-state';
const SHORT_TIMEOUTS = ['--activation-timeout=2s', '--drain-timeout=3s'];

const relabel = (name, labels) =>
  scene.cluster.mergePatch(NODES, { name }, { metadata: { labels } });

async function expectFailure(job, state, reason, message) {
  const entry = await job.until(state);
  expect(entry.message).toMatch(message);
  expect(await job.condition()).toMatchObject({ status: 'True', reason, message: entry.message });
  return entry;
}

describe('a Workload that can never work is Rejected with the fix', () => {
  test.each([
    ['a shape out of order', { shape: '4x8x4', count: 2 }, /write 4x8x4 as 4x4x8/],
    ['no shape at all', { shape: 'banana' }, /"banana" is not a tpu7x shape; use 2x2x1/],
    [
      'too few pods',
      { shape: '4x4x8', tpus: 4, count: 30 },
      /4x4x8 needs 32 pods at 4 TPUs a pod, and there are 30/,
    ],
    [
      'replicas of half a Slice',
      { tpus: 4, count: 16, subGroupCount: 2 },
      /needs 16 pods.*each replica has 8/,
    ],
    [
      'TPUs on partitions with no shape',
      { shape: undefined },
      /names no shape; add the annotation/,
    ],
  ])('%s', async (_, set, message) => {
    const [cube] = await scene.cubes();
    const job = await scene.job(set);
    await job.reserve(Array(set.count ?? 1).fill(cube.nodes[0]));
    await expectFailure(job, 'Rejected', 'ConfigurationFailure', message);
    expect(await job.slices()).toEqual([]);
  });

  test('so many finished pods that the rest cover no whole Slice', async () => {
    const [cube] = await scene.cubes();
    const job = await scene.job({ tpus: 4, count: 16 });
    await job.editStatus(({ status }) => (status.reclaimablePods = [{ name: 'main', count: 5 }]));
    await job.reserve(Array(11).fill(cube.nodes[0]));
    await expectFailure(
      job,
      'Rejected',
      'ConfigurationFailure',
      /so many have finished that the 11 left/,
    );
  });
});

describe('a Workload that asks for no Slices is Ready', () => {
  test.each([
    ['no TPUs', { tpus: 0 }],
    [
      'another accelerator',
      { nodeSelector: { 'cloud.google.com/gke-tpu-accelerator': 'tpu-v6e-slice' } },
    ],
    ['a slice of its own, by name', { nodeSelector: { 'cloud.google.com/gke-tpu-slice': 'mine' } }],
    [
      'a slice of its own, by topology',
      { shape: undefined, nodeSelector: { [TOPOLOGY]: '4x4x4' } },
    ],
  ])('%s', async (_, set) => {
    const [cube] = await scene.cubes();
    const job = await scene.job(set);
    await job.reserve(cube.nodes);
    expect((await job.until('Ready')).podSetUpdates).toBeUndefined();
    expect([await job.slices(), await job.hasFinalizer()]).toEqual([[], false]);
  });

  test('TPUs with no shape, on nodes without partitions', async () => {
    await scene.api.create(NODES, {
      metadata: { name: 'fixed', labels: { 'kubernetes.io/hostname': 'fixed' } },
    });
    const job = await scene.job({ shape: undefined, tpus: 4 });
    await job.reserve(['fixed']);
    expect((await job.until('Ready')).message).toMatch(/No pod set needs a Slice/);
  });
});

describe('Ready', () => {
  test('comes only when every Slice is, with the selector for the pod sets on Slices', async () => {
    const cubes = await scene.cubes(4);
    const proceed = scene.during(scene.gke.holdForming(cubes[3].id));
    const job = await scene.job([
      { name: 'head', tpus: 0 },
      { name: 'workers', shape: ' 4 X 4×8 ', count: 4, subGroupCount: 2 },
    ]);
    await job.reserve({ workers: hostsOf([cubes[1], cubes[0], cubes[2], cubes[3]]) });
    await job.until('Pending', /^1 of 2 Slices ready: s-4x4x8-\w+ is ACTIVATING/);
    proceed();

    expect((await job.until('Ready')).podSetUpdates).toEqual([
      { name: 'workers', nodeSelector: { [TOPOLOGY]: '4x4x8' } },
    ]);
    const slices = await job.slices();
    expect(slices.map(({ spec }) => spec.partitionIds).sort()).toEqual([
      [cubes[1].id, cubes[0].id],
      [cubes[2].id, cubes[3].id],
    ]);
    expect(slices[0].metadata).toMatchObject({
      labels: {
        'kueue.gke.io/tpu-slice-used-by-namespace': 'default',
        'kueue.gke.io/tpu-slice-used-by-workload': job.name,
      },
      annotations: {
        'accelerator.gke.io/owner-podset-name': 'workers',
        'slicegate.dev/owner-workload-uid': job.uid,
      },
    });
  });

  test('accepts a degraded Slice', async () => {
    const [cube] = await scene.cubes();
    scene.during(scene.gke.failForming(cube.id, { reason: 'ACTIVE_DEGRADED' }));
    const job = await scene.job({ nodeSelector: { [CUBE_STATE]: 'HEALTHY' } });
    await job.reserve(cube.nodes);
    expect((await job.until('Ready')).message).toMatch(/1 degraded/);
  });

  test('counts a leader and its workers together, and takes a shape from a selector', async () => {
    const [cube] = await scene.cubes(1, { real: true });
    const [half, otherHalf] = cube.partitions['2x4x4'];
    const member = { shape: '2x4x4', tpus: 4, podSetGroupName: 'group' };
    const group = await scene.job([
      { ...member, name: 'leader' },
      { ...member, name: 'worker', count: 7 },
    ]);
    await group.run({ leader: [half.nodes[3]], worker: half.nodes.toSpliced(3, 1) });
    expect((await group.check()).podSetUpdates.map(({ name }) => name)).toEqual([
      'leader',
      'worker',
    ]);
    expect((await group.slices()).map(({ spec }) => spec.partitionIds)).toEqual([[half.id]]);

    const nodeSelector = { 'cloud.google.com/gke-tpu-partition-2x4x4-state': 'HEALTHY' };
    const selecting = await scene.job({ shape: undefined, tpus: 4, count: 8, nodeSelector });
    await selecting.run(otherHalf.nodes);
    expect((await selecting.slices())[0].spec).toEqual({
      type: 'tpu7x',
      topology: '2x4x4',
      partitionIds: [otherHalf.id],
    });
  });

  test('finds a node by its hostname label, and fits any Workload name into a label', async () => {
    const [cube] = await scene.cubes();
    await relabel(cube.nodes[0], { 'kubernetes.io/hostname': 'another-name' });
    const job = await scene.job({}, { name: `1${'a'.repeat(61)}.${'b'.repeat(150)}` });
    await job.run(['another-name']);
    const [{ metadata }] = await job.slices();
    expect(metadata.labels['kueue.gke.io/tpu-slice-used-by-workload']).toBe(`1${'a'.repeat(61)}`);
  });

  test('is not written on a cached ACTIVE that no longer holds', async () => {
    const { job, cube, name } = await scene.running();
    await job.startPod(cube.nodes[0]);
    await job.requeue('Preempted');
    await scene.rests(job, 'queued');
    scene.during(scene.tap.lag('slices'));
    await job.reserve(cube.nodes).then(() => job.until('Ready'));
    await job.unreserve().then(() => job.until('Pending'));
    await scene.rests(job, 'queued');
    await scene.gke.failSlice(name);
    await job.reserve(cube.nodes);
    await expectFailure(job, 'Retry', 'RuntimeFailure', /FAILED/);
  });
});

describe('Retry', () => {
  test.each(['FAILED', 'SliceCreationFailed'])(
    'follows %s, with the message of GKE on the Workload and its Job',
    async (reason) => {
      const [cube] = await scene.cubes();
      scene.during(scene.gke.failForming(cube.id, { reason, message: 'link 7 is down' }));
      const job = await scene.job();
      await job.reserve(cube.nodes);
      await expectFailure(job, 'Retry', 'RuntimeFailure', `${reason} (link 7 is down)`);
      await eventually(async () => {
        const warnings = (await job.events()).filter(
          ({ type, note }) => type === 'Warning' && note.includes('link 7'),
        );
        expect(warnings.map(({ regarding }) => regarding.kind).sort()).toEqual(['Job', 'Workload']);
      });
    },
  );

  test.each([
    ['is gone', (name) => scene.api.remove(NODES, { name }), 'RuntimeFailure', 'is gone'],
    [
      'is unhealthy',
      (name) => relabel(name, { [CUBE_STATE]: 'UNHEALTHY' }),
      'RuntimeFailure',
      'is in an UNHEALTHY 4x4x4 partition',
    ],
    [
      'loses its label',
      (name) => relabel(name, { [CUBE_ID]: null }),
      'ConfigurationFailure',
      `lacks the label ${CUBE_ID}`,
    ],
  ])('follows when an assigned node %s', async (_, change, reason, message) => {
    const [cube] = await scene.cubes();
    scene.during(scene.gke.holdForming(cube.id));
    const job = await scene.job();
    await job.reserve(cube.nodes);
    await job.until('Pending', /ACTIVATING/);
    await change(cube.nodes[0]);
    await expectFailure(job, 'Retry', reason, `Node ${cube.nodes[0]} ${message}`);
  });

  test('follows a placement that cuts across partitions', async () => {
    const [cube] = await scene.cubes(1, { real: true });
    const job = await scene.job({ shape: '2x2x4', tpus: 4, count: 4 });
    await job.reserve(cube.nodes.slice(2, 6));
    await expectFailure(
      job,
      'Retry',
      'ConfigurationFailure',
      /does not cut into whole partitions.*8 of the 16 chips/,
    );
    expect(await job.slices()).toEqual([]);
  });

  test('does not follow from a node that only the cache lacks', async () => {
    scene.during(scene.tap.lag('nodes'));
    const [cube] = await scene.cubes();
    const job = await scene.job();
    await job.run(cube.nodes);
    expect(await job.condition()).toBeUndefined();
  });

  test('is at once the first time, then ever later, and Ready starts the count again', async () => {
    const [cube] = await scene.cubes();
    const job = await scene.job();
    const delays = [];
    for (let failures = 0; failures < 7; failures++) {
      await job.reserve(['no-such-node']);
      delays.push((await job.until('Retry')).requeueAfterSeconds);
      await job.requeue();
    }
    expect(delays).toEqual([0, 10, 20, 40, 80, 160, 300]);
    await job.run(cube.nodes);
    expect(Object.keys(await job.check()).sort()).toEqual([
      'lastTransitionTime',
      'message',
      'name',
      'podSetUpdates',
      'state',
    ]);
  });

  test('cuts a long message to the limits of the API, between characters', async () => {
    const cubes = await scene.cubes();
    scene.during(scene.gke.failForming(cubes[0].id, { message: '🧊'.repeat(8190) }));
    const job = await scene.job();
    await job.reserve(hostsOf(cubes));
    const { message } = await expectFailure(job, 'Retry', 'RuntimeFailure', /🧊\.\.\.$/u);
    expect(Buffer.byteLength(message)).toBeLessThanOrEqual(32_768);
    await eventually(async () =>
      expect((await job.events()).find(({ type }) => type === 'Warning').note).toMatch(
        /🧊\.\.\.$/u,
      ),
    );
  });
});

describe('Pending', () => {
  test('names the Slice in the way, of any shape and even terminating, and creates nothing on it', async () => {
    const [cube] = await scene.cubes(1, { real: true });
    const [small] = cube.partitions['2x2x1'];
    const first = await scene.job({ shape: '2x2x1', tpus: 4 });
    await first.run(small.nodes);
    const [{ metadata }] = await first.slices();
    const letGo = scene.during(scene.gke.holdDraining(small.id));
    await first.finish();

    const second = await scene.job({ tpus: 4, count: 16 });
    await second.reserve(cube.nodes);
    await second.until(
      'Pending',
      new RegExp(`waits for Slice ${metadata.name} \\(of Workload ${first.key}, being deleted\\)`),
    );
    expect(await second.slices()).toEqual([]);
    letGo();
    await second.until('Ready');
    expect(scene.gke.collisions).toEqual([]);
  });

  test('names a refused create, and goes on once it is allowed', async () => {
    const [cube] = await scene.cubes();
    const allow = scene.during(
      scene.tap.intercept(
        ({ method, kind }) =>
          method === 'POST' && kind === 'slices' && { code: 403, message: 'no capacity today' },
      ),
    );
    const job = await scene.job();
    await job.reserve(cube.nodes);
    await job.until('Pending', /the create of s-4x4x4-\w+ was refused: no capacity today/);
    allow();
    await job.until('Ready');
  });

  test.each([
    ['no nodes', {}, /set topologyName/],
    ['a delayed placement', { delayedTopologyRequest: 'Pending' }, /ProvisioningRequest/],
    [
      'no hosts',
      {
        topologyAssignment: { ...assignment('main', ['a']).topologyAssignment, levels: [CUBE_ID] },
      },
      /names no hosts/,
    ],
    ['too many pods', { ...assignment('main', ['a', 'b']), count: 1 }, /places 2 of 1 pods/],
  ])('names a pod set whose assignment has %s', async (_, main, message) => {
    const job = await scene.job();
    await job.reserve({ main });
    expect((await job.until('Pending', /Pod set main has no usable assignment/)).message).toMatch(
      message,
    );
  });
});

describe('with short timeouts', () => {
  test.each(['ACTIVATING', 'UNKNOWN'])(
    'a Slice that stays %s ends in Retry, and is deleted',
    async (reason) => {
      await scene.use(...SHORT_TIMEOUTS);
      const [cube] = await scene.cubes();
      scene.during(
        reason === 'UNKNOWN'
          ? scene.gke.failForming(cube.id, { reason })
          : scene.gke.holdForming(cube.id),
      );
      const job = await scene.job();
      await job.reserve(cube.nodes);
      await expectFailure(
        job,
        'Retry',
        'FormationTimeout',
        new RegExp(`--activation-timeout=2s.* is ${reason}`),
      );
      await job.untilSlices(0);
    },
  );

  test('a departing holder gets the drain timeout on top, and one that stays does not', async () => {
    await scene.use(...SHORT_TIMEOUTS);
    const [held, occupied] = await scene.cubes(2);
    await scene.formSlice('departing', '4x4x4', [held.id]);
    const stranger = await scene.formSlice('stranger', '4x4x4', [occupied.id]);
    scene.during(scene.gke.holdDraining(held.id));
    await scene.cluster.kubectl(['delete', 'slice', 'departing', '--wait=false']);

    const waited = async (cube, holder) => {
      const job = await scene.job();
      await job.reserve(cube.nodes);
      const { lastTransitionTime } = await expectFailure(job, 'Retry', 'FormationTimeout', holder);
      return (
        Date.parse(lastTransitionTime) -
        Date.parse((await job.condition('QuotaReserved')).lastTransitionTime)
      );
    };
    const [forDeparting, forStranger] = await Promise.all([
      waited(held, /being deleted/),
      waited(occupied, /not made by a slice controller/),
    ]);
    expect(forDeparting).toBeGreaterThanOrEqual(5000);
    expect(forStranger).toBeGreaterThanOrEqual(2000);
    expect(await scene.slice('stranger')).toEqual(stranger);
  });

  test('a refused create and a missing assignment end in Retry too', async () => {
    await scene.use(...SHORT_TIMEOUTS);
    const [cube] = await scene.cubes();
    scene.during(
      scene.tap.intercept(
        ({ method, kind }) =>
          method === 'POST' && kind === 'slices' && { code: 422, message: 'never' },
      ),
    );
    const [refused, unplaced] = [await scene.job(), await scene.job()];
    await Promise.all([refused.reserve(cube.nodes), unplaced.reserve({})]);
    await expectFailure(refused, 'Retry', 'FormationTimeout', /was refused: never/);
    await expectFailure(unplaced, 'Retry', 'FormationTimeout', /no usable assignment/);
  });
});

describe('with other options', () => {
  const gates =
    'UseRetryMechanismForSliceCreation=true,FailOnUntoleratedDegradedSlice=true,TopologyFromNodeSelectorOrAffinity=false';
  const use = () => scene.use('--max-retries=2', `--feature-gates=${gates}`);

  test('a deadline comes from the cluster, so a restart does not move it', async () => {
    await scene.use();
    const [cube] = await scene.cubes();
    scene.during(scene.gke.holdForming(cube.id));
    const [forming, overdue] = [await scene.job(), await scene.job()];
    await forming.reserve(cube.nodes);
    const entry = await forming.until('Pending', /ACTIVATING.*Waiting until/);
    await scene.restart([], () => overdue.reserve({}, { at: Date.now() - 4 * 60_000 }));
    await expectFailure(overdue, 'Retry', 'FormationTimeout', /--activation-timeout=3m/);
    await scene.quiesce();
    expect(await forming.check()).toEqual(entry);
  });

  test('--max-retries turns the failure after the last Retry into Rejected', async () => {
    await use();
    const job = await scene.job();
    for (let retries = 0; retries < 2; retries++) {
      await job.reserve(['no-such-node']).then(() => job.until('Retry'));
      await job.requeue();
    }
    await job.reserve(['no-such-node']);
    await expectFailure(
      job,
      'Rejected',
      'RuntimeFailure',
      /Gave up after 3 failures in a row.*no-such-node is gone/,
    );
  });

  test('with GKE-side retry, SliceCreationFailed is waited out', async () => {
    await use();
    const [cube] = await scene.cubes();
    scene.during(scene.gke.failForming(cube.id, { reason: 'SliceCreationFailed' }));
    const job = await scene.job();
    await job.reserve(cube.nodes);
    await job.until('Pending', /SliceCreationFailed/);
    const [{ metadata }] = await job.slices();
    expect(metadata.annotations['slice.gke.io/retry-on-failure']).toBe('true');
    await scene.gke.setState(metadata.name, 'ACTIVE');
    await job.until('Ready');
  });

  test('degraded is failed for pods that select only HEALTHY', async () => {
    await use();
    const cubes = await scene.cubes(2);
    scene.during(scene.gke.failForming(cubes[0].block, { reason: 'ACTIVE_DEGRADED' }));
    const [strict, lenient] = [
      await scene.job({ nodeSelector: { [CUBE_STATE]: 'HEALTHY' } }),
      await scene.job(),
    ];
    await Promise.all([strict.reserve(cubes[0].nodes), lenient.run(cubes[1].nodes)]);
    await expectFailure(strict, 'Retry', 'RuntimeFailure', /ACTIVE_DEGRADED/);
  });

  test('a selector names no shape while its gate is off', async () => {
    await use();
    const [cube] = await scene.cubes();
    const job = await scene.job({ shape: undefined, nodeSelector: { [CUBE_STATE]: 'HEALTHY' } });
    await job.reserve(cube.nodes);
    await expectFailure(job, 'Rejected', 'ConfigurationFailure', /names no shape/);
  });
});
