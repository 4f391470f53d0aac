import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { PODS } from '../../../src/sandbox/kinds.js';
import { BATCH_JOBS } from '../../../src/workload/batch-job.js';
import { deployFile, SERVICE_ACCOUNT } from '../../support/installation.js';
import { useScene } from '../../support/scene.js';
import { eventually, until } from '../../support/until.js';
import { podSet, stamp } from '../../support/workloads.js';

const scene = useScene(['--dead-host-grace=1s', '--pod-start-grace=1s']);

const TRACKING = 'batch.kubernetes.io/job-tracking';
const SHAPE = 'cloud.google.com/gke-tpu-slice-topology';
const live = ({ metadata }) => scene.api.get(PODS, metadata);
const stop = ({ metadata }) => scene.api.remove(PODS, metadata, undefined, 1);
const setReady = (cube, status) =>
  scene.patchNode(cube, {
    status: { conditions: [{ type: 'Ready', status, lastTransitionTime: stamp(Date.now()) }] },
  });
const untilCondition = (job, type, wanted) =>
  eventually(async () => expect(await job.condition(type)).toMatchObject(wanted));

/** A job is evicted for a failed Slice, and its pod, which a Job made, is never confirmed to have ended. */
async function evictedWithPodLeft({ podReplacementPolicy = 'Failed', finalizers } = {}) {
  const { job, cube, name } = await scene.running();
  const template = { spec: { ...podSet({}).template.spec, restartPolicy: 'Never' } };
  const { metadata } = await scene.api.create(BATCH_JOBS, {
    metadata: { namespace: job.namespace, generateName: 'maker-' },
    spec: { podReplacementPolicy, template },
  });
  const owner = { apiVersion: 'batch/v1', kind: 'Job', name: metadata.name, uid: metadata.uid };
  const pod = await job.startPod(cube.nodes[0], {
    tpus: 64,
    metadata: { finalizers, ownerReferences: [{ ...owner, controller: true }] },
  });
  await scene.gke.failSlice(name);
  await job.until('Retry');
  await job.requeue();
  await stop(pod);
  const [spare] = await scene.cubes();
  await job.reserve(spare.nodes);
  return { job, cube, pod };
}

describe('a pod that does not go', () => {
  test('holds Ready back, stays on a Ready node, and is removed once the Node is silent', async () => {
    const { job, cube, pod } = await evictedWithPodLeft();
    const named = new RegExp(
      `pod ${pod.metadata.name} is still terminating on Node ${cube.nodes[0]}`,
    );
    await job.until('Pending', named);
    await untilCondition(job, 'TPUSlicePodsMissing', { reason: 'EarlierPod' });
    await scene.rests(job, 'earlier-pods');
    expect(await live(pod)).toBeDefined();

    await setReady(cube, 'Unknown');
    await job.until('Ready');
    expect(await live(pod)).toBeUndefined();
    await eventually(async () =>
      expect((await job.events()).map(({ reason }) => reason)).toContain('DeadHostPodRemoved'),
    );
  });

  test('is marked as failed if a finalizer keeps it, even across an error in between', async () => {
    const { job, cube, pod } = await evictedWithPodLeft({ finalizers: [TRACKING] });
    let errors = 0;
    scene.during(
      scene.tap.intercept(({ kind }) =>
        kind === 'pods/status' && errors++ === 0 ? { kind: 'Status', code: 500 } : undefined,
      ),
    );
    await setReady(cube, 'Unknown');
    await job.until('Ready');
    expect([errors, (await live(pod)).status]).toMatchObject([
      2,
      { phase: 'Failed', conditions: [{ type: 'DisruptionTarget', status: 'True' }] },
    ]);
  });

  test('is removed after its job was deleted, if it asked for a Slice', async () => {
    const { job, cube, name } = await scene.running();
    const startPod = (more) => {
      const annotations = { 'kueue.x-k8s.io/workload': job.name, ...more };
      return job.startPod(cube.nodes[0], { tpus: 32, metadata: { annotations } });
    };
    const [ours, other] = [await startPod({ [SHAPE]: '4x4x4' }), await startPod({})];
    await scene.gke.failSlice(name);
    await job.remove();
    await until('the Workload is gone', async () => !(await job.get()));
    await Promise.all([ours, other].map(stop));
    await setReady(cube, 'Unknown');
    await until('its pod is gone', async () => !(await live(ours)));
    expect(await live(other)).toBeDefined();
  });

  test('does not hold back a job that it cannot harm', async () => {
    const { job, pod } = await evictedWithPodLeft({ podReplacementPolicy: 'TerminatingOrFailed' });
    await job.until('Ready');
    expect(await live(pod)).toBeDefined();
  });

  test('is named with a command that frees the job, when the right is missing', async () => {
    scene.forbid(({ method, kind }) => method === 'DELETE' && kind === 'pods');
    const { job, cube } = await evictedWithPodLeft({ finalizers: [TRACKING] });
    await setReady(cube, 'Unknown');
    const { message } = await job.until('Pending', /slicegate may not remove it/);
    await untilCondition(job, 'TPUSliceDeadHost', { status: 'True' });
    const { programs, kubeconfig, directory } = scene.cluster;
    await promisify(execFile)('/bin/sh', ['-c', message.split('run: ')[1]], {
      env: { PATH: programs, KUBECONFIG: kubeconfig, HOME: directory },
    });
    await job.until('Ready');
    await untilCondition(job, 'TPUSliceDeadHost', { status: 'False' });
  });
});

test("the Retry for broken hardware follows GKE's label", async () => {
  const { job, cube, name } = await scene.running();
  await scene.gke.failSlice(name, 'Partition is in failed state');
  await scene.rests(job, 'failure-unlabelled');
  await scene.setHealth(cube, 'UNHEALTHY');
  await job.until('Retry', /Partition is in failed state/);
});

test("a pod that is stopped on a drained node leaves its Job's count, and no other does", async () => {
  const { job, cube } = await scene.running();
  const [other] = await scene.cubes();
  const start = ({ nodes }) =>
    job.startPod(nodes[0], { tpus: 64, metadata: { finalizers: [TRACKING] } });
  const pods = [await start(other), await start(cube)];
  for (const pod of pods) await stop(pod);
  const taints = [{ key: 'slicegate.dev/held', value: 'drain', effect: 'NoSchedule' }];
  await scene.patchNode(cube, { spec: { taints } });
  await until('its finalizer is off', async () => !(await live(pods[1])).metadata.finalizers);
  expect((await live(pods[0])).metadata.finalizers).toEqual([TRACKING]);
});

test('a job whose pods are never created keeps running, with a condition until they come', async () => {
  const { job, cube } = await scene.running();
  await untilCondition(job, 'TPUSlicePodsMissing', { reason: 'NotCreated' });
  await job.until('Ready', /lacks 1 pod/);
  await job.startPod(cube.nodes[0], { tpus: 64 });
  await until('the condition is gone', async () => !(await job.condition('TPUSlicePodsMissing')));
});

describe('under deploy/repair.yaml, the ServiceAccount', () => {
  let job;
  const act = ({ metadata }, [verb, ...flags]) =>
    scene.cluster.kubectl([
      ...[verb, 'pod', metadata.name, '--namespace=default'],
      ...[`--as=${SERVICE_ACCOUNT.user}`, ...flags],
    ]);
  const patch = (body, ...flags) => ['patch', '--type=merge', '-p', JSON.stringify(body), ...flags];
  const setStatus = (status) => patch({ status }, '--subresource=status');
  const DELETE = ['delete', '--wait=false'];
  const FORCE = [...DELETE, '--force', '--grace-period=0'];
  const TRACKED = { metadata: { finalizers: [TRACKING, 'example.com/other'] } };

  async function podFor({ isTerminating, ...options }) {
    const pod = await job.startPod('host', options);
    return isTerminating ? stop(pod) : pod;
  }

  beforeAll(async () => {
    // kubectl reads a pod before it patches it, which slicegate does not.
    const reader = { apiGroups: [''], resources: ['pods', 'pods/status'], verbs: ['get'] };
    const input = deployFile('repair.yaml').replace(
      'rules:\n',
      `$&  - ${JSON.stringify(reader)}\n`,
    );
    await scene.cluster.kubectl(['create', '--validate=false', '-f', '-'], { input });
    job = await scene.job();
    const other = await job.startPod('host', { labels: {} });
    const attempt = () => act(other, [...DELETE, '--dry-run=server']);
    await eventually(() => expect(attempt()).rejects.toThrow(/only pods/));
  });

  test.each([
    ['delete a TPU pod that runs', {}, DELETE],
    ['delete one that waits for its node', { isBound: false }, DELETE],
    ['force a terminating one', { isTerminating: true }, FORCE],
    [
      'mark a terminating one as failed',
      { isTerminating: true, ...TRACKED },
      setStatus({ phase: 'Failed' }),
    ],
    [
      "take its Job's finalizer off",
      TRACKED,
      patch({ metadata: { finalizers: ['example.com/other'] } }),
    ],
    [
      'take its only finalizer off',
      { metadata: { finalizers: [TRACKING] } },
      patch({ metadata: { finalizers: [] } }),
    ],
  ])('may %s', async (_, options, command) => {
    const pod = await podFor(options);
    await act(pod, command);
    expect((await live(pod))?.metadata.resourceVersion).not.toBe(pod.metadata.resourceVersion);
  });

  test.each([
    ["delete a pod that is not Kueue's", { labels: {} }, DELETE, /only pods/],
    ['delete a pod without TPUs', { tpus: 0 }, DELETE, /only pods/],
    ['force a pod that is not terminating', {}, FORCE, /may not force/],
    ['fail a pod that is not terminating', {}, setStatus({ phase: 'Failed' }), /only to mark/],
    [
      'make a pod succeed',
      { isTerminating: true },
      setStatus({ phase: 'Succeeded' }),
      /only to mark/,
    ],
    [
      'set its address',
      { isTerminating: true },
      setStatus({ phase: 'Failed', podIP: '127.0.0.9' }),
      /only to mark/,
    ],
    [
      'take another finalizer off',
      TRACKED,
      patch({ metadata: { finalizers: [] } }),
      /change nothing/,
    ],
    ['label a pod', {}, patch({ metadata: { labels: { app: 'other' } } }), /change nothing/],
    ['change its spec', {}, patch({ spec: { activeDeadlineSeconds: 1 } }), /change nothing/],
  ])('may not %s', async (_, options, command, refusal) => {
    const pod = await podFor(options);
    await expect(act(pod, command)).rejects.toThrow(refusal);
    expect((await live(pod)).metadata.resourceVersion).toBe(pod.metadata.resourceVersion);
  });
});
