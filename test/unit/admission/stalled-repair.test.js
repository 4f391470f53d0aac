import { describe, expect, test } from '@jest/globals';
import { assignment, podSet } from '../../support/workloads.js';
import { digestOf, MINUTE, NOW, World } from './world.js';

/** Pod set `main` is in the first cube, which has one free partition, and `two` in the second. */
function twoSets({ flavors = { 'google.com/tpu': 'tpu' }, hasOwnPool = false } = {}) {
  const w = new World({ cubes: 2 });
  const [e, f, g, h] = w.cubes[1].partitions['2x2x4'];
  w.running([w.c, w.d, g, h, ...(hasOwnPool ? [] : [f])], { name: 'other' });
  const job = w.running([w.a, e], { recovery: 'repair' });
  job.spec.podSets = ['main', 'two'].map((name) =>
    podSet({ name, shape: '2x2x4', count: 4, subGroupCount: 1, recovery: 'repair' }),
  );
  const [check] = job.status.admissionChecks;
  check.podSetUpdates.push({ ...check.podSetUpdates[0], name: 'two' });
  job.status.admission.podSetAssignments = [
    { ...assignment('main', w.a.nodes), flavors: { 'google.com/tpu': 'tpu' } },
    {
      ...assignment('two', e.nodes),
      flavors: hasOwnPool ? { 'google.com/tpu': 'second' } : flavors,
    },
  ];
  for (const { spec, metadata } of w.pods)
    if (e.nodes.includes(spec.nodeName))
      Object.assign(metadata.labels, {
        'kueue.x-k8s.io/podset': 'two',
        'jobset.sigs.k8s.io/job-index': '0',
      });
  w.queueObjects.set('flavor/second', { spec: {} });
  for (const [at, pool] of hasOwnPool ? ['tpu', 'second'].entries() : []) {
    w.label(w.cubes[at].nodes, { pool });
    w.queueObjects.set(`flavor/${pool}`, { spec: { nodeLabels: { pool } } });
  }
  return Object.assign(w, { e });
}

function ruleAfterStall(w, ...partitions) {
  for (const partition of partitions) {
    w.dropSlice(partition);
    w.repair(partition, { agoMs: 5 * MINUTE, nodelessSince: NOW - 5 * MINUTE });
    w.health(partition, 'UNHEALTHY');
  }
  return w.plan().rule;
}

describe('a stalled repair beside another pod set of its shape', () => {
  test('ends in Retry if the other is healthy', () => {
    const w = twoSets();
    expect(ruleAfterStall(w, w.a)).toBe('repair-stalled');
  });

  test('ends in Retry if both are broken, and the pool of each has room', () => {
    const w = twoSets({ hasOwnPool: true });
    expect(ruleAfterStall(w, w.a, w.e)).toBe('repair-stalled');
  });

  test("ends in Retry if the other's taint may be one that its unread flavor tolerates", () => {
    const w = twoSets({ hasOwnPool: true });
    for (const name of w.cubes[1].nodes) w.taint(name, 'example.com/pool');
    w.queueObjects.delete('flavor/second');
    expect(ruleAfterStall(w, w.a)).toBe('repair-stalled');
    expect(w.plan().confirm).toContainEqual(expect.objectContaining({ names: ['tpu', 'second'] }));
  });

  test.each([
    ['one flavor', { 'google.com/tpu': 'tpu' }],
    ['two flavors of the same nodes', { 'google.com/tpu': 'second' }],
    ['another flavor for CPU', { cpu: 'second', 'google.com/tpu': 'tpu' }],
  ])('goes on if both need the one free partition, with %s', (_, flavors) => {
    const w = twoSets({ flavors });
    expect(ruleAfterStall(w, w.a, w.e)).toBe('repairing');
  });

  test('goes on if the other has finished, and would need that partition again', () => {
    const w = twoSets();
    w.dropSlice(w.e);
    w.dropPods(w.e.nodes);
    w.record({ finished: [digestOf(w.e)] });
    w.health(w.e, 'UNHEALTHY');
    expect(ruleAfterStall(w, w.a)).toBe('repairing');
  });
});
