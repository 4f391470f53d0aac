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

const quota = (name, nominalQuota) => ({
  name,
  resources: [{ name: 'google.com/tpu', nominalQuota }],
});
const queueWith = (flavors, spec) => ({ spec: { resourceGroups: [{ flavors }], ...spec } });

describe('a stalled repair whose queue has a second flavor', () => {
  /** The job fills the first cube. The second is the other flavor's, and free. */
  function twoFlavors({ chips = '64', flavor, queue, cubes = 2 } = {}) {
    const w = new World({ cubes });
    w.running([w.a, w.b, w.c, w.d], { recovery: 'repair' });
    for (const [at, pool] of ['tpu', 'second'].entries()) {
      w.label(w.cubes[at].nodes, { pool });
      const spec = { topologyName: 'partitions', nodeLabels: { pool }, ...(at > 0 && flavor) };
      w.queueObjects.set(`flavor/${pool}`, { metadata: { name: pool }, spec });
    }
    w.queueObjects.set('queue/fleet', queueWith([quota('tpu', 64), quota('second', chips)], queue));
    return w;
  }
  const nodeTaints = [{ key: 'example.com/spot', effect: 'NoSchedule' }];

  test.each([
    ['that has room and quota', {}],
    ['whose taint it tolerates', { flavor: { nodeTaints, tolerations: [{ operator: 'Exists' }] } }],
  ])('ends in Retry for one %s', (_, options) => {
    const w = twoFlavors(options);
    expect(ruleAfterStall(w, w.a)).toBe('repair-stalled');
  });

  test.each([
    ['its quota is too small', { chips: 48 }],
    ['it has no Topology', { flavor: { topologyName: undefined } }],
    ['the pods do not tolerate its taint', { flavor: { nodeTaints } }],
    ['the queue is on hold', { queue: { stopPolicy: 'Hold' } }],
  ])('goes on if %s, and looks again in 30 s', (_, options) => {
    const w = twoFlavors(options);
    ruleAfterStall(w, w.a);
    expect(w.plan()).toMatchObject({ rule: 'repairing', wakeAt: NOW + 30_000 });
  });

  test('goes on if that flavor has no quota for the CPU that the pods request', () => {
    const w = twoFlavors();
    w.job.spec.podSets[0].template.spec.containers[0].resources.requests = { cpu: '1' };
    const [{ flavors }] = w.queueObjects.get('queue/fleet').spec.resourceGroups;
    flavors[1].resources.push({ name: 'cpu', nominalQuota: 0 });
    expect(ruleAfterStall(w, w.a)).toBe('repairing');
  });

  test.each([
    ['all', 'repairing'],
    [undefined, 'repair-stalled'],
  ])("minds another queue's job on that flavor only in a cohort: %s", (cohortName, rule) => {
    const w = twoFlavors({ queue: { cohortName }, cubes: 3 });
    const { admission } = w.running([w.cubes[2].partitions['2x2x4'][0]], { name: 'guest' }).status;
    admission.clusterQueue = 'guests';
    admission.podSetAssignments[0].flavors['google.com/tpu'] = 'second';
    expect(ruleAfterStall(w, w.a)).toBe(rule);
  });

  test('has that flavor read first', () => {
    const w = twoFlavors();
    w.queueObjects.delete('flavor/second');
    expect(ruleAfterStall(w, w.a)).toBe('repairing');
    expect(w.plan().confirm).toContainEqual(expect.objectContaining({ names: ['second'] }));
  });
});

describe('a stalled repair whose queue is in a cohort', () => {
  /** The job has `a` and `b`. Another queue's jobs have `c`, which is its equal, and `d`. */
  function lent({ own = 32, theirs = 16, policy = 'Any', cohortName = 'all', broken = 'a' }) {
    const w = new World();
    w.running([w.a, w.b], { recovery: 'repair', priority: 5 });
    for (const [name, priority] of Object.entries({ c: 5, d: 4 }))
      w.running([w[name]], { name, priority }).status.admission.clusterQueue = 'guests';
    const preemption = { reclaimWithinCohort: policy };
    w.queueObjects.set(
      'queue/fleet',
      queueWith([quota('tpu', own)], { cohortName: 'all', preemption }),
    );
    w.queueObjects.set('queue/guests', queueWith([quota('tpu', theirs)], { cohortName }));
    return ruleAfterStall(w, ...[...broken].map((name) => w[name]));
  }

  test.each([
    ['a job runs on borrowed quota', {}],
    ['a lesser job does, under LowerPriority', { policy: 'LowerPriority' }],
    ['it needs two partitions, and both are borrowed', { broken: 'ab', theirs: 0 }],
  ])('ends in Retry if %s', (_, options) => {
    expect(lent(options)).toBe('repair-stalled');
  });

  test.each([
    ['its queue takes nothing back', { policy: 'Never' }],
    ['the other queue borrows nothing', { theirs: 32 }],
    ['the other queue is in another cohort', { cohortName: 'other' }],
    ['its own queue borrows', { own: 16 }],
    ['it needs two partitions, and one is borrowed', { broken: 'ab' }],
    ['one of two borrowers is its equal', { broken: 'ab', theirs: 0, policy: 'LowerPriority' }],
  ])('goes on if %s', (_, options) => {
    expect(lent(options)).toBe('repairing');
  });
});
