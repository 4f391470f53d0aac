import { describe, expect, test } from '@jest/globals';
import { digestOf, MINUTE, NOW, World } from './world.js';

const recordIn = (w) => w.plan().actions.findLast(({ kind }) => kind === 'record')?.record;

function repairable(partitionsOf, cubes = 1) {
  const w = new World({ cubes });
  w.policy.moveFailedSlices = true;
  w.running(partitionsOf(w), { recovery: 'repair' });
  return w;
}

describe('the pods that a restarted replica left in a move are deleted', () => {
  test.each([
    ['another repair waits for them to go', () => {}],
    [
      'another repair has no nodes',
      (w) => {
        w.policy.moveFailedSlices = false;
        w.health(w.a, 'UNHEALTHY');
      },
    ],
  ])('while %s', (_, arrange) => {
    const spareOf = ({ cubes }) => cubes[1].partitions['2x2x4'][0];
    const w = repairable((w) => [w.a, spareOf(w), w.c], 2);
    w.job.spec.podSets[0].template.metadata.annotations['slicegate.dev/min-replicas'] = '1';
    w.dropPods(spareOf(w).nodes);
    w.b.nodes.forEach((host, index) => w.pod(host, 'ready', { replica: 1, index }));
    w.repair(spareOf(w), {
      isRestart: true,
      agoMs: 6 * MINUTE,
      endedAt: NOW - 5 * MINUTE,
      failedUid: undefined,
      formerHosts: [digestOf(w.b)],
    });
    w.dropSlice(w.a);
    w.repair(w.a, { agoMs: 5 * MINUTE, awaitedPods: 4 });
    w.a.nodes.forEach((host, index) => w.pod(host, 'unscheduled', { replica: 0, index }));
    arrange(w);
    expect(w.writesOf(w.plan())).toContain('delete 4 pods');
  });
});

describe("a replica that moved onto another's succeeded pods has not finished", () => {
  function moved(fields) {
    const w = repairable(({ a, c }) => [a, c]);
    w.dropSlice(w.c);
    w.podsOn(w.c, 'succeeded', { agoMs: 30 * MINUTE, replica: 0 });
    w.repair(w.c, { agoMs: MINUTE, formerHosts: [digestOf(w.b)], ...fields });
    return w;
  }

  test.each([
    ['if the time of the move is stored', { movedAt: NOW - MINUTE }],
    ['if the record is older than that field', {}],
  ])('%s', (_, fields) => {
    const w = moved(fields);
    expect(w.writesOf(w.plan())).toContain('create c');
  });

  test('once a second move is announced', () => {
    const w = moved({ movedAt: NOW - MINUTE });
    w.health(w.c, 'UNHEALTHY');
    w.record(recordIn(w));
    expect(w.plan().actions.map(({ kind }) => kind)).toContain('move');
  });
});

test('a move that is called off hides no pod that succeeded before it', () => {
  const w = repairable(({ a, b }) => [a, b]);
  const succeed = (hosts, agoMs) => {
    for (const host of hosts) w.pod(host, 'succeeded', { agoMs });
    for (const { metadata } of w.pods) delete metadata.labels['jobset.sigs.k8s.io/job-index'];
  };
  succeed(w.a.nodes.slice(0, 1), 10 * MINUTE);
  w.drain(w.a);
  expect(recordIn(w).repairs).toMatchObject([{ step: 'Moving' }]);
  w.record(recordIn(w));
  for (const { spec } of w.a.nodes.map((name) => w.node(name)))
    spec.taints = spec.taints.filter(({ key }) => key !== 'slicegate.dev/held');
  w.record(recordIn(w));
  succeed(w.a.nodes.slice(1), -MINUTE);
  expect(recordIn(w).finished).toEqual([digestOf(w.a)]);
});
