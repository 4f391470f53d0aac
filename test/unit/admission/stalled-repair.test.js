import { describe, expect, test } from '@jest/globals';
import { assignment, podSet } from '../../support/workloads.js';
import { digestOf, MINUTE, NOW, World } from './world.js';

describe('a stalled repair beside another pod set of the same shape ends in Retry', () => {
  /** `main` is on a of cube 0, and has been without nodes for 5 min. `two` is in cube 1. One partition of each cube is free. */
  function twoSets({ ownFlavor = true } = {}) {
    const w = new World({ cubes: 2 });
    const [e, f, g, h] = w.cubes[1].partitions['2x2x4'];
    w.running([w.c, w.d, g, h, ...(ownFlavor ? [] : [f])], { name: 'other' });
    const job = w.running([w.a, e], { recovery: 'repair' });
    const set = (name) =>
      podSet({ name, shape: '2x2x4', count: 4, subGroupCount: 1, recovery: 'repair' });
    job.spec.podSets = [set('main'), set('two')];
    const [check] = job.status.admissionChecks;
    check.podSetUpdates.push({ ...check.podSetUpdates[0], name: 'two' });
    job.status.admission.podSetAssignments = [
      { ...assignment('main', w.a.nodes), flavors: { 'google.com/tpu': 'tpu' } },
      {
        ...assignment('two', e.nodes),
        flavors: { 'google.com/tpu': ownFlavor ? 'second' : 'tpu' },
      },
    ];
    for (const pod of w.pods)
      if (e.nodes.includes(pod.spec.nodeName))
        Object.assign(pod.metadata.labels, {
          'kueue.x-k8s.io/podset': 'two',
          'jobset.sigs.k8s.io/job-index': '0',
        });
    if (ownFlavor) {
      w.label(w.cubes[0].nodes, { pool: 'one' });
      w.label(w.cubes[1].nodes, { pool: 'two' });
      w.queueObjects.set('flavor/tpu', { spec: { nodeLabels: { pool: 'one' } } });
      w.queueObjects.set('flavor/second', { spec: { nodeLabels: { pool: 'two' } } });
    }
    const stall = (place) => {
      w.dropSlice(place);
      w.repair(place, { agoMs: 5 * MINUTE, nodelessSince: NOW - 5 * MINUTE });
      w.health(place, 'UNHEALTHY');
    };
    stall(w.a);
    return { w, e, stall };
  }
  test('if the other is healthy', () => expect(twoSets().w.plan().rule).toBe('repair-stalled'));
  test('if both are broken, and each flavor has a free partition', () => {
    const { w, e, stall } = twoSets();
    stall(e);
    expect(w.plan().rule).toBe('repair-stalled');
  });
  test('if the other is healthy, on nodes whose taint its unread flavor tolerates', () => {
    const { w } = twoSets();
    for (const name of w.cubes[1].nodes) w.taint(name, 'example.com/pool');
    w.queueObjects.delete('flavor/second');
    expect(w.plan().rule).toBe('repair-stalled');
  });
  test('if the other has finished, and its partition broke afterwards', () => {
    const { w, e } = twoSets({ ownFlavor: false });
    w.dropSlice(e);
    w.dropPods(e.nodes);
    w.record({ finished: [digestOf(e)] });
    w.repair(w.a, { agoMs: 5 * MINUTE, nodelessSince: NOW - 5 * MINUTE });
    w.health(e, 'UNHEALTHY');
    expect(w.plan().rule).toBe('repair-stalled');
  });
});
