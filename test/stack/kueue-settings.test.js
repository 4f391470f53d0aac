// The stack with the gates that docs/kueue-settings.md recommends.
import { expect } from '@jest/globals';
import { parse } from 'yaml';
import { yamlBlocksOf } from '../support/docs.js';
import { jobSet } from './harness/jobs.js';
import { useStack } from './harness/stack.js';

const [RECOMMENDED] = yamlBlocksOf('kueue-settings').map((text) => parse(text));
const test = useStack({ kueueGates: RECOMMENDED.featureGates });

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
