import { join } from 'node:path';
import { expect } from '@jest/globals';
import { conditionOf } from '../../src/sandbox/conditions.js';
import { NODES } from '../../src/kube/resources.js';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import { BAD_IMAGE } from '../../src/sandbox/kubelet.js';
import { yamlBlocksOf } from '../support/docs.js';
import { DEPLOY } from '../support/installation.js';
import { clockAhead, follow, readerOf, slicegate as runAs } from '../support/operator.js';
import { patientJob } from './dead-host-kinds.js';
import { job, jobSet, statefulSet } from './harness/jobs.js';
import { uidsOf } from './harness/site.js';
import { useStack } from './harness/stack.js';

const test = useStack();
const TOPOLOGY = 'cloud.google.com/gke-tpu-topology';

/** Runs `explain` until its answer passes `isDue`, and resolves to that answer and to the row of `status`. */
async function reportsOn({ site, slicegate }, { kind, metadata }, isDue) {
  const ask = async (...args) =>
    JSON.parse((await slicegate.command(...args, '-n', site.name, '-o', 'json')).stdout).workloads;
  let explained;
  await site.until(
    'explain has the answer',
    async () => {
      explained = await ask('explain', `${kind}/${metadata.name}`);
      return explained.length > 0 && explained.every(isDue);
    },
    () => [JSON.stringify(explained)],
  );
  const row = (await ask('status')).find(({ name }) => name === explained[0].name);
  return { explained: explained[0], all: explained, row };
}

const allAre = (cause) => (one) =>
  one.pods?.unready[0]?.cause === cause && one.pods.unready[0].count === 2;

function withPodSpec(fields) {
  const manifest = job();
  Object.assign(manifest.spec.template.spec, fields);
  return manifest;
}

test('pods that stay gated are counted', async (stack) => {
  const gated = await stack.site.submit(
    withPodSpec({ schedulingGates: [{ name: 'example.com/hold' }] }),
  );
  await stack.site.until('it has pods', () => stack.site.pods(gated).length === 2);
  const { explained, row } = await reportsOn(stack, gated, allAre('gated'));
  expect(explained.summary).toContain('Admitted, with 0 of 2 pods ready (2 gated)');
  expect(row.message).toContain('Pods: 2 gated');
});

test("a bad image is reported with the kubelet's reason", async (stack) => {
  const manifest = job();
  manifest.spec.template.spec.containers[0].image = BAD_IMAGE;
  const broken = await stack.site.submit(manifest);
  await stack.site.until('it has pods', () => stack.site.pods(broken).length === 2);
  const { explained, row } = await reportsOn(stack, broken, allAre('failing'));
  expect(explained.pods.unready[0].detail).toContain('ImagePullBackOff');
  expect(row.pods).toMatchObject({ ready: 0, wanted: 2 });

  const { cluster, site } = stack;
  const kubeconfig = await readerOf(cluster, site.name);
  const { flat } = await runAs(cluster, ['explain', 'job/finetune', '-n', site.name], {
    kubeconfig,
  });
  expect(flat).toContain('Admitted, with 0 of 2 pods ready (2 failing to start)');
  expect(flat).not.toContain('Not read');
});

test("unschedulable pods have the scheduler's reason, or the label that they wait for", async (stack) => {
  const { site, nodes } = stack;
  const term = { labelSelector: { matchLabels: { app: 'absent' } }, topologyKey: TOPOLOGY };
  const affinity = { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  const lonely = await site.submit(withPodSpec({ affinity }));
  await site.until('it has pods', () => site.pods(lonely).length === 2);
  const { explained } = await reportsOn(stack, lonely, allAre('unschedulable'));
  expect(explained.pods.unready[0].detail).toContain('pod affinity');

  await nodes.label(explained.placement[0].nodes, { [TOPOLOGY]: null });
  const { row } = await reportsOn(stack, lonely, allAre('awaiting-node-labels'));
  expect(row.message).toContain("2 waiting for GKE's node labels");
});

test('an evicted Job with one succeeded pod is told that it will never run', async (stack) => {
  const { site, kubelet, gke } = stack;
  const running = await site.submit(job('2x2x4'));
  const pods = await site.runs(running);
  await kubelet.finish([pods[0]]);
  await site.until('Kueue has counted it', () => site.workloads(running)[0].status.reclaimablePods);
  await gke.failSlice(site.sliceUnder(pods[1]).metadata.name);
  await site.until(
    'it is queued',
    () => conditionOf(site.workloads(running)[0], 'QuotaReserved').status === 'False',
  );
  const { explained, row } = await reportsOn(stack, running, ({ state }) => state === 'queued');
  expect(explained.summary).toMatch(/never will.* 1 pod succeeded/);
  expect(explained.next.commands).toEqual([`kubectl delete job/finetune -n ${site.name}`]);
  expect(row.message).toContain('Queued for ever');

  await site.remove(running);
  await site.runs(await site.submit(job('2x2x4'), { name: 'again' }));
});

test('a job that a Slice failure killed is told so', async (stack) => {
  const { site, kubelet, gke } = stack;
  const manifest = job();
  delete manifest.spec.backoffLimitPerIndex;
  delete manifest.spec.podFailurePolicy;
  manifest.spec.backoffLimit = 0;
  const fragile = await site.submit(manifest);
  const [first, second] = await site.runs(fragile);
  // The second pod's slow end keeps the Slice until GKE has reported the failure.
  const release = site.hang([second]);
  await kubelet.crash([first]);
  await site.until('the Job fails', async () =>
    conditionOf(await site.get(fragile), 'FailureTarget'),
  );
  // Kueue places the job again until it has ended, and a new Slice has the same name.
  const { name, uid } = site.sliceUnder(first).metadata;
  await gke.failSlice(name, 'link down');
  await site.until('its Slice is gone', () => !uidsOf(site.slices(fragile)).includes(uid));
  release();
  const { explained, row } = await reportsOn(stack, fragile, ({ state }) => state === 'finished');
  expect(explained.summary).toMatch(/A Slice failed just before.*link down/);
  expect(row.message).toContain('Ended after a Slice failure');
});

test('a repair is shown with its Slice, step and deadline, and then its outcome', async (stack) => {
  const { site, gke } = stack;
  const manifest = jobSet();
  const { template } = manifest.spec.replicatedJobs[0].template.spec;
  template.metadata.annotations['slicegate.dev/recovery'] = 'repair';
  const set = await site.submit(manifest);
  const [pod] = await site.runs(set);
  const { name } = site.sliceUnder(pod).metadata;
  const form = site.during(gke.holdForming(`${site.name}-`));
  await gke.failSlice(name);
  const during = await reportsOn(stack, set, ({ repairs }) => repairs[0]?.step === 'Forming');
  const [repair] = during.explained.repairs;
  expect(repair).toMatchObject({ slice: name, deadline: during.explained.deadline, outcome: null });
  expect(during.row.repairs).toEqual([repair]);
  expect(during.explained.next.message).toContain('stays admitted');

  form();
  const after = await reportsOn(stack, set, ({ repairs }) => repairs[0].outcome === 'repaired');
  expect(after.row.repairs).toMatchObject([{ slice: name, step: null, deadline: null }]);
});

test(
  'a Deployment and a StatefulSet are found through their pods',
  async (stack) => {
    for (const example of ['deployment', 'statefulset']) {
      const served = await stack.site.submit(example);
      await stack.site.runs(served);
      const isWhole = ({ pods }) => pods?.ready > 0 && pods.ready === pods.wanted;
      const { all } = await reportsOn(stack, served, isWhole);
      expect(all.reduce((sum, { pods }) => sum + pods.ready, 0)).toBe(served.spec.replicas);
    }
  },
  { cubes: 3 },
);

test(
  'a preempted job is told by whom, also when it runs again',
  async (stack) => {
    const { site } = stack;
    const modest = await site.submit(job());
    await site.runs(modest);
    const hot = await site.submit(job(), { name: 'hot', urgent: true });
    await site.runs(hot);
    const { explained, row } = await reportsOn(stack, modest, ({ state }) => state === 'queued');
    expect(explained.summary).toContain('It was preempted by job/hot');
    expect(explained.lastEviction.preemptor.clusterQueue).toBe(site.name);
    expect(row.message).toContain('It was preempted by job/hot');

    await stack.kubelet.finish(site.pods(hot));
    const after = await reportsOn(stack, modest, ({ state }) => state === 'running');
    expect(after.row.message).toContain('Earlier it was preempted by job/hot');
  },
  { chips: 8 },
);

test('a job that Kueue evicted for a tainted node is told so', async (stack) => {
  const { site, nodes, kubelet } = stack;
  const running = await site.submit(job());
  const [pod] = await site.runs(running);
  await nodes.taint([pod.spec.nodeName], { key: 'example.com/service', effect: 'NoSchedule' });
  await kubelet.crash([pod]);
  await site.runs(running, { evictions: ['NodeFailures'] });
  const { explained, row } = await reportsOn(stack, running, ({ state }) => state === 'running');
  expect(explained.lastEviction).toMatchObject({ reason: 'NodeFailures', recovered: true });
  expect(row.message).toMatch(new RegExp(`for a failed or tainted node: .*${pod.spec.nodeName}`));
});

test('a StatefulSet that was scaled to a wrong size runs again by the commands given', async (stack) => {
  const { site, cluster } = stack;
  const pair = await site.submit(statefulSet(), { name: 'pair' });
  const scale = (size) =>
    cluster.kubectl(['scale', 'statefulset/pair', `--replicas=${size}`, '-n', site.name]);
  const stop = async () => {
    await site.runs(pair);
    await scale(0);
    await site.until('its pods are gone', () => site.pods(pair).length === 0);
    return reportsOn(stack, pair, ({ state }) => state === 'queued');
  };
  await follow(cluster, (await stop()).explained.next.commands);
  await stop();

  await scale(3);
  const { explained, row } = await reportsOn(stack, pair, ({ state }) => state === 'finished');
  expect(explained.summary).toContain('2x2x2 needs 2 replicas');
  expect(row.message).toContain('Stuck');
  await follow(cluster, explained.next.commands);
  await site.runs(pair);
});

async function editQueue({ cluster, site }, change) {
  const { spec } = await cluster.api.get(CUSTOM.ClusterQueue, { name: site.name });
  change(spec);
  await cluster.mergePatch(CUSTOM.ClusterQueue, { name: site.name }, { spec });
}

test('a job whose queue covers no ephemeral-storage runs after the patch given', async (stack) => {
  const { site, cluster } = stack;
  const DISK = 'ephemeral-storage';
  const status = { capacity: { [DISK]: '100Gi' }, allocatable: { [DISK]: '100Gi' } };
  for (const name of site.cubes[0].nodes)
    await cluster.mergePatch(NODES, { name }, { status }, 'status');
  await editQueue(stack, ({ resourceGroups: [group] }) => {
    group.coveredResources = group.coveredResources.filter((name) => name !== DISK);
    for (const flavor of group.flavors)
      flavor.resources = flavor.resources.filter(({ name }) => name !== DISK);
  });
  const manifest = job();
  manifest.spec.template.spec.containers[0].resources.limits[DISK] = '20Gi';
  const scratch = await site.submit(manifest);
  const { explained, row } = await reportsOn(stack, scratch, ({ quota }) => quota.message);
  expect(explained.summary).toContain(
    `asks for ${DISK}, which ClusterQueue ${site.name} does not cover`,
  );
  expect(row.message).toContain('Queued for ever');
  await follow(cluster, explained.next.commands);
  await site.runs(scratch);
});

test(
  'a job that its queue shuts out, or is too small for, runs once the queue is changed as told',
  async (stack) => {
    const isTold = (words) => (one) => one.summary.includes(words);
    await editQueue(stack, (spec) => (spec.namespaceSelector = { matchLabels: { team: 'other' } }));
    const large = await stack.site.submit(job());
    await reportsOn(stack, large, isTold(`leaves out ${stack.site.name}`));
    await editQueue(stack, (spec) => (spec.namespaceSelector.matchLabels = null));
    await reportsOn(stack, large, isTold('more than the whole quota'));
    await editQueue(
      stack,
      (spec) => (spec.resourceGroups[0].flavors[1].resources[0].nominalQuota = 8),
    );
    await stack.site.runs(large);
  },
  { chips: 4 },
);

async function findingsOn({ slicegate, site }) {
  const { findings } = JSON.parse((await slicegate.command('doctor', '-o', 'json')).stdout);
  return findings.filter(
    ({ area, object }) => area === 'Queues' && (!object || object === `clusterqueue/${site.name}`),
  );
}

test('doctor accepts a queue with a check and a policy of its own, but not one with two checks', async (stack) => {
  const { site, cluster } = stack;
  await cluster.kubectl(['apply', '-f', '-'], { input: yamlBlocksOf('tasks/policies')[0] });
  await editQueue(stack, (spec) =>
    spec.admissionChecksStrategy.admissionChecks.push({ name: 'tpu-experiments' }),
  );
  expect(await findingsOn(stack)).toContainEqual(
    expect.objectContaining({ id: 'check-duplicate' }),
  );
  await editQueue(stack, (spec) => spec.admissionChecksStrategy.admissionChecks.shift());
  await site.runs(await site.submit(job()));
  expect(await findingsOn(stack)).toEqual([]);
});

test('a job that a ResourceQuota leaves without pods is led to the cause', async (stack) => {
  const { site, cluster } = stack;
  await cluster.kubectl(['create', 'quota', 'few', '--hard=pods=0', '-n', site.name]);
  const starved = await site.submit(job());
  await site.gets(starved, 'Ready');
  await reportsOn(stack, starved, ({ state }) => state === 'running');
  const late = { env: clockAhead(60 * 60_000) };
  const { json } = await runAs(
    cluster,
    ['explain', 'job/finetune', '-n', site.name, '-ojson'],
    late,
  );
  const [{ decision, next }] = json.workloads;
  expect(decision.rule).toBe('pods-missing');
  expect(next.message).toContain('leaves the job its Slices');
  await site.until('the Events name the quota', async () =>
    /quota: few/.test(await follow(cluster, next.commands)),
  );
  await cluster.kubectl(['delete', 'quota', 'few', '-n', site.name]);
  await site.runs(starved);
});

/** Kills a host under the job, and does what `explain` then says. Resolves to what it said. */
async function freeByHand(stack, manifest) {
  const { site, cluster, outages } = stack;
  const stuck = await site.submit(manifest);
  const pods = await site.runs(stuck);
  outages.killHost(pods[0].spec.nodeName);
  const isTold = () =>
    site.workloads(stuck)[0].status.conditions.some(({ type }) => type === 'TPUSliceDeadHost');
  await site.until('slicegate has given up on the pod', isTold);
  const { explained, row } = await reportsOn(stack, stuck, ({ next }) =>
    /--force/.test(next.commands[0]),
  );
  expect(explained.summary).toContain(pods[0].metadata.name);
  expect(row.message).toContain('A dead host keeps a pod');
  await follow(cluster, explained.next.commands);
  await site.runs(stuck, { atMost: 1, replacing: pods });
  return explained;
}

test.alone(
  "with --dead-host-grace off, explain's command frees a job from a dead host",
  async (stack) => {
    await stack.slicegate.restart(['--dead-host-grace=0']);
    for (const manifest of [statefulSet(), jobSet(), patientJob()])
      expect((await freeByHand(stack, manifest)).next.message).toContain('set --dead-host-grace');
  },
  { cubes: 2 },
);

test.alone(
  'without the right to remove pods, explain frees the job and doctor names the right',
  async (stack) => {
    const { cluster, slicegate, site } = stack;
    const apply = () => cluster.kubectl(['apply', '-f', join(DEPLOY, 'repair.yaml')]);
    const isNamed = async () =>
      (await slicegate.command('doctor')).stdout.includes('permissions-for-dead-hosts');
    site.during(apply);
    await cluster.kubectl(['delete', 'clusterrole', 'slicegate-repair']);
    expect((await freeByHand(stack, statefulSet())).next.message).toContain('lacks the right');
    expect(await isNamed()).toBe(true);
    await apply();
    await site.until('doctor is content', async () => !(await isNamed()));
  },
);

test.alone(
  "--keep-queue-position acts once doctor's advice on the queue is taken",
  async (stack) => {
    const { site, slicegate, gke } = stack;
    await slicegate.restart(['--keep-queue-position']);
    expect(await findingsOn(stack)).toMatchObject([{ id: 'queue-position-unkept' }]);
    await editQueue(stack, (spec) => (spec.preemption.withinClusterQueue = 'Never'));
    expect(await findingsOn(stack)).toEqual([]);
    const unlucky = await site.submit(job());
    const pods = await site.runs(unlucky);
    await gke.failSlice(site.sliceUnder(pods[0]).metadata.name);
    await site.runs(unlucky, { evictions: ['AdmissionCheck'], replacing: pods });
    expect(site.versions(unlucky).map(({ spec }) => spec.priority)).toContain(1);
  },
);

test.alone('doctor calls every webhook, and sees when nothing answers', async ({ slicegate }) => {
  const webhooksArea = async () => {
    const { areas, findings } = JSON.parse(
      (await slicegate.command('doctor', '-o', 'json')).stdout,
    );
    const { complete } = areas.find(({ name }) => name === 'Webhooks');
    return { complete, findings: findings.filter(({ area }) => area === 'Webhooks') };
  };
  expect(await webhooksArea()).toEqual({ complete: true, findings: [] });

  await slicegate.stop();
  const [finding] = (await webhooksArea()).findings;
  expect(finding.id).toBe('webhook-unreachable');
  for (const kind of [
    'Job',
    'JobSet',
    'LeaderWorkerSet',
    'RayCluster',
    'RayJob',
    'RayService',
    'StatefulSet',
    'Deployment',
    'Pod',
  ])
    expect(finding.message).toMatch(new RegExp(` ${kind}\\b`));
});
