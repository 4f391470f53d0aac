import { beforeAll, describe, expect, test } from '@jest/globals';
import { NODES } from '../../../src/kube/resources.js';
import { CUSTOM, PODS } from '../../../src/sandbox/kinds.js';
import { assignedHostnames } from '../../../src/workload/assignment.js';
import { hostsOf, useScene } from '../../support/scene.js';
import { eventually, until } from '../../support/until.js';
import { assignment, CONTROLLER, podSet } from '../../support/workloads.js';

const scene = useScene([
  '--feature-gates=MoveFailedSlices=true',
  '--retry-delay-on-slice-failure=0s',
  '--keep-queue-position',
]);
beforeAll(async () => {
  await scene.cluster.installCrds(['ClusterQueue', 'ResourceFlavor']);
  await scene.api.create(CUSTOM.ClusterQueue, { metadata: { name: 'queue' }, spec: {} });
});

const RECORD = 'slicegate.dev/replicas';

/** A job that asks for repair runs on two cubes. The first is the one that a test breaks. */
async function repairable(spares = 0) {
  const cubes = await scene.cubes(2 + spares);
  const training = await scene.training(cubes.slice(0, 2), { recovery: 'repair' });
  await scene.quiesce();
  return { ...training, cubes, cube: cubes[0], spare: cubes[2] };
}

async function breakCube({ cube, name }) {
  await scene.setHealth(cube, 'UNHEALTHY');
  await scene.quiesce();
  await scene.gke.failSlice(name);
}

function reaches(job, reason) {
  const condition = () => job.condition('TPUSliceRepair');
  return until(`the repair is ${reason}`, async () => (await condition())?.reason === reason, {
    show: condition,
  });
}

/** Plays the job's controller, and checks that nothing but the one replica was touched. */
async function replacePod({ job, pods, slices }, cube) {
  await until('the old pod is deleted', () => scene.isDeleted(pods[0]));
  await job.startPod(cube.nodes[0], { tpus: 64, replica: 0 });
  await reaches(job, 'Repaired');
  expect(await scene.isDeleted(pods[1])).toBe(false);
  expect((await scene.slice(slices[1].metadata.name)).metadata.uid).toBe(slices[1].metadata.uid);
  expect([(await job.check()).state, await job.condition()]).toEqual(['Ready', undefined]);
}

/** Waits for Retry, plays Kueue's eviction, and checks that nothing of the repair is left. */
async function endsInRetry({ job, pods }, message) {
  await job.until('Retry', message);
  expect(await scene.isDeleted(pods[1])).toBe(false);
  await job.requeue();
  await job.endPods();
  await job.untilReleased();
  await until('the record is gone', async () => !(await job.annotations())[RECORD]);
}

const isRewrite = ({ kind, body }) =>
  kind === 'workloads/status' && JSON.stringify(body).includes('/topologyAssignment');

describe('in place', () => {
  test('a failed Slice is formed again, and the condition and Events show it', async () => {
    const before = await repairable(1);
    const { job, cube, name } = before;
    const form = scene.during(scene.gke.holdForming(cube.id));
    const since = scene.tap.requests.length;
    await scene.gke.failSlice(name);
    await reaches(job, 'Forming');
    expect(await job.condition('TPUSliceRepair')).toMatchObject({
      status: 'True',
      message: expect.stringContaining(`${name} (FAILED (a host was lost))`),
    });
    await until('the deadline is shown', () => job.condition('TPUSliceDeadline'));
    form();
    await replacePod(before, cube);

    const writes = (await scene.tap.writes(since)).filter((it) =>
      [job.name, name].includes(it.name),
    );
    expect(JSON.stringify(writes[0].body)).toContain('replicas');
    const deletions = (await scene.tap.writes(since)).filter(({ kind }) => kind === 'pods');
    expect(deletions.map(({ body }) => body.gracePeriodSeconds)).toEqual([undefined]);
    await eventually(async () =>
      expect((await job.events()).map(({ reason }) => reason)).toEqual(
        expect.arrayContaining(['SliceRepairStarted', 'SliceRepairStep', 'SliceRepaired']),
      ),
    );
  });

  test('a deleted Slice is formed again', async () => {
    const before = await repairable();
    await scene.api.remove(CUSTOM.Slice, { name: before.name });
    await replacePod(before, before.cube);
  });

  test('a cube that never forms again ends in Retry', async () => {
    const before = await repairable();
    scene.during(scene.gke.failForming(before.cube.id));
    await scene.gke.failSlice(before.name);
    await endsInRetry(before, /failed 4 times in a row/);
  });

  test('a refused deletion of the pods ends in Retry', async () => {
    const before = await repairable();
    scene.forbid(({ method, kind }) => method === 'DELETE' && kind === 'pods');
    await scene.gke.failSlice(before.name);
    await endsInRetry(before, /deleting its pods was refused/);
  });
});

describe('a pod that its Job tracks', () => {
  async function tracked() {
    const before = await repairable();
    const finalizers = ['batch.kubernetes.io/job-tracking'];
    await scene.cluster.mergePatch(PODS, before.pods[0].metadata, { metadata: { finalizers } });
    await scene.quiesce();
    return before;
  }

  test('loses that finalizer before it is deleted, so that an exit with 0 is no success', async () => {
    const before = await tracked();
    const since = scene.tap.requests.length;
    await scene.gke.failSlice(before.name);
    await replacePod(before, before.cube);
    const writes = (await scene.tap.writes(since)).filter(({ kind }) => kind === 'pods');
    expect(writes.map(({ method }) => method)).toEqual(['PATCH', 'DELETE']);
    expect(
      (await scene.api.get(PODS, before.pods[0].metadata)).metadata.finalizers,
    ).toBeUndefined();
  });

  test('is left alone without the right to do that, and its job gets Retry', async () => {
    const before = await tracked();
    scene.forbid(({ method, kind }) => method === 'PATCH' && kind === 'pods');
    await scene.gke.failSlice(before.name);
    await before.job.until('Retry', /counting the stopped pods as finished.* was refused/);
    expect(await scene.isDeleted(before.pods[0])).toBe(false);
    await before.job.requeue();
  });
});

describe('a move', () => {
  test('reads the ResourceFlavor again after an error', async () => {
    const before = await repairable(1);
    await scene.api.create(CUSTOM.ResourceFlavor, { metadata: { name: 'flaky' }, spec: {} });
    await before.job.editStatus(({ status }) => {
      status.admission.podSetAssignments[0].flavors = { 'google.com/tpu': 'flaky' };
    });
    let errors = 5;
    scene.during(
      scene.tap.intercept(({ kind }) =>
        kind === 'resourceflavors' && errors-- > 0 ? { kind: 'Status', code: 500 } : undefined,
      ),
    );
    const taints = [{ key: 'slicegate.dev/held', value: 'drain', effect: 'NoSchedule' }];
    await scene.patchNode(before.cube, { spec: { taints } });
    await replacePod(before, before.spare);
    expect(errors).toBeLessThan(0);
  });

  test("passes over a spare that other pods fill, and takes Kueue's note of the old host away", async () => {
    const before = await repairable(2);
    const [full, roomy] = before.cubes.slice(2);
    await scene.api.create(PODS, {
      metadata: { namespace: 'default', generateName: 'squatter-' },
      spec: { ...podSet({}).template.spec, nodeName: full.nodes[0] },
    });
    await before.job.editStatus(({ status }) => {
      status.unhealthyNodes = [{ name: before.cube.nodes[0] }];
    });
    await breakCube(before);
    await replacePod(before, roomy);
    expect((await before.job.get()).status.unhealthyNodes).toEqual([]);
  });

  test('lets a job with min-replicas grow back, long after --repair-timeout', async () => {
    await scene.use('--repair-timeout=1s');
    const before = await repairable(1);
    const other = await (await scene.job()).run(before.spare.nodes);
    await before.job.edit(({ spec }) => {
      spec.podSets[0].template.metadata.annotations['slicegate.dev/min-replicas'] = '1';
    });
    await breakCube(before);
    await before.job.until('Ready', /^1 of 2 replicas run.*waiting for usable nodes/);
    const [{ startedAt }] = JSON.parse((await before.job.annotations())[RECORD]).repairs;
    await until('the timeout has passed', () => Date.now() > startedAt + 1000);
    await other.finish();
    // Its old pod went long ago, so only this shows that a new one will be left alone.
    await reaches(before.job, 'RestartingPods');
    await replacePod(before, before.spare);
    await scene.use();
  });

  test("rewrites one replica's hosts, and Retry meets a job that Kueue puts there too", async () => {
    const before = await repairable(1);
    const { job, cubes, spare } = before;
    await breakCube(before);
    await replacePod(before, spare);
    expect(assignedHostnames(await job.get())).toEqual(hostsOf([spare, cubes[1]]));

    const rival = await scene.job();
    await rival.reserve(spare.nodes);
    await rival.until('Retry', new RegExp(`${job.name} took some of the assigned nodes`));
    expect([await rival.slices(), (await job.check()).state]).toEqual([[], 'Ready']);
  });

  test('leaves a cube that looks healthy and fails again', async () => {
    const before = await repairable(1);
    scene.during(scene.gke.failForming(before.cube.id));
    await scene.gke.failSlice(before.name);
    await until('it has moved', async () =>
      assignedHostnames(await before.job.get()).includes(before.spare.nodes[0]),
    );
    await until('the spare is formed', async () =>
      (await before.job.slices()).some(({ spec }) => spec.partitionIds[0] === before.spare.id),
    );
    // Its old pod may have gone with the first attempt, so only this shows that a new one will be left alone.
    await until('its pods are stopped', async () => {
      const [{ awaitedPods }] = JSON.parse((await before.job.annotations())[RECORD]).repairs;
      return awaitedPods !== undefined;
    });
    await replacePod(before, before.spare);
  });

  test('waits for a spare that another job holds', async () => {
    const before = await repairable(1);
    const other = await (await scene.job()).run(before.spare.nodes);
    await breakCube(before);
    await reaches(before.job, 'WaitingForNodes');
    await other.finish();
    await replacePod(before, before.spare);
  });

  test('wins the spare from a job that is placed there just before the rewrite', async () => {
    const before = await repairable(1);
    const rival = await scene.job();
    let placed;
    scene.during(
      scene.tap.intercept(async (request) => {
        if (isRewrite(request)) await (placed ??= rival.reserve(before.spare.nodes));
      }),
    );
    await breakCube(before);
    await rival.until('Retry', /took some of the assigned nodes/);
    await rival.requeue();
    await replacePod(before, before.spare);
  });

  test('ends in Retry when the rewrite is refused', async () => {
    const before = await repairable(1);
    scene.forbid(isRewrite);
    await breakCube(before);
    await endsInRetry(before, /rewriting the assignment was refused/);
  });

  test.each(['Forming', 'Repaired'])(
    'ends in Retry when the rewrite is overwritten while the repair is %s',
    async (step) => {
      const before = await repairable(1);
      if (step === 'Forming') scene.during(scene.gke.holdForming(before.spare.id));
      await breakCube(before);
      await (step === 'Forming' ? reaches(before.job, step) : replacePod(before, before.spare));
      await before.job.editStatus(({ status }) => {
        status.admission.podSetAssignments = [
          assignment('main', hostsOf(before.cubes.slice(0, 2))),
        ];
      });
      await endsInRetry(before, /assignment/);
    },
  );
});

test('a priority is raised before the Retry, and restored with the quota across a crash', async () => {
  const { job, cube, name } = await scene.running();
  await job.edit(({ spec }) => (spec.priority = 7));
  await scene.gke.failSlice(name);
  await job.until('Retry');
  await job.requeue();
  await job.untilReleased();
  expect((await job.get()).spec.priority).toBe(8);

  await scene.restart([], () => job.reserve(cube.nodes));
  await job.until('Ready');
  expect((await job.get()).spec.priority).toBe(7);
  expect(await job.annotations()).not.toHaveProperty(['slicegate.dev/original-priority']);
});

describe('a repair that waits for its cube', () => {
  test('ends in Retry when repair is turned off', async () => {
    const before = await repairable();
    await breakCube(before);
    await reaches(before.job, 'WaitingForNodes');
    await scene.restart(['--repair-timeout=0']);
    await endsInRetry(before, /--repair-timeout=0/);
    await reaches(before.job, 'Abandoned');
  });

  test('ends in Retry at --repair-timeout', async () => {
    await scene.use('--repair-timeout=2s');
    const before = await repairable();
    await breakCube(before);
    await endsInRetry(before, /within --repair-timeout=2s: .*UNHEALTHY/);
  });
});

test('a partition that a replica leaves before its label is tainted once it has moved', async () => {
  await scene.use('--taint-failed-partitions');
  // A tenth of the fleet may be tainted.
  await scene.cubes(10);
  const before = await repairable(1);
  const { job, cube, spare, name } = before;
  const since = scene.tap.requests.length;
  await scene.gke.failSlice(name, 'Partition is in failed state');
  await replacePod(before, spare);
  await until('the partition that it left is tainted', async () => {
    const { spec } = await scene.api.get(NODES, { name: cube.nodes[0] });
    return spec.taints.some(({ key }) => key === 'slicegate.dev/quarantined');
  });
  const writes = (await scene.tap.writes(since)).filter((it) =>
    [job.name, ...cube.nodes].includes(it.name),
  );
  expect(writes.findIndex(({ kind }) => kind === 'nodes')).toBeGreaterThan(
    writes.findIndex(isRewrite),
  );
});

describe('Kueue can clear the assignment by a server-side apply', () => {
  const managersOfAssignment = async (job) =>
    (await job.get()).metadata.managedFields
      .filter(({ fieldsV1 }) => fieldsV1['f:status']?.['f:admission'])
      .map(({ manager }) => manager);
  const isDisowned = (job) =>
    until(
      'slicegate manages none of it',
      async () => !(await managersOfAssignment(job)).includes(CONTROLLER),
    );

  test('after a move', async () => {
    await scene.use();
    const before = await repairable(1);
    await breakCube(before);
    await replacePod(before, before.spare);
    await isDisowned(before.job);
    expect(assignedHostnames(await before.job.get(), before.job.podSets)).toContain(
      before.spare.nodes[0],
    );
  });

  test('after a move by an earlier release, which kept the fields', async () => {
    const { job, cube } = await scene.running();
    await scene.restart([], async () => {
      const patch = JSON.stringify({
        status: { unhealthyNodes: [{ name: cube.nodes[0] }], admission: { clusterQueue: 'other' } },
      });
      await scene.cluster.kubectl([
        ...['patch', 'workload', job.name, '--namespace', job.namespace, '--subresource=status'],
        ...['--type=merge', `--field-manager=${CONTROLLER}`, '--patch', patch],
      ]);
      expect(await managersOfAssignment(job)).toContain(CONTROLLER);
    });
    await isDisowned(job);
  });
});
