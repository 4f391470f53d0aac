import { expect } from '@jest/globals';
import { eventually } from '../support/until.js';
import { job } from './harness/jobs.js';
import { useStack } from './harness/stack.js';

const test = useStack({ flags: ['--quarantine-after=1'] });

const hostsUnder = (pods) => pods.map(({ spec }) => spec.nodeName);

test.alone(
  'a three-cube job that meets a bad cube runs elsewhere, and that cube alone is quarantined',
  async ({ site, gke, slicegate, cluster }) => {
    const proceed = site.during(gke.holdForming(site.name));
    const big = await site.submit(job('4x4x12'));
    const first = await site.until('its Slice is forming', () => site.slices(big)[0]);
    const bad = site.cubes.find(({ id }) => id === first.spec.partitionIds[1]);
    site.during(gke.failForming(bad.id, { message: 'an internal error' }));
    proceed();

    const pods = await site.runs(big, { evictions: ['AdmissionCheck'] });
    expect(hostsUnder(pods).filter((host) => bad.nodes.includes(host))).toEqual([]);
    await eventually(async () => {
      const marked = ['get', 'nodes', '-l', 'slicegate.dev/quarantined', '-o=name'];
      expect((await cluster.kubectl(marked)).trim().split('\n')).toEqual(
        bad.nodes.map((name) => `node/${name}`),
      );
      expect(site.slices()).toEqual(site.slices(big));
    });

    await slicegate.restart();
    const { stdout } = await slicegate.command('cubes');
    expect(stdout.match(/^\S+-c\d+ +\S+/gm)).toEqual([`${bad.id}  quarantined`]);
    expect(stdout.replace(/\s+/g, ' ')).toContain(
      'failed to form as a probe of this cube alone: FAILED (an internal error)',
    );
    await site.keepsRunning(big);
  },
  { cubes: 6 },
);

test('a hold stops no running job, and keeps the next one off the cube until its release', async ({
  site,
  slicegate,
}) => {
  const [{ id }] = site.cubes;
  const first = await site.submit(job(), { name: 'first' });
  await site.runs(first);
  expect((await slicegate.command('cubes', 'hold', id)).code).toBe(0);
  const second = await site.submit(job(), { name: 'second' });
  await site.until('Kueue finds no room', () =>
    site.workloads(second)[0]?.status?.conditions?.some(({ message }) => /taint/.test(message)),
  );
  await site.keepsRunning(first);
  expect((await slicegate.command('cubes', 'release', id)).code).toBe(0);
  await site.runs(second);
});
