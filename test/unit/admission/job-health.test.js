import { expect, test } from '@jest/globals';
import { reportJobHealth } from '../../../src/admission/metrics/job-health.js';
import { Instruments } from '../../../src/runtime/instruments.js';
import { samplesIn } from '../../support/monitoring.js';
import { setCondition } from '../../support/workloads.js';
import { World } from './world.js';

async function samplesFor({ workloads }) {
  const instruments = new Instruments();
  reportJobHealth(instruments, () => workloads);
  const samples = Object.entries(samplesIn(await instruments.registry.metrics()));
  return Object.fromEntries(samples.filter(([, value]) => value > 0));
}

test('a job with min-replicas shows 3 of 4 replicas while one is being repaired', async () => {
  const w = new World();
  const { template } = w.running([w.a, w.b, w.c, w.d]).spec.podSets[0];
  Object.assign(template.metadata.annotations, {
    'slicegate.dev/recovery': 'repair',
    'slicegate.dev/min-replicas': '2',
  });
  w.repair(w.b, { step: 'WaitingForNodes' });
  expect(await samplesFor(w)).toEqual({
    'slicegate_elastic_replicas{state="running"}': 3,
    'slicegate_elastic_replicas{state="wanted"}': 4,
    'slicegate_elastic_replicas{state="minimum"}': 2,
    slicegate_workloads_short_of_replicas: 1,
  });
});

test('missing pods count until the eviction, and a pod on a dead host counts after it too', async () => {
  const w = new World();
  for (const [name, place] of Object.entries({ runs: w.a, evicted: w.b }))
    setCondition(w.running([place], { name }), 'TPUSlicePodsMissing', 'True', 'NotCreated');
  for (const type of ['Evicted', 'TPUSliceDeadHost']) setCondition(w.workloads[1], type, 'True');
  expect(await samplesFor(w)).toEqual({
    'slicegate_workloads_missing_pods{reason="NotCreated"}': 1,
    slicegate_workloads_stuck_on_dead_hosts: 1,
  });
});
