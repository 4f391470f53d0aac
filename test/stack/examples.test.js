import { expect } from '@jest/globals';
import { useStack } from './harness/stack.js';

const test = useStack();

const CUBES = {
  job: 1,
  'sub-slice-job': 1,
  jobset: 2,
  leaderworkerset: 1,
  raycluster: 1,
  rayjob: 1,
};

for (const [file, cubes] of Object.entries(CUBES)) {
  test(
    `examples/${file}.yaml runs, and survives the crash of a replica's pods`,
    async ({ site, kubelet }) => {
      const job = await site.submit(file);
      const pods = await site.runs(job);
      const slice = site.sliceUnder(pods[0]);
      const crashed = pods.filter((pod) => site.sliceUnder(pod) === slice);
      await kubelet.crash(crashed);
      // Ray's containers restart in place, and the other kinds' pods are made anew.
      await site.runs(job, { replacing: file.startsWith('ray') ? [] : crashed });
      await site.keepsRunning(job);
    },
    { cubes },
  );
}

test('examples/impossible-job.yaml is refused with its fix', async ({ site }) => {
  await expect(site.submit('impossible-job')).rejects.toThrow(/needs parallelism 32/);
});
