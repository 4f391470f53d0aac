import { describe, expect, test } from '@jest/globals';
import { hostsOf, useScene } from '../../support/scene.js';
import { eventually, until } from '../../support/until.js';
import { CHECK, createCheck, setCondition } from '../../support/workloads.js';

const scene = useScene();
const [SLICES, UPDATE, CURRENT] = ['slices', 'update-revision', 'current-revision'].map(
  (name) => `slicegate.dev/${name}`,
);

const untilPromoted = (job) =>
  until(`${job.name} is promoted`, async () => {
    const annotations = await job.annotations();
    return annotations[CURRENT] && annotations[CURRENT] === annotations[UPDATE] && annotations;
  });

describe('what others wrote is kept, and our own failure is cleared', () => {
  test('through a whole life cycle', async () => {
    await createCheck(scene.api, 'budget', 'example.com/budget');
    const [cube] = await scene.cubes();
    const metadata = {
      annotations: { 'example.com/team': 'a' },
      labels: { tier: 'gold' },
      finalizers: ['example.com/keep'],
    };
    const job = await scene.job({}, { checks: ['budget', CHECK], metadata });
    const before = await job.editStatus((workload) => setCondition(workload, 'Audited', 'True'));
    const expectKept = async () => {
      const workload = await job.get();
      expect(workload.spec).toEqual(before.spec);
      expect(workload.metadata).toMatchObject({
        ...metadata,
        finalizers: expect.arrayContaining(metadata.finalizers),
      });
      expect(await job.check('budget')).toEqual(before.status.admissionChecks[0]);
      expect(await job.condition('Audited')).toEqual(before.status.conditions[0]);
    };

    await job.run(cube.nodes).then(expectKept);
    await scene.gke.failSlice((await job.slices())[0].metadata.name);
    await job.until('Retry').then(expectKept);
    await job.requeue().then(() => job.untilReleased());
    expect(await job.condition()).toMatchObject({ status: 'True', reason: 'RuntimeFailure' });
    await job.run(cube.nodes).then(expectKept);
    expect(await job.condition()).toMatchObject({ status: 'False', reason: 'Recovered' });
    await job
      .finish()
      .then(() => job.untilReleased())
      .then(expectKept);
  });

  test('when it lands between our read and our write', async () => {
    const job = await scene.job();
    let raced = false;
    scene.during(
      scene.tap.intercept(async ({ kind, name }) => {
        if (kind !== 'workloads/status' || name !== job.name || raced) return;
        raced = true;
        await job.editStatus(({ status }) =>
          status.admissionChecks.unshift({ ...status.admissionChecks[0], name: 'late' }),
        );
      }),
    );
    await job.run(hostsOf(await scene.cubes()));
    expect(await job.check('late')).toMatchObject({ state: 'Pending', message: '' });
    expect(scene.tap.requests).toContainEqual(
      expect.objectContaining({ name: job.name, code: 409 }),
    );
  });
});

describe('only a change is written', () => {
  test('a transition time moves with the state and not with the message', async () => {
    const [cube] = await scene.cubes();
    const proceed = scene.during(scene.gke.holdForming(cube.id));
    const job = await scene.job();
    const lastTransitionTime = '2020-01-01T00:00:00Z';
    await job.editStatus(({ status }) =>
      Object.assign(status.admissionChecks[0], { lastTransitionTime }),
    );
    await job.reserve(cube.nodes);
    expect(await job.until('Pending', /ACTIVATING/)).toMatchObject({ lastTransitionTime });
    proceed();
    expect(Date.parse((await job.until('Ready')).lastTransitionTime)).toBeGreaterThan(
      Date.parse(lastTransitionTime),
    );
  });

  test('a restart of a settled cluster causes no write, and no Event', async () => {
    const [running, failed, finished] = [
      await scene.running(),
      await scene.running(),
      await scene.running(),
    ];
    await scene.gke.failSlice(failed.name);
    await finished.job.finish();
    const [rejected, unplaced] = [await scene.job({ shape: '1x1x1' }), await scene.job()];
    await Promise.all([rejected.reserve(['a']), unplaced.reserve({})]);
    await Promise.all([
      untilPromoted(running.job),
      failed.job.untilSlices(0),
      finished.job.untilReleased(),
      unplaced.until('Pending'),
    ]);
    await scene.quiesce();

    await scene.restart([], () => (scene.tap.requests.length = 0));
    const sentinel = await scene.quiesce();
    const isSentinels = (write) =>
      write.name === sentinel.name || JSON.stringify(write.body).includes(sentinel.uid);
    expect((await scene.tap.writes()).filter((write) => !isSentinels(write))).toEqual([]);
  });
});

describe('only what is ready is promoted', () => {
  test('the update revision follows each placement, and the current one the last that ran', async () => {
    const [good, bad, next] = await scene.cubes(3);
    const job = await scene.job();
    const proceed = scene.during(scene.gke.holdForming(good.id));
    await job.reserve(good.nodes);
    await job.until('Pending', /ACTIVATING/);
    const forming = await job.annotations();
    expect(forming).toEqual({
      [SLICES]: (await job.slices())[0].metadata.name,
      [UPDATE]: expect.any(String),
    });
    proceed();
    expect(await untilPromoted(job)).toEqual({ ...forming, [CURRENT]: forming[UPDATE] });

    await job.requeue('Preempted');
    await eventually(async () =>
      expect(await job.annotations()).toEqual({ [CURRENT]: forming[UPDATE] }),
    );
    scene.during(scene.gke.failForming(bad.id));
    await job.reserve(bad.nodes).then(() => job.until('Retry'));
    await scene.quiesce();
    const failed = await job.annotations();
    expect(failed).toEqual({
      [SLICES]: expect.any(String),
      [UPDATE]: expect.not.stringMatching(forming[UPDATE]),
      [CURRENT]: forming[UPDATE],
    });

    await job.requeue();
    await job.run(next.nodes);
    expect([forming[UPDATE], failed[UPDATE]]).not.toContain((await untilPromoted(job))[CURRENT]);
  });

  test('a ready Slice of the old placement does not stand in for a wanted one', async () => {
    const { job, cube } = await scene.running();
    const ran = await untilPromoted(job);
    const [next] = await scene.cubes();
    await job.startPod(cube.nodes[0]);
    scene.during(scene.gke.holdForming(next.id));
    await job.requeue('Preempted');
    await job.reserve(next.nodes);
    await job.until('Pending', /^0 of 1 Slice ready.*ACTIVATING/);
    await eventually(async () =>
      expect((await job.annotations())[UPDATE]).not.toMatch(ran[UPDATE]),
    );
    expect([(await job.annotations())[CURRENT], (await job.slices()).length]).toEqual([
      ran[CURRENT],
      2,
    ]);
  });
});

describe('an option that is turned off takes back what it wrote', () => {
  test('Workload annotations, from running and from finished Workloads', async () => {
    const metadata = { annotations: { 'example.com/team': 'a' } };
    const jobs = [
      (await scene.running(1, { metadata })).job,
      (await scene.running(1, { metadata })).job,
    ];
    await Promise.all(jobs.map(untilPromoted));
    await jobs[1].finish();
    await scene.restart(['--report-workload-annotations=false']);
    jobs.push((await scene.running(1, { metadata })).job);
    for (const job of jobs)
      await eventually(async () => expect(await job.annotations()).toEqual(metadata.annotations));
  });
});
