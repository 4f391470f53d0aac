import { describe, expect } from '@jest/globals';
import { example } from '../e2e/site.js';
import {
  job,
  jobSet,
  leaderWorkerSet,
  rayCluster,
  rayExample,
  statefulSet,
  withGrace,
} from './harness/jobs.js';
import { hostsOf } from './harness/replicas.js';

/** It replaces a pod only once that pod has failed. */
export function patientJob() {
  const manifest = job();
  manifest.spec.podReplacementPolicy = 'Failed';
  return manifest;
}

/** Each kind of job that has a controller, and the index of the pod whose host dies. */
const KINDS = [
  ['a Job', job, 0],
  ['a Job with podReplacementPolicy: Failed', patientJob, 0],
  ['a JobSet', () => jobSet(2, '2x2x4'), 1],
  ['a StatefulSet', statefulSet, 0],
  ["a LeaderWorkerSet's leader", leaderWorkerSet, 0],
  ["a LeaderWorkerSet's worker", leaderWorkerSet, 1],
  ['a RayCluster', rayCluster, 0],
  ['a RayJob', () => rayExample('rayjob'), 0],
  ['a RayService', () => rayExample('rayservice'), 0],
];

/** Declares a case for each kind. `outcome` says which evictions `site.runs` is to expect. */
export function everyKindRunsAgain(test, outcome) {
  const survives = (manifest, index, peers) =>
    async function ({ site, outages }) {
      const running = await site.submit(manifest());
      const pod = (await site.runs(running))[index];
      const { shown } = outages.killHost(pod.spec.nodeName, { peers });
      const pods = await site.runs(running, { ...outcome, replacing: [pod] });
      expect(hostsOf(pods)).not.toContain(pod.spec.nodeName);
      await shown;
      await site.keepsRunning(running, { ms: 1000 });
    };

  for (const peers of ['crash', 'hang']) {
    describe(`a host dies and its peers ${peers}`, () => {
      for (const [kind, manifest, index] of KINDS)
        test(`under ${kind}`, survives(manifest, index, peers));
    });
  }
  const deployment = () => withGrace(example('deployment')[0]);
  test('a host dies under a Deployment, whose pods have no peers', survives(deployment, 0));
}
