// Repair beside pods, hosts and neighbours that do not make it easy.
import { describe, expect } from '@jest/globals';
import { conditionOf, holds } from '../../src/sandbox/conditions.js';
import { ownerOf } from '../../src/sandbox/history.js';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import { ON_SIGTERM } from '../../src/sandbox/kubelet.js';
import { clockAhead, slicegate as command } from '../support/operator.js';
import {
  annotated,
  job,
  leaderWorkerSet,
  rayCluster,
  RECOVERY,
  repairable,
  statefulSet,
  templatesOf,
  withGrace,
} from './harness/jobs.js';
import { addBorrower, giveEachCubeAFlavor } from './harness/queues.js';
import { hostsOf, reaches, repaired, replicaIn, running } from './harness/replicas.js';
import { RECOMMENDED_GATES } from './harness/settings.js';
import { uidsOf } from './harness/site.js';
import { useStack } from './harness/stack.js';

const test = useStack({
  kueueGates: RECOMMENDED_GATES,
  flags: ['--feature-gates=MoveFailedSlices=true'],
});

const ONCE = { evictions: ['AdmissionCheck'] };
const REPAIR_ROLE = {
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRole',
  metadata: { name: 'slicegate-repair' },
};
const everyPod = () => true;
const repairing = (manifest) => annotated(manifest, { [RECOVERY]: 'repair' });
const saving = (manifest) => annotated(manifest, { [ON_SIGTERM]: 'save' });
/** The Job controller takes 10 s to replace a pod, however fast the played actors are. */
const slow = (manifest) => withGrace(manifest, 15_000);

describe('a dead host is repaired with no eviction', () => {
  for (const peers of ['crash', 'hang']) {
    for (const [kind, manifest, replica] of [
      ['JobSet', () => repairable(2, '2x2x4'), 0],
      ['Job', () => repairing(job()), everyPod],
      ['LeaderWorkerSet', () => repairing(leaderWorkerSet()), 0],
      ['StatefulSet', () => repairing(statefulSet()), everyPod],
      ['RayCluster', () => repairing(rayCluster()), everyPod],
    ]) {
      test(`under a ${kind} whose peers ${peers}`, async ({ site, outages }) => {
        const before = await running(site, manifest(), replica);
        outages.killHost(before.host, { peers });
        expect(hostsOf(await repaired(site, before))).not.toContain(before.host);
      });
    }
  }
});

describe('pods that exit with 0 on SIGTERM', () => {
  for (const [kind, manifest, replica] of [
    ['JobSet', repairable, 0],
    ['Job', () => repairing(job()), everyPod],
  ]) {
    test(`are replaced in a ${kind}, which does not succeed`, async ({ site, outages }) => {
      const before = await running(site, saving(manifest()), replica);
      await outages.breakLink(before.host);
      await repaired(site, before);
    });
  }

  test.alone('get an eviction that says why, if slicegate may not patch pods', async (stack) => {
    const { site, outages } = stack;
    const { rules } = await site.get(REPAIR_ROLE);
    site.during(() => site.update(REPAIR_ROLE, (role) => (role.rules = rules)));
    await site.update(REPAIR_ROLE, (role) => {
      for (const rule of role.rules) rule.verbs = rule.verbs.filter((verb) => verb !== 'patch');
      role.rules = role.rules.filter(({ verbs }) => verbs.length > 0);
    });
    const { set, lost, host } = await running(site, saving(repairing(job())), everyPod);
    await outages.breakLink(host);
    expect(await site.gets(set, 'Retry')).toMatch(/patch/);
    await site.runs(set, { ...ONCE, replacing: lost });
  });
});

test(
  'two repairs at once, with pods that are slow to stop, split no replica',
  async ({ site, outages }) => {
    const first = await running(site, slow(repairable(3, '2x2x4')));
    const second = replicaIn(site, first.set, 1);
    await Promise.all([first, second].map(({ host }) => outages.breakLink(host)));
    const lost = [...first.lost, ...second.lost];
    await repaired(site, { ...first, lost, others: site.pods(first.set, 2) });
  },
  { cubes: 2 },
);

test(
  'two hosts that die at once cost no eviction, given spares',
  async ({ site, outages }) => {
    const first = await running(site, repairable(3, '2x2x4'));
    const second = replicaIn(site, first.set, 1);
    const deaths = [first, second].map(({ host }) => outages.killHost(host).shown);
    await Promise.all(deaths);
    const lost = [...first.lost, ...second.lost];
    await repaired(site, { ...first, lost, others: site.pods(first.set, 2) });
  },
  { cubes: 2 },
);

test('a crash and then a repair do not use up backoffLimitPerIndex: 1', async (stack) => {
  const { site, kubelet, outages } = stack;
  const manifest = repairing(job());
  manifest.spec.backoffLimitPerIndex = 1;
  const { set, lost } = await running(site, manifest, everyPod);
  await kubelet.crash(lost);
  await site.runs(set, { replacing: lost });
  const before = replicaIn(site, set, everyPod);
  await outages.breakLink(before.host);
  await repaired(site, before);
});

test.alone('the gap between two waves of pods is no finish, even with no reuse', async (stack) => {
  const { site, kubelet, slicegate } = stack;
  await slicegate.restart(['--reuse-slices=false', '--add-preferred-node-affinity=false']);
  const [batches, ray] = [job(), rayCluster()];
  batches.spec.completions *= 4;
  templatesOf(ray)[0].spec.restartPolicy = 'Never';
  const keepsItsSlice = async (manifest) => {
    const object = await site.submit(manifest);
    let pods = await site.runs(object);
    const slices = uidsOf(site.slices(object));
    for (let wave = 0; wave < 3; wave++) {
      await kubelet.finish(pods);
      pods = await site.runs(object, { replacing: pods });
    }
    expect(uidsOf(site.slices(object))).toEqual(slices);
  };
  await Promise.all([batches, ray].map(keepsItsSlice));
});

describe('the new Slice', () => {
  const formedFor = ({ site, gke }) =>
    gke.formations.filter(({ spec }) => spec.partitionIds[0].startsWith(`${site.name}-`));

  test('is waited for while GKE tries again to create it', async (stack) => {
    const { site, gke } = stack;
    const before = await running(site, repairable());
    const mend = site.during(gke.failForming(`${site.name}-`, { reason: 'SliceCreationFailed' }));
    await gke.failSlice(before.name);
    const isOver = () => formedFor(stack).length > 20 || site.evictions(before.set).length > 0;
    await site.until('GKE has tried many times', isOver);
    mend();
    await repaired(site, before);
    expect(new Set(uidsOf(formedFor(stack))).size).toBe(3);
  });

  test('is kept when a node is NotReady for 3 s while it forms', async (stack) => {
    const { site, gke, nodes } = stack;
    const before = await running(site, repairable());
    const form = site.during(gke.holdForming(`${site.name}-`));
    await gke.failSlice(before.name);
    const slice = await site.until('it begins to form', () => formedFor(stack)[2]);
    const [host] = site.partitionOf(slice).nodes;
    await nodes.setReady([host], false);
    await site.stays('the Slices', () => uidsOf(formedFor(stack)), { ms: 3000 });
    await nodes.setReady([host], true);
    form();
    await repaired(site, before);
    expect(formedFor(stack)).toHaveLength(3);
  });

  for (const [flaw, spoil] of Object.entries({
    'no allocatable chips': ({ nodes }, host) => nodes.setChips([host], 0),
    'no room for the pod': ({ site }, nodeName) => {
      const containers = [{ name: 'hog', image: 'hog', resources: { requests: { cpu: 200 } } }];
      const metadata = { name: `hog-${nodeName}` };
      return site.submit({
        apiVersion: 'v1',
        kind: 'Pod',
        metadata,
        spec: { nodeName, containers },
      });
    },
  })) {
    test(`passes over spares with ${flaw}`, async (stack) => {
      const { site, outages } = stack;
      const manifest = repairable(1, '2x2x4');
      templatesOf(manifest)[0].spec.containers[0].resources.requests = { cpu: 100 };
      const before = await running(site, manifest);
      const spares = site.cubes[0].partitions['2x2x4'].filter(({ id }) => id !== before.place.id);
      const good = spares.pop();
      for (const { nodes } of spares) await spoil(stack, nodes[1]);
      await outages.breakLink(before.host);
      expect(hostsOf(await repaired(site, before))).toEqual(good.nodes);
    });
  }
});

describe('a repair that has no spare gives way to an eviction that', () => {
  test(
    'finds room in another block',
    async ({ site, outages }) => {
      const { set, lost, host } = await running(site, repairable(2, '2x4x4'));
      outages.killHost(host);
      await site.runs(set, { ...ONCE, replacing: lost });
    },
    { blocks: 2 },
  );

  test('preempts a job of lower priority', async ({ site, outages }) => {
    const set = await site.submit(repairable(1, '2x4x4'), { urgent: true });
    const lower = await site.submit(job('2x4x4'), { name: 'lower' });
    const [pods] = await Promise.all([site.runs(set), site.runs(lower)]);
    outages.killHost(pods[0].spec.nodeName);
    await site.runs(set, { ...ONCE, replacing: pods });
    expect(site.evictions(lower)).toEqual(['Preempted']);
  });

  test(
    'finds room on another flavor',
    async ({ site, cluster, outages }) => {
      await giveEachCubeAFlavor(cluster, site);
      const { set, lost, host } = await running(site, repairable(2, '2x4x4'));
      outages.killHost(host);
      await reaches(site, set, 'WaitingForNodes');
      const args = ['explain', '-n', site.name, site.workloads(set)[0].metadata.name, '-o', 'json'];
      const { json } = await command(cluster, args, { env: clockAhead(31_000) });
      expect(json.workloads[0].decision.rule).toBe('repair-stalled');
      const pods = await site.runs(set, { ...ONCE, replacing: lost });
      expect(hostsOf(pods)).toEqual(site.cubes[1].nodes.toSorted());
    },
    { cubes: 2 },
  );

  test(
    'takes back what its cohort has borrowed',
    async ({ site, cluster, outages }) => {
      const manifest = job('2x4x4');
      manifest.metadata.labels['kueue.x-k8s.io/queue-name'] = await addBorrower(cluster, site);
      const { set, lost, host } = await running(site, repairable(1, '2x4x4'));
      const borrower = await site.submit(manifest, { name: 'borrower' });
      await site.runs(borrower);
      outages.killHost(host);
      await site.runs(set, { ...ONCE, replacing: lost });
      expect(site.evictions(borrower)).toEqual(['Preempted']);
    },
    { chips: 64 },
  );
});

test.alone(
  '--keep-queue-position preempts no equal job that starts during the eviction',
  async (stack) => {
    const { site, cluster, outages, slicegate } = stack;
    await slicegate.restart(['--keep-queue-position']);
    const strict = { spec: { queueingStrategy: 'StrictFIFO' } };
    await cluster.mergePatch(CUSTOM.ClusterQueue, { name: site.name }, strict);
    // A StatefulSet keeps its quota until its pods are gone.
    const { set, lost, host } = await running(site, statefulSet('2x4x4'), everyPod);
    const letGo = site.hang(lost);
    await (
      await outages.breakLink(host)
    ).shown;
    await site.gets(set, 'Retry');
    const equal = await site.submit(job(), { name: 'equal' });
    await site.runs(equal);
    letGo();
    await site.until('it is queued again', () => holds(site.workloads(set)[0], 'Requeued'));
    await site.keepsRunning(equal, { ms: 5000 });
  },
);

describe('a job with min-replicas', () => {
  const elastic = (replicas, least) =>
    annotated(repairable(replicas, '2x2x4'), { 'slicegate.dev/min-replicas': `${least}` });
  const says = (site, set, text) =>
    site.until(`its check says ${text}`, () => site.verdicts(set).at(-1).message.includes(text));

  test.alone(
    'runs on past --repair-timeout, and grows back when its host returns',
    async (stack) => {
      const { site, outages, slicegate } = stack;
      await slicegate.restart(['--repair-timeout=20s']);
      const before = await running(site, elastic(4, 3));
      const outage = outages.killHost(before.host, { peers: 'crash' });
      await says(site, before.set, '3 of 4 replicas');
      await site.stays('its evictions', () => site.evictions(before.set), { ms: 25_000 });
      const { stdout } = await slicegate.command('explain', '-n', site.name, 'jobset/elastic');
      expect(stdout.replace(/\s+/g, ' ')).toContain('3 of 4 replicas');
      await outage.end();
      expect(hostsOf(await repaired(site, before))).toEqual(hostsOf(before.lost));
    },
  );

  test('grows back when a spare comes free', async ({ site, outages, kubelet }) => {
    const before = await running(site, elastic(3, 2));
    const neighbours = await site.runs(await site.submit(job('2x2x4')));
    await outages.killHost(before.host).shown;
    await says(site, before.set, '2 of 3 replicas');
    await reaches(site, before.set, 'WaitingForNodes');
    await kubelet.finish(neighbours);
    expect(hostsOf(await repaired(site, before))).toEqual(hostsOf(neighbours));
  });

  test('moves onto an idle Slice while a second replica is repaired in place', async ({
    site,
    outages,
    gke,
  }) => {
    const first = await running(site, slow(elastic(3, 2)));
    const second = replicaIn(site, first.set, 1);
    const neighbour = await site.submit(job('2x2x4'));
    const spare = hostsOf(await site.runs(neighbour));
    await site.remove(neighbour);
    await site.until('its Slice is idle', () => site.slices().some((one) => !ownerOf(one)));
    await outages.breakLink(first.host);
    await site.until('old pods are stopping', () =>
      site.pods(first.set, 0).some(({ metadata }) => metadata.deletionTimestamp),
    );
    await gke.failSlice(second.name);
    const lost = [...first.lost, ...second.lost];
    await repaired(site, { ...first, lost, others: site.pods(first.set, 2) });
    expect(hostsOf(site.pods(first.set, 0))).toEqual(spare);
  });

  test(
    'is evicted only once too few replicas run',
    async ({ site, outages }) => {
      const first = await running(site, elastic(4, 3));
      const second = replicaIn(site, first.set, 1);
      await (
        await outages.breakLink(first.host)
      ).shown;
      await says(site, first.set, '3 of 4 replicas');
      expect(conditionOf(site.workloads(first.set)[0], 'TPUSliceDeadline')).toBeUndefined();
      await outages.breakLink(second.host);
      await site.runs(first.set, { ...ONCE, replacing: first.lost });
    },
    { blocks: 2 },
  );
});
