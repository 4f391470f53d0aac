import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { conditionOf, holds } from '../../src/sandbox/conditions.js';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import {
  annotated,
  job,
  leaderWorkerSet,
  rayCluster,
  RECOVERY,
  repairable,
  statefulSet,
} from './harness/jobs.js';
import { hostsOf, reaches, repaired, replicaIn, running } from './harness/replicas.js';
import { RECOMMENDED_GATES } from './harness/settings.js';
import { useStack } from './harness/stack.js';

const test = useStack({
  kueueGates: RECOMMENDED_GATES,
  flags: ['--feature-gates=MoveFailedSlices=true'],
});

const breakHardware = ({ outages }, { host }) => outages.breakLink(host);

async function queued(site, manifest) {
  const waiting = await site.submit(manifest, { name: 'queued' });
  const isRefused = (workload) => conditionOf(workload, 'QuotaReserved')?.status === 'False';
  await site.until('the job is queued', () => site.workloads(waiting).some(isRefused));
  return waiting;
}

const everAdmitted = (site, one) => site.versions(one).some((it) => holds(it, 'Admitted'));

describe('repair in place', () => {
  test('follows a failure', async ({ site, gke }) => {
    const before = await running(site, repairable());
    await gke.failSlice(before.name);
    expect(hostsOf(await repaired(site, before))).toEqual(hostsOf(before.lost));
  });

  test('follows a deletion', async ({ site, cluster }) => {
    const before = await running(site, repairable(), 1);
    await cluster.api.remove(CUSTOM.Slice, before.slice.metadata);
    expect(hostsOf(await repaired(site, before))).toEqual(hostsOf(before.lost));
  });

  test('follows a failure that the pods died of first', async ({ site, gke, kubelet }) => {
    const before = await running(site, repairable());
    await kubelet.crash(before.lost);
    await gke.failSlice(before.name);
    expect(hostsOf(await repaired(site, before))).toEqual(hostsOf(before.lost));
  });

  test('waits for a partition to heal when no spare is free', async (stack) => {
    const { site } = stack;
    const before = await running(site, repairable(2, '2x4x4'));
    const outage = await breakHardware(stack, before);
    await outage.shown;
    await reaches(site, before.set, 'WaitingForNodes');
    await outage.end();
    expect(hostsOf(await repaired(site, before))).toEqual(hostsOf(before.lost));
  });
});

describe('a move', () => {
  test('does not keep Kueue from evicting the job later', async (stack) => {
    const { site } = stack;
    const before = await running(site, repairable());
    await breakHardware(stack, before);
    await repaired(site, before);
    await site.update(site.workloads(before.set)[0], ({ spec }) => (spec.active = false));
    await site.until(
      'its quota is free',
      () => !holds(site.workloads(before.set)[0], 'QuotaReserved'),
    );
  });

  test(
    'puts one cube of four on the spare, while a job that needs two stays queued',
    async (stack) => {
      const { site } = stack;
      const before = await running(site, 'repairable-jobset', 2);
      const spare = site.cubes.find(({ nodes }) =>
        hostsOf(site.pods(before.set)).every((host) => !nodes.includes(host)),
      );
      const waiting = await queued(site, repairable(2, '4x4x4', 'evict'));
      await breakHardware(stack, before);

      expect(hostsOf(await repaired(site, before))).toEqual(spare.nodes);
      expect(before.others).toHaveLength(48);
      expect(everAdmitted(site, waiting)).toBe(false);
    },
    { cubes: 5 },
  );

  test(
    'replaces one cube of a 4x4x8, and keeps the other',
    async ({ site, outages }) => {
      const before = await running(site, repairable(1, '4x4x8'));
      await outages.breakLink(before.host);
      const good = site.cubes.filter(({ id }) => id !== before.place.id);
      expect(hostsOf(await repaired(site, before))).toEqual(good.flatMap((cube) => cube.nodes));
    },
    { cubes: 3 },
  );

  test('takes a sub-slice elsewhere, and Kueue gives the old nodes to the next job', async (stack) => {
    const { site } = stack;
    const before = await running(site, repairable(3, '2x2x4'), 1);
    const outage = await breakHardware(stack, before);
    expect(hostsOf(await repaired(site, before))).not.toContain(before.place.nodes[0]);

    await outage.end();
    const next = await site.submit(job('2x2x4'));
    expect(hostsOf(await site.runs(next))).toEqual(before.place.nodes);
    await site.keepsRunning(before.set);
  });

  test('serves one group of a LeaderWorkerSet', async (stack) => {
    const manifest = leaderWorkerSet();
    manifest.spec.leaderWorkerTemplate.workerTemplate.metadata.annotations[RECOVERY] = 'repair';
    const before = await running(stack.site, manifest);
    await breakHardware(stack, before);
    expect(hostsOf(await repaired(stack.site, before))).not.toContain(before.place.nodes[0]);
  });

  test('serves a StatefulSet, whose annotations Kueue drops', async (stack) => {
    const manifest = annotated(statefulSet(), { [RECOVERY]: 'repair' });
    const before = await running(stack.site, manifest, () => true);
    await breakHardware(stack, before);
    expect(hostsOf(await repaired(stack.site, before))).not.toContain(before.place.nodes[0]);
  });

  test('serves a RayCluster', async (stack) => {
    const manifest = rayCluster([1, 1]);
    manifest.spec.workerGroupSpecs[0].template.metadata.annotations[RECOVERY] = 'repair';
    const isInFirstGroup = ({ metadata }) => metadata.labels['ray.io/group'] === 'workers0';
    const before = await running(stack.site, manifest, isInFirstGroup);
    await breakHardware(stack, before);
    expect(hostsOf(await repaired(stack.site, before))).not.toContain(before.place.nodes[0]);
  });

  test('serves two Slices that fail at once, and one of them again', async (stack) => {
    const { site } = stack;
    const first = await running(site, repairable(3));
    const second = replicaIn(site, first.set, 1);
    await Promise.all([first, second].map((one) => breakHardware(stack, one)));
    const lost = [...first.lost, ...second.lost];
    await repaired(site, { ...first, lost, others: site.pods(first.set, 2) });

    const again = replicaIn(site, first.set, 0);
    await breakHardware(stack, again);
    await repaired(site, again);
  });

  test('races with Kueue when a node is deleted, and the job runs again either way', async (stack) => {
    const { site, nodes, gke } = stack;
    const before = await running(site, repairable());
    await Promise.all([nodes.remove([before.place.nodes[0]]), gke.failSlice(before.name)]);
    await site.runs(before.set, { atMost: 1, replacing: before.lost });
  });

  test.alone('is taken up again after each crash of slicegate', async (stack) => {
    const { site, gke, slicegate } = stack;
    const manifest = repairable();
    // The Job then waits for its old pods, which keeps the repair at its last step.
    manifest.spec.replicatedJobs[0].template.spec.podReplacementPolicy = 'Failed';
    const before = await running(site, manifest);
    const drain = site.during(gke.holdDraining(site.name));
    const form = site.during(gke.holdForming(site.name));
    const letGo = site.hang(before.lost);
    await breakHardware(stack, before);
    for (const [step, goOn] of [
      ['Forming', () => (drain(), form())],
      ['RestartingPods', letGo],
    ]) {
      await reaches(site, before.set, step);
      await slicegate.crash();
      goOn();
      await slicegate.start();
    }
    expect(hostsOf(await repaired(site, before))).not.toContain(before.place.nodes[0]);
  });
});

test.alone(
  'a pod that hangs is not forced out, and ends the repair at its deadline',
  async (stack) => {
    const { site, gke, slicegate } = stack;
    await slicegate.restart(['--repair-timeout=20s']);
    const { set, lost, others, name } = await running(site, repairable());
    const letGo = site.hang([lost[0]]);
    await gke.failSlice(name);

    expect(await site.gets(set, 'Retry')).toContain('--repair-timeout=20s');
    const hanging = site.pods(set).find(({ metadata }) => metadata.uid === lost[0].metadata.uid);
    expect(hanging.metadata.deletionGracePeriodSeconds).toBe(
      hanging.spec.terminationGracePeriodSeconds,
    );
    letGo();
    await site.runs(set, { evictions: ['AdmissionCheck'], replacing: [...lost, ...others] });
  },
);

describe('a job that is evicted from a StrictFIFO queue', () => {
  /** It holds three quarters of a cube, and a newer job waits for two. */
  async function evictedBeforeNewerJob(stack) {
    const { site, cluster } = stack;
    const strict = { spec: { queueingStrategy: 'StrictFIFO', preemption: null } };
    await cluster.mergePatch(CUSTOM.ClusterQueue, { name: site.name }, strict);
    const before = await running(site, repairable(3, '2x2x4', 'evict'));
    const newer = await queued(site, repairable(2, '2x2x4', 'evict'));
    // Kueue orders a queue by timestamps of whole seconds.
    await sleep(1100);
    // Kueue frees the quota a moment before it requeues the job, and the hold spans that race.
    const setStopPolicy = (stopPolicy) =>
      cluster.mergePatch(CUSTOM.ClusterQueue, { name: site.name }, { spec: { stopPolicy } });
    await setStopPolicy('Hold');
    await breakHardware(stack, before);
    await site.until('it is queued again', () => holds(site.workloads(before.set)[0], 'Requeued'));
    await setStopPolicy('None');
    return { ...before, newer };
  }

  test('loses its nodes to a newer job', async (stack) => {
    const { site } = stack;
    const { set, newer } = await evictedBeforeNewerJob(stack);
    await site.runs(newer);
    expect(holds(site.workloads(set)[0], 'QuotaReserved')).toBe(false);
  });

  test.alone('runs again first with --keep-queue-position', async (stack) => {
    const { site, slicegate } = stack;
    await slicegate.restart(['--keep-queue-position']);
    const { set, lost, newer } = await evictedBeforeNewerJob(stack);
    await site.runs(set, { evictions: ['AdmissionCheck'], replacing: lost });

    expect(everAdmitted(site, newer)).toBe(false);
    const priorities = site.versions(set).map(({ spec }) => spec.priority);
    expect(priorities.filter((one, at) => one !== priorities[at - 1])).toEqual([0, 1, 0]);
  });
});
