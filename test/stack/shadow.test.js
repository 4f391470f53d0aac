import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { startCommand, startShadow } from '../support/running-command.js';
import { job, jobSet } from './harness/jobs.js';
import { RECOMMENDED_GATES } from './harness/settings.js';
import { useStack } from './harness/stack.js';

const test = useStack({ kueueGates: RECOMMENDED_GATES });
const LAG_MS = 8000;

test.alone(
  'shadow finds nothing beside slicegate, through a dead host, a repair and the end of jobs',
  async ({ site, cluster, outages, kubelet, gke, slicegate }) => {
    const { args } = slicegate.deployment.spec.template.spec.containers[0];
    const flags = [...args, ...slicegate.fileFlags, `--lag=${LAG_MS}ms`, '-o=json'];
    const shadow = await startShadow(cluster, flags);
    const set = await site.submit(jobSet(2, '2x2x4'), { name: 'set' });
    const pods = await site.runs(set);
    outages.killHost(pods[0].spec.nodeName);
    await site.runs(set, { evictions: ['AdmissionCheck'], replacing: pods });

    const repairable = await site.submit('repairable-jobset');
    const [pod] = await site.runs(repairable);
    await gke.failSlice(site.sliceUnder(pod).metadata.name);
    await site.runs(repairable, { replacing: [pod] });
    await kubelet.finish(await site.runs(await site.submit(job('2x2x1'), { name: 'short' })));
    await sleep(LAG_MS);

    const { json } = await shadow.interrupt();
    expect(json).toMatchObject({ answers: 5, disagreements: [], unsettled: 0 });
    expect(json.gke.unknown).toEqual([]);
  },
  { cubes: 5 },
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
