// The stack with the settings that docs/reference/kueue-settings.md recommends.
import { expect } from '@jest/globals';
import { parse } from 'yaml';
import { conditionOf } from '../../src/sandbox/conditions.js';
import { yamlBlocksOf } from '../support/docs.js';
import { until } from '../support/until.js';
import { annotated, jobSet, repairable } from './harness/jobs.js';
import { repaired, running } from './harness/replicas.js';
import { useStack } from './harness/stack.js';

const [RECOMMENDED, FOR_ELASTIC_JOBS] = yamlBlocksOf('reference/kueue-settings').map((text) =>
  parse(text),
);
/** Kueue would take this for its recoveryTimeout too, but for the page's advice. */
const TIMEOUT_S = 30;
const test = useStack({
  kueueGates: RECOMMENDED.featureGates,
  waitForPodsReady: { ...FOR_ELASTIC_JOBS.waitForPodsReady, timeout: `${TIMEOUT_S}s` },
});

const failedNodesOf = (site, set) => site.workloads(set)[0].status.unhealthyNodes ?? [];

test('a taint under a finished replica does not evict the job', async ({
  site,
  kubelet,
  nodes,
}) => {
  const set = await site.submit(jobSet());
  await site.runs(set);
  const finished = site.pods(set, 0);
  await kubelet.finish(finished);
  await site.until('one replica is left', () => site.slices(set).length === 1);
  const hosts = finished.map(({ spec }) => spec.nodeName);
  await nodes.taint(hosts, { key: 'slicegate.dev/held', effect: 'NoSchedule' });
  await site.keepsRunning(set, { replicas: 1 });
  expect(failedNodesOf(site, set)).toEqual([]);
});

test('one failed node does not evict the job, and a second does', async ({
  cluster,
  site,
  kubelet,
  nodes,
}) => {
  const set = await site.submit(jobSet());
  const [first, second] = await site.runs(set);
  const lose = async (pod) => {
    await nodes.setReady([pod.spec.nodeName], false);
    await kubelet.crash([pod]);
  };
  await lose(first);
  await site.until('Kueue has found no replacement', async () => {
    const events = await cluster.kubectl(['get', 'events', '-n', site.name]);
    return events.includes('SecondPassFailed');
  });
  expect(failedNodesOf(site, set)).toEqual([{ name: first.spec.nodeName }]);
  expect(site.evictions(set)).toEqual([]);
  await lose(second);
  await site.until('it is evicted', () => site.evictions(set).length > 0);
  expect(site.evictions(set)).toEqual(['NodeFailures']);
  await nodes.setReady([first.spec.nodeName, second.spec.nodeName], true);
});

test("an elastic job outlasts Kueue's timeout, and both commands count its replicas", async ({
  site,
  outages,
  slicegate,
}) => {
  const manifest = annotated(repairable(4, '2x2x4'), { 'slicegate.dev/min-replicas': '3' });
  const before = await running(site, manifest);
  const podsReady = () => conditionOf(site.workloads(before.set)[0], 'PodsReady');
  await site.until('Kueue has seen it run', () => podsReady()?.status === 'True');
  const outage = outages.killHost(before.host, { peers: 'crash' });
  await site.until('Kueue waits for its recovery', () => podsReady().reason === 'WaitForRecovery');
  await site.stays('its evictions', () => site.evictions(before.set), {
    ms: (TIMEOUT_S + 5) * 1000,
  });
  const ask = async (...args) =>
    (await slicegate.command(...args, '-n', site.name)).stdout.replace(/\s+/g, ' ');
  expect(await ask('status')).toContain('3 of 4 replicas, and it needs 3');
  expect(await ask('explain', 'jobset/elastic')).toMatch(
    /Replicas \S+ 3 of 4 replicas.* grows back/,
  );
  await outage.end();
  await repaired(site, before);
});

test.alone('a restarted Kueue stops placing a job on the nodes of a running one', async (stack) => {
  const { site, kueue } = stack;
  const first = await site.submit(jobSet(1), { name: 'first' });
  const pods = await site.runs(first);
  await site.until(
    'Kueue has seen it run',
    () => conditionOf(site.workloads(first)[0], 'PodsReady')?.status === 'True',
  );
  await site.keepsRunning(first);
  await kueue.kill();
  kueue.start();
  const second = await until('Kueue answers', () => site.submit(jobSet(1), { name: 'second' }));
  await site.runs(second, { atMost: 2 });
  expect(await site.runs(first)).toEqual(pods);
});
