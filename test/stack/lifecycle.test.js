import { describe, expect } from '@jest/globals';
import { conditionOf, holds } from '../../src/sandbox/conditions.js';
import { NAMESPACES } from '../../src/sandbox/kinds.js';
import { job, jobSet, leaderWorkerSet, rayCluster } from './harness/jobs.js';
import { uidsOf } from './harness/site.js';
import { useStack } from './harness/stack.js';

const test = useStack();

const KINDS = {
  Job: () => job(),
  JobSet: () => jobSet(),
  LeaderWorkerSet: () => leaderWorkerSet(),
  RayCluster: () => rayCluster(),
};

describe('a failed Slice', () => {
  for (const [kind, manifest] of Object.entries(KINDS)) {
    test(`moves a ${kind} off its partition, with one eviction`, async ({ site, outages }) => {
      const running = await site.submit(manifest());
      const [pod] = await site.runs(running);
      await outages.breakLink(pod.spec.nodeName);

      const pods = await site.runs(running, { evictions: ['AdmissionCheck'], replacing: [pod] });
      expect(pods.map(({ spec }) => spec.nodeName)).not.toContain(pod.spec.nodeName);
    });
  }

  test('is survived by a JobSet whose pods crash first', async ({ site, kubelet, gke }) => {
    const set = await site.submit(jobSet());
    const pods = await site.runs(set);
    await kubelet.crash(site.pods(set, 0));
    await site.until('it restarts', async () => (await site.get(set)).status.restarts === 1);
    await gke.failSlice(site.sliceUnder(pods[0]).metadata.name);
    await site.runs(set, { evictions: ['AdmissionCheck'], replacing: pods });
  });

  test('is formed again when it failed in forming', async ({ site, gke }) => {
    const mend = site.during(gke.failForming(site.cubes[0].id));
    const waiting = await site.submit(job());
    expect(await site.gets(waiting, 'Retry')).toContain('did not come up');
    mend();
    await site.runs(waiting, { evictions: ['AdmissionCheck'] });
  });
});

describe('a restart', () => {
  test('of a JobSet keeps its Slices', async ({ site, kubelet }) => {
    const set = await site.submit(jobSet());
    const pods = await site.runs(set);
    const slices = uidsOf(site.slices(set));
    await kubelet.crash([pods[0]]);
    await site.runs(set, { replacing: pods });
    expect(uidsOf(site.slices(set))).toEqual(slices);
  });

  test.alone('of slicegate disturbs no running job', async ({ site, slicegate }) => {
    const set = await site.submit(jobSet());
    await site.runs(set);
    await slicegate.restart(['--idle-slice-ttl=1h']);
    await site.runs(await site.submit(job()));
    await site.keepsRunning(set);
  });

  test.alone('of slicegate catches up on what it missed', async ({ site, slicegate, gke }) => {
    const failing = await site.submit(job(), { name: 'failing' });
    const deleted = await site.submit(job(), { name: 'deleted' });
    const [pod] = await site.runs(failing);
    await site.runs(deleted);
    const form = site.during(gke.holdForming(`${site.name}-`));
    const forming = await site.submit(job(), { name: 'forming' });
    await site.until('its Slice exists', () => site.slices(forming).length === 1);

    await slicegate.crash();
    form();
    await gke.failSlice(site.sliceUnder(pod).metadata.name);
    await site.remove(deleted);
    await slicegate.start();

    await site.runs(forming);
    await site.runs(failing, { evictions: ['AdmissionCheck'], replacing: [pod] });
    await site.until('the deleted job is released', () => site.workloads(deleted).length === 0);
  });
});

describe('preemption', () => {
  for (const shape of ['2x2x4', '2x2x2']) {
    test(
      `by a ${shape} job waits for the pods of the 2x2x4 that it displaces`,
      async ({ site, kubelet, nodes }) => {
        await nodes.cordon(site.cubes[0].nodes.slice(4));
        const loser = await site.submit(job('2x2x4'), { name: 'loser' });
        const release = site.hang(await site.runs(loser));
        const winner = await site.submit(job(shape), { name: 'winner', urgent: true });
        await site.until('the winner has quota, and has been answered', () =>
          site.verdicts(winner).some(({ message }) => message),
        );
        expect(site.verdicts(winner).map(({ state }) => state)).not.toContain('Ready');

        release();
        await kubelet.finish(await site.runs(winner));
        await site.runs(loser, { evictions: ['Preempted'] });
      },
      { chips: 16 },
    );
  }
});

test(
  'a queued job takes over the Slice of one that finishes',
  async ({ site, kubelet, nodes }) => {
    await nodes.cordon(site.cubes[0].nodes.slice(2));
    const first = await site.submit(job(), { name: 'first' });
    const pods = await site.runs(first);
    const slices = uidsOf(site.slices(first));
    const next = await site.submit(job(), { name: 'next' });
    await site.until('it is queued', () => conditionOf(site.workloads(next)[0], 'QuotaReserved'));
    await kubelet.finish(pods);
    await site.runs(next);
    expect(uidsOf(site.slices(next))).toEqual(slices);
  },
  { chips: 8 },
);

describe('deletion', () => {
  for (const [kind, manifest] of Object.entries(KINDS)) {
    for (const policy of ['Background', 'Foreground']) {
      test(`of a ${kind} in the ${policy.toLowerCase()} leaves nothing`, async ({ site }) => {
        const running = await site.submit(manifest());
        await site.runs(running);
        await site.remove(running, policy);
        await site.isClean();
        await site.until('it is gone', async () => !(await site.get(running)));
      });
    }
  }

  test('of a job whose Slice is still forming leaves nothing', async ({ site, gke }) => {
    site.during(gke.holdForming(`${site.name}-`));
    const forming = await site.submit(job());
    await site.until('its Slice exists', () => site.slices(forming).length === 1);
    await site.remove(forming);
    await site.until('its Workload is gone', () => site.workloads(forming).length === 0);
  });

  for (const policy of ['Background', 'Foreground']) {
    test(`of a Workload in the ${policy.toLowerCase()} starts its job again`, async ({ site }) => {
      const set = await site.submit(jobSet());
      const pods = await site.runs(set);
      await site.remove(site.workloads(set)[0], policy);
      await site.runs(set, { replacing: pods });
    });
  }

  test('of a Slice evicts its job once', async ({ site }) => {
    const set = await site.submit(jobSet());
    const pods = await site.runs(set);
    await site.remove(site.slices(set)[0]);
    await site.runs(set, { evictions: ['AdmissionCheck'], replacing: pods });
  });

  test('of a namespace is not held up', async ({ site, cluster }) => {
    for (const manifest of [jobSet(), leaderWorkerSet()])
      await site.runs(await site.submit(manifest));
    const id = { name: site.name };
    await cluster.api.remove(NAMESPACES, id);
    await site.until('it is gone', async () => !(await cluster.api.get(NAMESPACES, id)));
  });
});

describe('a lost node', () => {
  for (const [what, lose] of Object.entries({
    'turns NotReady': (nodes, names) => nodes.setReady(names, false, { agoMs: 60_000 }),
    'is deleted': (nodes, names) => nodes.remove(names),
  })) {
    test(`that ${what} under an ACTIVE Slice moves the job`, async ({ site, nodes, kubelet }) => {
      const running = await site.submit(job());
      const [pod] = await site.runs(running);
      await lose(nodes, [pod.spec.nodeName]);
      await kubelet.crash([pod]);
      // Kueue and slicegate both notice, and either may be first.
      const pods = await site.runs(running, { atMost: 1, replacing: [pod] });
      expect(pods.map(({ spec }) => spec.nodeName)).not.toContain(pod.spec.nodeName);
    });
  }
});

describe('a LeaderWorkerSet', () => {
  test('scales up and down, and its first group is untouched', async ({ site }) => {
    const set = await site.submit(leaderWorkerSet(1));
    const first = uidsOf(await site.runs(set));
    for (const replicas of [3, 1]) {
      await site.runs(await site.update(set, ({ spec }) => (spec.replicas = replicas)));
      expect(uidsOf(site.pods(set, 0))).toEqual(first);
    }
    await site.until('one Workload is left', () => site.workloads(set).length === 1);
  });

  test('rolls to a new image', async ({ site }) => {
    const set = await site.submit(leaderWorkerSet());
    const old = await site.runs(set);
    await site.update(set, ({ spec }) => {
      spec.leaderWorkerTemplate.workerTemplate.spec.containers[0].image = 'python:3.14-slim';
    });
    const pods = await site.runs(set, { replacing: old });
    expect(pods.map(({ spec }) => spec.containers[0].image)).not.toContain('python:3.13-slim');
    expect(site.workloads(set).filter((workload) => holds(workload, 'Admitted'))).toHaveLength(2);
  });
});
