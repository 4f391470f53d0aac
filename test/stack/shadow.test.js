import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { ownerOf } from '../../src/sandbox/history.js';
import { deployFile, objectsIn } from '../support/installation.js';
import {
  accountWith,
  READER_ROLES,
  startCommand,
  startShadow,
} from '../support/running-command.js';
import { job, jobSet, leaderWorkerSet, repairable } from './harness/jobs.js';
import { RECOMMENDED_GATES } from './harness/settings.js';
import { uidsOf } from './harness/site.js';
import { useStack } from './harness/stack.js';

const [chart] = objectsIn(deployFile('chart/values.yaml'));
const test = useStack({
  kueueGates: RECOMMENDED_GATES,
  flags: [
    ...Object.entries(chart.flags).map(([name, value]) => `--${name}=${value}`),
    ...Object.entries(chart.featureGates).map(([gate, isOn]) => `--feature-gates=${gate}=${isOn}`),
  ],
});
const LAG_MS = 8000;

test.alone(
  "shadow finds nothing beside slicegate under the chart's flags, through failures, a move and the end of jobs",
  async ({ site, cluster, outages, kubelet, slicegate }) => {
    const { args } = slicegate.deployment.spec.template.spec.containers[0];
    const flags = [...args, ...slicegate.fileFlags, `--lag=${LAG_MS}ms`, '-o=json'];
    const reader = await accountWith(cluster, 'reader', READER_ROLES);
    const shadow = await startShadow(cluster, flags, reader);
    const set = await site.submit(jobSet(2, '2x2x4'), { name: 'set' });
    const pods = await site.runs(set);
    outages.killHost(pods[0].spec.nodeName);
    await site.runs(set, { evictions: ['AdmissionCheck'], replacing: pods });

    const moved = await site.submit(repairable());
    const [pod] = await site.runs(moved);
    await outages.breakLink(pod.spec.nodeName);
    await site.runs(moved, { replacing: [pod] });

    const served = await site.submit(leaderWorkerSet(1), { name: 'served' });
    const group = await site.runs(served);
    const earlier = uidsOf(site.slices());
    const letGo = site.hang(group);
    await outages.breakLink(group[0].spec.nodeName);
    await site.until('a replacement is formed ahead', () =>
      site.slices().some((slice) => !earlier.includes(slice.metadata.uid) && !ownerOf(slice)),
    );
    await sleep(LAG_MS);
    letGo();
    await site.runs(served, { evictions: ['AdmissionCheck'], replacing: group });
    await kubelet.finish(await site.runs(await site.submit(job('2x2x1'), { name: 'short' })));
    await sleep(LAG_MS);

    const { json } = await shadow.interrupt();
    expect(json).toMatchObject({ answers: 8, disagreements: [], unsettled: 0 });
    expect(json.gke.unknown).toEqual([]);
  },
  { cubes: 2 },
);

test('cubes test keeps Kueue off the cube, and then gives it back', async ({
  site,
  cluster,
  gke,
}) => {
  const [{ id }] = site.cubes;
  const proceed = site.during(gke.holdForming(id));
  const command = startCommand(cluster, ['cubes', 'test', id]);
  await command.says(/is ACTIVATING/);
  const waiting = await site.submit(job());
  await site.until('Kueue finds no room', () =>
    site.workloads(waiting)[0]?.status?.conditions?.some(({ message }) => /taint/.test(message)),
  );
  proceed();
  expect(await command.ended()).toMatchObject({ code: 0, flat: expect.stringContaining('passed') });
  await site.runs(waiting);
});
