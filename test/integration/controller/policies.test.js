import { beforeAll, expect, test } from '@jest/globals';
import { SLICE_POLICIES } from '../../../src/config/slice-policy.js';
import { CUSTOM } from '../../../src/sandbox/kinds.js';
import { runCli } from '../../support/cli.js';
import { deployFile } from '../../support/installation.js';
import { useScene } from '../../support/scene.js';
import { eventually, until } from '../../support/until.js';
import { CHECK, CONTROLLER } from '../../support/workloads.js';

const scene = useScene(['--activation-timeout=1h']);
beforeAll(() => addCheck('early', 'early'));

function addCheck(name, policy, reference = {}) {
  const parameters = { apiGroup: 'slicegate.dev', kind: 'SlicePolicy', name: policy, ...reference };
  return scene.api.create(CUSTOM.AdmissionCheck, {
    metadata: { name },
    spec: { controllerName: CONTROLLER, parameters },
  });
}

const addPolicy = (name, spec) => scene.api.create(SLICE_POLICIES, { metadata: { name }, spec });

function expectActive(name, expected) {
  return eventually(async () => {
    const { status } = await scene.api.get(CUSTOM.AdmissionCheck, { name });
    expect(status?.conditions.find(({ type }) => type === 'Active')).toMatchObject(expected);
  });
}

const badReference = (message) => ({
  status: 'False',
  reason: 'BadParametersRef',
  message: expect.stringMatching(message),
});

/** A check of this name under a policy of this name. */
async function queueWith(name, spec) {
  await addPolicy(name, spec);
  await addCheck(name, name);
  await expectActive(name, { status: 'True' });
  return name;
}

/** A reserved Workload under these checks. `reaches` waits for the first one's state. */
async function reservedUnder(checks, { forms = true } = {}) {
  const [cube] = await scene.cubes();
  if (!forms) scene.during(scene.gke.holdForming(cube.id));
  const job = await scene.job({}, { checks });
  await job.reserve(cube.nodes);
  const reaches = (state, message = /./) =>
    until(
      `${job.name} is ${state}`,
      async () => {
        const entry = await job.check(checks[0]);
        return entry.state === state && message.test(entry.message);
      },
      { show: () => job.check(checks[0]) },
    );
  return { job, reaches };
}

async function runningUnder(check) {
  const { job, reaches } = await reservedUnder([check]);
  await reaches('Ready');
  await job.admit();
  const [{ metadata }] = await job.slices();
  return { job, reaches, name: metadata.name };
}

const command = (...args) => runCli([...args, `--kubeconfig=${scene.cluster.kubeconfig}`]);

test('with no CRD only the check that names a SlicePolicy is affected, until it is installed', async () => {
  await addCheck('foreign', 'any', { apiGroup: 'example.com' });
  await expectActive('early', badReference(/CRD is not installed/));
  await expectActive('foreign', { status: 'True' });
  await (await reservedUnder(['foreign'])).reaches('Ready');
  const { job, reaches } = await reservedUnder(['early']);
  await reaches('Pending', /AdmissionCheck early: .*CRD is not installed/);

  await scene.cluster.kubectl(['apply', '-f', '-'], { input: deployFile('slicepolicy.yaml') });
  await reaches('Pending', /SlicePolicy early does not exist/);
  expect(await job.slices()).toEqual([]);
  await addPolicy('early', {});
  await reaches('Ready');
  await expectActive('early', { status: 'True' });
});

test.each([
  [{ activationTimeout: '10' }, /activationTimeout/],
  [{ activationTimeout: '0s' }, /above 0/],
  [{ drainTimeout: '1d' }, /drainTimeout/],
  [{ repairTimeout: 600 }, /with a unit/],
  [{ maxRetries: -1 }, /maxRetries/],
  [{ reuseSlices: 'yes' }, /reuseSlices/],
])('the schema refuses %j', async (spec, message) => {
  await expect(addPolicy('bad', spec)).rejects.toThrow(message);
});

test('two queues give different verdicts, and the first check by name governs a job with two', async () => {
  const hasty = await queueWith('hasty', { activationTimeout: '1s', repairTimeout: 0 });
  const patient = await queueWith('patient', { activationTimeout: '2h' });
  const waits = await reservedUnder([patient], { forms: false });
  await waits.reaches('Pending', /ACTIVATING/);
  for (const checks of [[hasty], [patient, CHECK, hasty]])
    await (
      await reservedUnder(checks, { forms: false })
    ).reaches('Retry', /--activation-timeout=1s/);
  expect((await waits.job.check(patient)).state).toBe('Pending');

  const explained = JSON.parse((await command('explain', waits.job.name, '-o=json')).stdout);
  expect(explained.workloads[0].policy).toMatchObject({ check: patient, slicePolicy: patient });
  expect(explained.workloads[0].policy.fields).toEqual(
    expect.arrayContaining([
      { field: 'activationTimeout', value: '2h', source: 'slice-policy' },
      { field: 'drainTimeout', value: '10m', source: 'admission-check' },
    ]),
  );
  expect((await command('doctor')).stdout).toMatch(
    /From SlicePolicy hasty, named by check hasty:\s+activationTimeout=1s/,
  );

  await scene.cluster.mergePatch(
    SLICE_POLICIES,
    { name: patient },
    { spec: { activationTimeout: '1s' } },
  );
  await waits.reaches('Retry');
});

test('a running job keeps its policy when that is deleted, across a restart, and is still watched', async () => {
  const check = await queueWith('doomed', { unknownHealthGrace: '1s' });
  const { job, reaches, name } = await runningUnder(check);
  await scene.api.remove(SLICE_POLICIES, { name: check });
  await expectActive(check, badReference(/does not exist/));
  await scene.restart();
  await scene.rests(job, 'running');
  await scene.gke.setState(name, 'UNKNOWN');
  await reaches('Retry', /--unknown-health-grace=1s/);
});

test("an idle Slice is kept by its queue's policy, though the flag is off", async () => {
  const check = await queueWith('thrifty', { reuseSlices: true });
  const { job, name } = await runningUnder(check);
  await job.finish().then(() => job.untilReleased());
  await scene.quiesce();
  expect((await scene.slice(name)).metadata.annotations).toHaveProperty([
    'slicegate.dev/idle-since',
  ]);
  await scene.cluster.mergePatch(SLICE_POLICIES, { name: check }, { spec: { idleSliceTtl: '1s' } });
  await scene.untilGone(name);
});

test('a mistyped kind, or no right to read policies, is named on that check alone', async () => {
  await addCheck('mistyped', 'early', { kind: 'slicepolicy' });
  await expectActive('mistyped', badReference(/write SlicePolicy/));
  scene.during(scene.tap.intercept(({ kind }) => kind === 'slicepolicies' && { code: 403 }));
  await scene.restart();
  await expectActive('early', badReference(/may not read SlicePolicy early/));
  await scene.running();
});
