import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { JOB_KINDS } from '../../../src/webhook/kinds.js';
import { mutate } from '../../../src/webhook/mutate.js';
import { DEFAULT_WEBHOOK_OPTIONS } from '../../../src/config/policy.js';
import { yamlBlocksOf } from '../../support/docs.js';

test('the jobs in the docs get the Slices that their pages say', () => {
  const results = ['../README', 'tasks/run-a-job', 'reference/jobs']
    .flatMap(yamlBlocksOf)
    .map((text) => {
      const object = parse(text);
      const kind = JOB_KINDS.find((candidate) => candidate.kind === object.kind);
      const { slices, findings } = mutate(kind, object, DEFAULT_WEBHOOK_OPTIONS);
      return [
        object.kind,
        ...slices.map(({ count, shape }) => `${count} of ${shape.name}`),
        ...findings,
      ];
    });
  expect(results).toEqual([
    ['Pod', '1 of 2x2x1'],
    ['Job', '1 of 4x4x8'],
    ['JobSet', '2 of 4x4x4'],
    ['LeaderWorkerSet', '3 of 2x2x4'],
    ['RayCluster', '1 of 2x4x4'],
  ]);
});
