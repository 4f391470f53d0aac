import { describe, expect } from '@jest/globals';
import { ON_SIGTERM } from '../../src/sandbox/kubelet.js';
import { run } from '../../src/sandbox/process.js';
import { everyKindRunsAgain, patientJob } from './dead-host-kinds.js';
import { annotated, job, jobSet, statefulSet, withGrace } from './harness/jobs.js';
import { hostsOf } from './harness/replicas.js';
import { RECOMMENDED_GATES } from './harness/settings.js';
import { uidsOf } from './harness/site.js';
import { useStack } from './harness/stack.js';

const test = useStack({ kueueGates: RECOMMENDED_GATES });
const ONCE = { evictions: ['AdmissionCheck'] };

everyKindRunsAgain(test, ONCE);

/** Waits for a Pending message that names the pod and its node, and resolves to it. */
async function waitsFor(site, waiting, { metadata, spec }) {
  const namesIt = ({ state, message }) =>
    state === 'Pending' && message.includes(metadata.name) && message.includes(spec.nodeName);
  const found = () => site.verdicts(waiting).find(namesIt);
  return (await site.until(`it waits for ${metadata.name}`, found)).message;
}

describe('a dead host', () => {
  test(
    'costs examples/jobset.yaml one eviction, and the removal of its pod leaves an Event',
    async ({ site, outages, cluster }) => {
      const set = await site.submit('jobset');
      const pods = await site.runs(set);
      outages.killHost(pods[5].spec.nodeName);
      await waitsFor(site, set, pods[5]);
      await site.runs(set, { ...ONCE, replacing: pods });

      const events = [
        'get',
        'events',
        '-n',
        site.name,
        '--field-selector=reason=DeadHostPodRemoved',
      ];
      await site.until('there is an Event', async () =>
        (await cluster.kubectl(events)).includes(pods[5].metadata.name),
      );
    },
    { cubes: 3 },
  );

  test('does not end a job whose pods exit with 0 on SIGTERM', async ({ site, outages }) => {
    const set = await site.submit(annotated(jobSet(), { [ON_SIGTERM]: 'save' }));
    const pods = await site.runs(set);
    outages.killHost(pods[0].spec.nodeName);
    await site.runs(set, { ...ONCE, replacing: pods });
  });

  test('is survived twice in a row', async ({ site, outages }) => {
    const set = await site.submit(jobSet());
    let pods = await site.runs(set);
    for (const evictions of [['AdmissionCheck'], ['AdmissionCheck', 'AdmissionCheck']]) {
      outages.killHost(pods[0].spec.nodeName, { peers: 'crash' });
      pods = await site.runs(set, { evictions, replacing: pods });
    }
  });

  test('that comes back is used again by a job with nowhere else to go', async ({
    site,
    outages,
  }) => {
    const set = await site.submit(jobSet(2, '2x4x4'));
    const pods = await site.runs(set);
    const outage = outages.killHost(pods[0].spec.nodeName);
    await outage.shown;
    await site.until('its pods are gone', () => site.pods(set).length === 0);
    await outage.end();
    expect(hostsOf(await site.runs(set, ONCE))).toEqual(hostsOf(pods));
  });

  test('that is back before its Node turns Unknown ends its own pod', async ({ site, outages }) => {
    const set = await site.submit(jobSet());
    const pods = await site.runs(set);
    const outage = outages.killHost(pods[0].spec.nodeName);
    await site.gets(set, 'Retry');
    await outage.end();
    await site.runs(set, { ...ONCE, replacing: pods });
  });

  test('that Kueue picks before any label warns of it costs a new job one eviction', async (stack) => {
    const { site, outages, gke } = stack;
    const form = site.during(gke.holdForming(`${site.name}-`));
    const waiting = await site.submit(job());
    const slice = await site.until('its Slice exists', () => site.slices(waiting)[0]);
    const [host] = site.partitionOf(slice).nodes;
    outages.killHost(host);
    form();
    expect(hostsOf(await site.runs(waiting, ONCE))).not.toContain(host);
  });

  test.alone('with the option off needs the command that is given, and no more', async (stack) => {
    const { site, outages, slicegate, cluster } = stack;
    await slicegate.restart(['--dead-host-grace=0']);
    const env = { PATH: cluster.programs, KUBECONFIG: cluster.kubeconfig, HOME: cluster.directory };
    const isFreedByCommand = async (manifest) => {
      const running = await site.submit(manifest);
      const [pod] = await site.runs(running);
      await outages.killHost(pod.spec.nodeName).shown;
      const target = `${running.kind}/${running.metadata.name}`.toLowerCase();
      const command = await site.until(`explain gives a command for ${target}`, async () => {
        const { stdout } = await slicegate.command('explain', '-n', site.name, target);
        return /^\s*(?:\$ )?(kubectl .*--force.*)$/m.exec(stdout)?.[1];
      });
      // An evicted Workload gets no verdict, so its command is in a condition.
      await site.until('its Workload gives one too', () =>
        /kubectl .*--force/.test(JSON.stringify(site.workloads(running)[0].status)),
      );
      expect(uidsOf(site.pods(running))).toContain(pod.metadata.uid);
      expect(await run('/bin/sh', ['-c', command], { env })).toMatchObject({ code: 0 });
      await site.runs(running, { ...ONCE, replacing: [pod] });
    };
    await Promise.all([jobSet(), patientJob(), statefulSet()].map(isFreedByCommand));
  });
});

describe('pods that are slow to stop on live hosts', () => {
  const slow = (manifest) => withGrace(manifest, 12_000);

  test('cost a JobSet one eviction after a failure', async ({ site, outages }) => {
    const set = await site.submit(slow(jobSet(2, '2x2x4')));
    const pods = await site.runs(set);
    await outages.breakLink(pods[0].spec.nodeName);
    await site.runs(set, { ...ONCE, replacing: pods });
  });

  test(
    'cost a JobSet no second eviction after a preemption',
    async ({ site, kubelet }) => {
      const set = await site.submit(slow(jobSet(2, '2x2x4')));
      const pods = await site.runs(set);
      const letGo = site.hang([pods[0]]);
      const winner = await site.submit(job('2x2x1'), { name: 'winner', urgent: true });
      await site.until('it is preempted', () => site.evictions(set).length > 0);
      await site.remove(winner);
      await site.until('one pod is left', () => site.pods(set).length === 1);
      await waitsFor(site, set, pods[0]);
      letGo();
      await kubelet.finish(await site.runs(set, { evictions: ['Preempted'], replacing: pods }));
    },
    { chips: 32 },
  );

  test('are never forced out, though their Slice is gone', async ({ site, outages }) => {
    const set = await site.submit(jobSet());
    const pods = await site.runs(set);
    const letGo = site.hang([pods[0]]);
    await (
      await outages.breakLink(pods[0].spec.nodeName)
    ).shown;
    await site.until('one pod is left', () => site.pods(set).length === 1);
    await waitsFor(site, set, pods[0]);
    await site.stays('the pod', () => uidsOf(site.pods(set)), { ms: 10_000 });
    letGo();
    await site.runs(set, { ...ONCE, replacing: pods });
  });

  test('do not hold up a Job of one replica, which they cannot harm', async ({ site, outages }) => {
    const running = await site.submit(job());
    const pods = await site.runs(running);
    site.hang(pods);
    await outages.breakLink(pods[0].spec.nodeName);
    await site.runs(running, { ...ONCE, despite: pods });
  });
});
