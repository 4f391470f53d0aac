import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { listAll } from '../../src/kube/api.js';
import { NODES } from '../../src/kube/resources.js';
import { conditionOf, holds } from '../../src/sandbox/conditions.js';
import { PODS } from '../../src/sandbox/kinds.js';
import { registerWebhooks, webhookFlags } from '../../src/sandbox/webhooks.js';
import { dryRunCreate } from '../../src/sandbox/writes.js';
import { startCluster } from '../support/cluster.js';
import { freePort, startController } from '../support/controller.js';
import { ROOT } from '../support/paths.js';
import { eventually, until } from '../support/until.js';
import {
  addSite,
  example,
  FIRST_CRDS,
  KUEUE_IN_USE,
  resourceOf,
  startSandbox,
  urgency,
} from './site.js';

let cluster, sandbox, gke, history, runner;
beforeAll(async () => {
  cluster = await startCluster({ crds: FIRST_CRDS });
  ({ gke, history, runner } = sandbox = await startSandbox(cluster));
  const port = await freePort();
  await startController(cluster, [
    ...webhookFlags(cluster, port),
    '--reuse-slices',
    '--add-preferred-node-affinity',
    '--quarantine-after=2',
    '--pod-start-grace=5s',
    '--retry-delay-on-slice-failure=1s',
  ]);
  await registerWebhooks(cluster, join(ROOT, 'deploy/webhooks.yaml'), port);
});
afterAll(() => cluster?.stop());

const siteOf = (name, options) => addSite(cluster, sandbox, name, options);
const partitionsOf = (job) => history.slicesOf(job).map(({ spec }) => spec.partitionIds);
const uidsOf = (job) => history.slicesOf(job).map(({ metadata }) => metadata.uid);
const formedOn = (prefix) =>
  gke.formations.flatMap(({ spec }) => spec.partitionIds).filter((id) => id.startsWith(prefix));
const isReleased = ({ metadata }) => !metadata.finalizers?.includes('accelerator.gke.io/slice');
const readyPods = async (namespace) =>
  (await listAll(cluster.api, PODS, { namespace })).filter((pod) => holds(pod, 'Ready'));
const podNodes = async (namespace) =>
  (await readyPods(namespace)).map(({ spec }) => spec.nodeName).sort();

describe(`jobs from submission to release, on ${KUEUE_IN_USE}`, () => {
  test('a Job stays suspended until its Slice is formed, and then selects it', async () => {
    const site = await siteOf('job');
    const form = gke.holdForming('job-');
    const job = await site.submit('job', 'a');
    await until('a Slice is forming', () => formedOn('job-').length > 0);
    await site.waitFor(job, 'has a message', ({ status }) => status.admissionChecks[0].message);
    expect((await site.get(job)).spec.suspend).toBe(true);
    form();
    await site.runs(job);

    expect(history.statesOf(job)).toEqual(['Pending', 'Ready']);
    await eventually(() => expect(partitionsOf(job)).toEqual([[site.cubes[0].id]]));
    expect((await site.get(job)).spec.template.spec.nodeSelector).toMatchObject({
      'cloud.google.com/gke-tpu-topology': '4x4x4',
    });
    await eventually(async () => expect(await podNodes('job')).toEqual(site.cubes[0].nodes));

    await cluster.api.remove(resourceOf(job), job);
    await until('its Workload is gone', () => !history.workloadOf(job));
    await eventually(() => expect(partitionsOf(job)).toEqual([]));
  });

  test('each replica of a JobSet gets a Slice of its own, of two cubes', async () => {
    const site = await siteOf('set', { cubes: 4 });
    const job = await site.submit('jobset', 'a', ({ spec }) => {
      const replica = spec.replicatedJobs[0].template.spec;
      replica.parallelism = replica.completions = 32;
      replica.template.metadata.annotations['cloud.google.com/gke-tpu-slice-topology'] = '4x4x8';
    });
    await site.runs(job);
    const ids = site.cubes.map(({ id }) => id);
    await eventually(() => expect(partitionsOf(job)).toEqual([ids.slice(0, 2), ids.slice(2)]));
    expect(history.evictionsOf(job)).toEqual([]);
  });

  test('sub-slice jobs share a cube', async () => {
    const site = await siteOf('sub');
    const jobs = [await site.submit('sub-slice-job', 'a'), await site.submit('sub-slice-job', 'b')];
    for (const job of jobs) await site.runs(job);
    const quarters = site.cubes[0].partitions['2x2x4'].slice(0, 2).map(({ id }) => id);
    await eventually(() => expect(jobs.flatMap(partitionsOf).flat().sort()).toEqual(quarters));
  });

  test('after a failure the job recovers elsewhere, and only the lost Slice is formed', async () => {
    const site = await siteOf('fail', { cubes: 3 });
    const [kept, broken, spare] = site.cubes;
    const job = await site.submit('jobset', 'a');
    await site.runs(job);
    const labels = { 'cloud.google.com/gke-tpu-partition-4x4x4-state': 'UNHEALTHY' };
    for (const name of broken.nodes)
      await cluster.mergePatch(NODES, { name }, { metadata: { labels } });
    await gke.failSlice(history.slicesOf(job)[1].metadata.name, 'a fan stopped');
    await site.waitFor(job, 'is evicted', () => history.evictionsOf(job).length > 0);
    const recovered = await site.runs(job);

    expect(history.statesOf(job)).toEqual(['Pending', 'Ready', 'Retry', 'Pending', 'Ready']);
    expect(history.evictionsOf(job)).toEqual(['AdmissionCheck']);
    expect(
      history
        .versionsOf(job)
        .map((w) => conditionOf(w, 'TPUSliceFailure')?.message)
        .join(),
    ).toContain('a fan stopped');
    expect(holds(recovered, 'TPUSliceFailure')).toBe(false);
    await eventually(() => expect(partitionsOf(job)).toEqual([[kept.id], [spare.id]]));
    expect(formedOn('fail-').sort()).toEqual([kept.id, broken.id, spare.id]);
  });

  test.each([
    ['the same shape', 'same', 'job', '4x4x4'],
    ['another shape', 'other', 'sub-slice-job', '2x2x4'],
  ])(
    "a preempting job of %s waits for the loser's pods, and is never evicted",
    async (_, name, file, shape) => {
      const urgent = await urgency(cluster);
      const site = await siteOf(name);
      const loser = await site.submit('job', 'loser');
      await site.runs(loser);
      await until('its pods are ready', async () => (await readyPods(name)).length === 16);
      const winner = await site.submit(file, 'winner', urgent);
      await site.runs(winner);

      const pods = await readyPods(name);
      expect(pods.filter(({ metadata }) => metadata.name.startsWith('loser'))).toEqual([]);
      expect(history.evictionsOf(loser)).toEqual(['Preempted']);
      expect(history.evictionsOf(winner)).toEqual([]);
      expect(history.statesOf(winner)).toEqual(['Pending', 'Ready']);
      await eventually(() =>
        expect(history.slicesOf(winner).map(({ spec }) => spec.topology)).toEqual([shape]),
      );
      expect(gke.collisions).toEqual([]);

      await runner.finish(winner);
      await site.runs(loser);
    },
  );

  test('a finished replica gives up its Slice, and the other keeps its own', async () => {
    const site = await siteOf('done', { cubes: 2 });
    const job = await site.submit('jobset', 'a');
    await until('its pods are ready', async () => (await readyPods('done')).length === 32);
    await runner.finishReplica(job, 0);

    await eventually(() => expect(partitionsOf(job)).toEqual([[site.cubes[1].id]]));
    expect(history.evictionsOf(job)).toEqual([]);
  });

  test('a job moves when a node can no longer take the replacement of a pod', async () => {
    const site = await siteOf('stuck');
    const job = await site.submit('sub-slice-job', 'a');
    await until('its pods are ready', async () => (await readyPods('stuck')).length === 4);
    const [{ metadata, spec }] = await readyPods('stuck');
    const labels = { 'cloud.google.com/gke-tpu-partition-2x2x4-state': 'UNHEALTHY' };
    await cluster.mergePatch(NODES, { name: spec.nodeName }, { metadata: { labels } });
    await cluster.api.remove(PODS, metadata);
    await site.waitFor(job, 'is evicted', () => history.evictionsOf(job).length > 0);
    await site.runs(job);

    await eventually(async () => {
      const hosts = await podNodes('stuck');
      expect(hosts).toHaveLength(4);
      expect(hosts).not.toContain(spec.nodeName);
    });
    expect(history.evictionsOf(job)).toEqual(['AdmissionCheck']);
  });

  test('the webhook turns an impossible job away with its fix', async () => {
    const site = await siteOf('refused');
    await expect(site.submit('impossible-job', 'a')).rejects.toThrow(/needs parallelism 32/);
  });

  test('TPU pods with no shape are Rejected, and the cause outlasts the reset', async () => {
    const site = await siteOf('rejected');
    const job = await site.submit('job', 'a', ({ spec }) => {
      spec.template.metadata.annotations = {
        'kueue.x-k8s.io/podset-required-topology': 'cloud.google.com/gce-topology-block',
      };
    });
    const workload = await site.waitFor(
      job,
      'is deactivated',
      (w) => w.spec.active === false && !holds(w, 'QuotaReserved') && isReleased(w),
    );
    expect(history.statesOf(job)).toEqual(['Pending', 'Rejected', 'Pending']);
    expect(history.evictionsOf(job)).toEqual(['DeactivatedDueToAdmissionCheck']);
    expect(conditionOf(workload, 'TPUSliceFailure')).toMatchObject({
      status: 'True',
      reason: 'ConfigurationFailure',
      message: expect.stringContaining('gke-tpu-slice-topology'),
    });
    expect(formedOn('rejected-')).toEqual([]);
  });

  test('the next job takes over a warm Slice with no forming', async () => {
    const site = await siteOf('warm');
    const first = await site.submit('job', 'first');
    await site.runs(first);
    const warm = uidsOf(first);
    const next = await site.submit('job', 'next');
    await site.waitFor(
      next,
      'is queued',
      (w) => conditionOf(w, 'QuotaReserved')?.status === 'False',
    );
    await runner.finish(first);
    await site.runs(next);

    await eventually(() => expect(uidsOf(next)).toEqual(warm));
    expect(formedOn('warm-')).toEqual([site.cubes[0].id]);
    await site.waitFor(first, 'is released', isReleased);
  });

  // Real Kueue heeds the preference only from v0.18, behind a gate that older releases refuse.
  (process.env.KUEUE_BIN ? test.skip : test)(
    'a job is steered past a cold cube to a warm one',
    async () => {
      const site = await siteOf('steer', { cubes: 2 });
      const [cold, warm] = site.cubes;
      const first = await site.submit('job', 'first', ({ spec }) => {
        spec.template.spec.nodeSelector['cloud.google.com/gke-nodepool'] = warm.id;
      });
      await site.runs(first);
      await until('its nodes are labelled', () => holds(history.slicesOf(first)[0], 'NodeLabeled'));
      await runner.finish(first);
      await site.waitFor(first, 'is released', isReleased);
      const next = await site.submit('job', 'next');
      await site.runs(next);

      await eventually(() => expect(partitionsOf(next)).toEqual([[warm.id]]));
      expect(formedOn(cold.id)).toEqual([]);
    },
  );

  test('after two failures on a cube that looks healthy, the job runs on another', async () => {
    const site = await siteOf('bad', { cubes: 2 });
    const [bad, good] = site.cubes;
    gke.failForming(bad.id);
    const job = await site.submit('job', 'a');
    await site.runs(job);

    expect(formedOn('bad-')).toEqual([bad.id, bad.id, good.id]);
    expect(history.evictionsOf(job)).toEqual(['AdmissionCheck', 'AdmissionCheck']);
    const { spec } = await cluster.api.get(NODES, { name: bad.nodes[0] });
    expect(spec.taints.map(({ key }) => key)).toEqual([
      'google.com/tpu',
      'slicegate.dev/quarantined',
    ]);
  });

  test('a Job without TPUs is admitted with no Slice', async () => {
    const site = await siteOf('cpu');
    const job = await site.submit('job', 'a', ({ spec: { template } }) => {
      delete template.metadata;
      delete template.spec.nodeSelector;
      template.spec.containers[0].resources = { requests: { cpu: 1 } };
    });
    const { status } = await site.runs(job);
    expect(status.admissionChecks).toMatchObject([{ state: 'Ready' }]);
    expect(status.admission.podSetAssignments[0].flavors).toEqual({ cpu: 'cpu-only' });
    expect(formedOn('cpu-')).toEqual([]);
  });

  test.each(['leaderworkerset', 'raycluster', 'rayjob'])(
    'the webhook prepares examples/%s.yaml',
    async (file) => {
      const [job] = example(file);
      job.metadata.namespace = 'default';
      const stored = await dryRunCreate(cluster.api, resourceOf(job), job);
      expect(JSON.stringify(stored.spec)).toContain('kueue.x-k8s.io/podset-required-topology');
    },
  );
});
