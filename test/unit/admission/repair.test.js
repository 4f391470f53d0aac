// Repair beside slow pods, other repairs and tenants. decide.test.js has a plain repair's steps.
import { describe, expect, test } from '@jest/globals';
import { replicaCounts } from '../../../src/admission/decide/replicas/elastic.js';
import { recordOf } from '../../../src/admission/decide/replicas/record.js';
import { RETRY_ANNOTATION } from '../../../src/slice/slice.js';
import { trimWorkload } from '../../../src/workload/trim.js';
import { digestOf, madeBy, MINUTE, NOW, SECOND, terminating, World } from './world.js';

/** A job that asks for repair runs on the places with these letters. */
function jobOn(letters, { least, priority, cubes, ...policy } = {}) {
  const w = new World({ cubes });
  Object.assign(w.policy, policy);
  const places = [...letters].map((letter) => w[letter]);
  const { spec } = w.running(places, { recovery: 'repair', priority });
  if (least)
    spec.podSets[0].template.metadata.annotations['slicegate.dev/min-replicas'] = `${least}`;
  return w;
}

function lose(w, place, repair) {
  w.dropSlice(place);
  w.repair(place, repair);
}

function outcomeOf(w) {
  const plan = w.plan();
  const { rule, deadline, wakeAt, verdict } = plan;
  const writes = w.writesOf(plan).filter((write) => write !== 'record');
  return { rule, writes, deadline, wakeAt, message: verdict.message };
}

const MOVES = { moveFailedSlices: true };
const STOPPED = { awaitedPods: 4 };

describe('two repairs at once', () => {
  /** Both have stopped their old pods, and the new ones wait on the hosts that Kueue gave them. */
  function bothStopped(repair) {
    const w = jobOn('abc');
    for (const [replica, place] of [w.a, w.b].entries()) {
      lose(w, place, { ...STOPPED, ...repair });
      for (const [index, host] of place.nodes.entries())
        w.pod(host, 'unscheduled', { replica, index });
    }
    return w;
  }
  const swapped = (w) => {
    w.pod(w.a.nodes[0], 'unscheduled', { replica: 1, index: 0 });
    w.pod(w.b.nodes[0], 'unscheduled', { replica: 0, index: 0 });
    return w;
  };

  test('stop their old pods before any Slice is made', () => {
    const w = jobOn('abc');
    for (const place of [w.a, w.b]) lose(w, place);
    expect(outcomeOf(w).writes).toEqual(['delete 8 pods']);
  });

  test.each([
    ['is new', 0, []],
    ['has been due for 2 s', 2 * SECOND, ['delete 2 pods']],
  ])('delete misplaced pods or not, if a pod without a host %s', (_, agoMs, writes) => {
    const w = swapped(bothStopped({ podsDueSince: NOW - agoMs }));
    w.dropPods([w.a.nodes[3]]);
    w.pod(undefined, 'gated', { replica: 0, index: 3 });
    expect(outcomeOf(w).writes).toEqual(writes);
  });

  test.each([
    [SECOND, 0],
    [2 * SECOND, 2],
  ])(
    'whose last pods have been missing for %i ms make %i moves onto idle Slices',
    (dueMs, moves) => {
      const w = bothStopped({ podsDueSince: NOW - dueMs });
      Object.assign(w.policy, { reuseSlices: true, ...MOVES });
      w.reassign([...w.a.nodes, ...w.b.nodes]);
      Object.assign(w.job.spec.podSets[0], { count: 8 }).topologyRequest.subGroupCount = 2;
      w.dropPods([w.a.nodes[0], w.b.nodes[0], ...w.c.nodes]);
      for (const place of [w.a, w.b]) w.health(place, 'UNHEALTHY');
      for (const place of [w.c, w.d]) w.slice(place, 'ACTIVE', { owner: 'idle' });
      w.record(w.plan().actions[0].record);
      expect(outcomeOf(w).writes.filter((write) => write === 'move')).toHaveLength(moves);
    },
  );

  test('wait for an old pod that is slow to stop, and are not evicted for what Kueue does meanwhile', () => {
    const w = swapped(bothStopped());
    w.pod(w.a.nodes[3], 'ready', { metadata: terminating(-MINUTE) });
    expect(outcomeOf(w)).toMatchObject({
      rule: 'repairing',
      writes: [],
      message: expect.stringMatching(/terminating/),
    });
  });

  test("take turns though their pods had long run on each other's Slices", () => {
    const w = jobOn('ab');
    const old = { agoMs: 5 * MINUTE };
    w.podsOn(w.b, 'ready', { ...old, replica: 0 });
    w.repair(w.a, { ...STOPPED, agoMs: 20 * SECOND });
    w.slice(w.a, 'ACTIVATING');
    w.podsOn(w.a, 'ready', { ...old, replica: 1, metadata: terminating(-MINUTE) });
    lose(w, w.b);
    expect(outcomeOf(w)).toMatchObject({ rule: 'repairing', writes: [] });
  });

  test('have pods placed again that Kueue sent to the other replica', () => {
    expect(outcomeOf(swapped(bothStopped())).writes).toEqual(['delete 2 pods']);
  });

  test('have pods placed again that are off their ranks, so that Kueue keeps those', () => {
    const w = bothStopped();
    w.pod(w.a.nodes[0], 'unscheduled', { index: 1 });
    w.pod(w.a.nodes[1], 'unscheduled', { index: 0 });
    expect(outcomeOf(w).writes).toEqual(['delete 2 pods']);
  });

  test('form their Slices once every pod is in its place', () => {
    expect(outcomeOf(bothStopped()).writes).toEqual(['create a', 'create b']);
  });

  test('end in Retry if Kueue keeps getting it wrong', () => {
    expect(outcomeOf(swapped(bothStopped({ misplacements: 3 }))).rule).toBe('repair-failed');
  });

  test('take turns once running pods have lost their ranks', () => {
    const w = jobOn('abc');
    w.pod(w.c.nodes[0], 'ready', { replica: 2, index: 1 });
    for (const place of [w.a, w.b]) lose(w, place);
    expect(outcomeOf(w).writes).toEqual(['delete 4 pods']);
  });

  test("the second leaves its pods alone while they could be bound on the first one's Slice", () => {
    const w = jobOn('abc');
    lose(w, w.a, STOPPED);
    w.slice(w.a, 'ACTIVATING');
    w.podsOn(w.a, 'ready', { metadata: terminating(-MINUTE) });
    lose(w, w.b);
    expect(outcomeOf(w).writes).toEqual([]);
  });
});

describe('the new Slice', () => {
  function forming(reason, options) {
    const w = jobOn('ab', MOVES);
    lose(w, w.a, STOPPED);
    w.slice(w.a, reason, options);
    w.podsOn(w.a, 'unscheduled');
    return w;
  }
  const retriedByGke = (agoMs) => {
    const w = forming('SliceCreationFailed', { agoMs });
    w.slices.at(-1).metadata.annotations[RETRY_ANNOTATION] = 'true';
    return w;
  };

  test('is waited for while GKE tries again, as at a first start', () => {
    expect(outcomeOf(retriedByGke(MINUTE))).toMatchObject({ rule: 'repairing', writes: [] });
    expect(outcomeOf(retriedByGke(4 * MINUTE)).writes).toEqual(['blame a', 'delete a']);
  });

  test.each([
    [3 * SECOND, 'Forming'],
    [40 * SECOND, 'Moving'],
  ])('whose node has been NotReady for %d ms is %s', (agoMs, step) => {
    const w = forming('ACTIVATING');
    w.notReady(w.a.nodes[0], agoMs);
    expect(outcomeOf(w).message).toMatch(step === 'Moving' ? /moving it/ : /forming a new Slice/);
  });

  test('is not made on hardware that GKE has blamed and not yet labelled', () => {
    const w = jobOn('ab');
    const slice = w.slices[0].metadata.name;
    lose(w, w.a, { blamed: slice });
    expect(outcomeOf(w)).toMatchObject({ writes: [], wakeAt: NOW + 31 * SECOND });
  });

  test('waits for that label too if it is the second to fail', () => {
    const w = forming('FAILED', { message: 'Partition is in failed state' });
    w.policy.moveFailedSlices = false;
    w.policy.retryDelayMs = 0;
    w.record(w.plan().actions[0].record);
    w.dropSlice(w.a);
    expect(outcomeOf(w)).toMatchObject({ writes: [], wakeAt: NOW + 31 * SECOND });
  });

  test('counts against its hardware if it fails after forming, before the pods are back', () => {
    const w = forming('FAILED');
    w.record({});
    w.repair(w.a, { ...STOPPED, formedUid: w.slices.at(-1).metadata.uid });
    expect(outcomeOf(w).writes).toEqual(['blame a', 'delete a']);
  });

  test('is not blamed when a tenant removes the record while it forms', () => {
    const w = forming('ACTIVATING');
    w.record({});
    expect(outcomeOf(w).writes).toEqual(['delete a']);
  });
});

describe('a replica whose pods have all succeeded', () => {
  test.each([
    ['is done if its Job wants no more', 'Job', { completions: 4 }, 0, true],
    ['is between two waves if its Job wants more', 'Job', { completions: 8 }, MINUTE, false],
    ['waits for its Job to be read', 'Job', undefined, MINUTE, false],
    ['may be between two waves if its Job is unreadable', 'Job', 'unreadable', SECOND, false],
    ['is done once no pod has followed for a minute', 'Job', 'unreadable', 2 * MINUTE, true],
    ['is never done in a Ray cluster', 'RayCluster', undefined, 9 * MINUTE, false],
  ])('%s', (_, kind, facts, agoMs, isDone) => {
    const w = jobOn('ab');
    w.podsOn(w.a, 'succeeded', { agoMs, metadata: madeBy(kind) });
    if (facts) w.jobs.maker = facts;
    expect(outcomeOf(w).writes).toEqual(isDone ? ['delete a'] : []);
  });
});

test('the time before its admission is no pause between the waves of an unreadable Job', () => {
  const w = new World();
  w.running([w.a, w.b], { agoMs: SECOND });
  w.podsOn(w.a, 'succeeded', { agoMs: 9 * MINUTE, metadata: madeBy('Job') });
  w.jobs.maker = 'unreadable';
  expect(outcomeOf(w).writes).toEqual([]);
});

test("a wave that succeeded before an eviction does not stand in for a plain Job's missing pods", () => {
  const w = jobOn('a');
  delete w.job.spec.podSets[0].topologyRequest.subGroupCount;
  w.dropPods(w.a.nodes);
  w.podsOn(w.d, 'succeeded', { agoMs: 120 * MINUTE, metadata: madeBy('Job') });
  w.jobs.maker = { completions: 8 };
  expect(outcomeOf(w).rule).toBe('pods-missing');
});

test('new pods that start mixed on two lost Slices are deleted again, and cost no eviction', () => {
  const w = jobOn('abc');
  for (const [replica, place] of [w.a, w.b].entries()) {
    w.slice(place, 'FAILED', { metadata: terminating() });
    w.repair(place, { agoMs: 10 * SECOND, awaitedPods: 4, failedUid: `uid-${place.id}` });
    for (const [index, host] of place.nodes.entries())
      w.pod(host, 'ready', { replica: index === 0 ? 1 - replica : replica, index });
  }
  expect(outcomeOf(w)).toMatchObject({ rule: 'repairing', writes: ['delete 2 pods'] });
});

test('a replica is not done while the last wave of its Job is still gated', () => {
  const w = jobOn('ab');
  const metadata = madeBy('Job');
  w.podsOn(w.a, 'succeeded', { metadata });
  w.jobs.maker = { completions: 5 };
  w.pod('next', 'unscheduled', { metadata, replica: 'none' });
  w.pods.at(-1).spec.schedulingGates = [{ name: 'kueue.x-k8s.io/topology' }];
  expect(outcomeOf(w).writes).toEqual([]);
});

test("a finished replica's Slice is not kept idle, where a repaired pod could start on it", () => {
  const w = jobOn('ab', { reuseSlices: true });
  w.podsOn(w.a, 'succeeded');
  expect(outcomeOf(w).writes).toEqual(['delete a']);
});

test("a replica keeps its Slice for its Job's next wave while another is repaired", () => {
  const w = jobOn('abc');
  const metadata = madeBy('Job');
  w.jobs.maker = { completions: 5 };
  for (const [index, host] of w.a.nodes.entries()) w.pod(host, 'succeeded', { metadata, index });
  w.pod(undefined, 'gated', { metadata, replica: 'none', index: 4 });
  lose(w, w.b, STOPPED);
  w.slice(w.b, 'ACTIVATING');
  w.podsOn(w.b, 'unscheduled', { replica: 1 });
  expect(outcomeOf(w).writes).toEqual([]);
});

test('an idle Slice of the same shape that overlaps the spare goes before the move', () => {
  const w = new World({ cubes: 4 });
  Object.assign(w.policy, { reuseSlices: true, ...MOVES });
  const [kept, broken, ...idle] = w.cubes;
  w.running([[kept, broken]], { recovery: 'repair' });
  w.slice(idle, 'ACTIVE', { owner: 'idle' });
  lose(w, [kept, broken]);
  w.health(broken, 'UNHEALTHY');
  w.record(w.plan().actions[0].record);
  expect(outcomeOf(w).writes).toEqual([`delete ${idle[0].id}+${idle[1].id}`]);
});

describe('a replica with no nodes to go to', () => {
  test('gets its 30 s from when it lost them, however long ago its Slice failed', () => {
    const w = jobOn('ab');
    lose(w, w.a, { agoMs: 2 * MINUTE });
    w.notReady(w.a.nodes[0], SECOND);
    expect(outcomeOf(w)).toMatchObject({ rule: 'repairing', wakeAt: NOW + 30 * SECOND });
  });

  function stalled(agoMs, { preemption, otherPriority } = {}) {
    const w = jobOn('abc', { priority: 5, ...MOVES });
    w.running([w.d], { name: 'other', priority: otherPriority });
    w.queueObjects.set('queue/fleet', { spec: { preemption: { withinClusterQueue: preemption } } });
    lose(w, w.a, { agoMs: 5 * MINUTE, nodelessSince: NOW - agoMs });
    w.health(w.a, 'UNHEALTHY');
    return outcomeOf(w);
  }
  const PREEMPTS = { preemption: 'LowerPriority', otherPriority: 4 };

  test('gets Retry after 30 s if the job could preempt another', () => {
    expect(stalled(10 * SECOND, PREEMPTS)).toMatchObject({
      rule: 'repairing',
      wakeAt: NOW + 20 * SECOND,
    });
    expect(stalled(30 * SECOND, PREEMPTS).rule).toBe('repair-stalled');
  });

  test.each([
    ['the queue does not preempt', { otherPriority: 4 }],
    ['the other job is its equal', { ...PREEMPTS, otherPriority: 5 }],
  ])('goes on waiting if %s, since an eviction would gain nothing', (_, options) => {
    expect(stalled(5 * MINUTE, options).rule).toBe('repairing');
  });
});

describe('a job with min-replicas', () => {
  const DAYS = 3 * 24 * 60 * MINUTE;

  test('that has enough of them is not evicted when a finished one restarts', () => {
    const w = jobOn('abcd', { least: 2, cubes: 2 });
    lose(w, w.a, { agoMs: DAYS, nodelessSince: NOW - DAYS, awaitedPods: 4 });
    w.podsOn(w.a, 'unscheduled');
    w.health(w.a, 'UNHEALTHY');
    w.record({ ...recordOf({ ...w.job }), finished: [digestOf(w.b)] });
    w.dropSlice(w.b);
    w.dropPods(w.b.nodes);
    w.podsOn(w.b, 'unscheduled', { replica: 1 });
    expect(outcomeOf(w)).toMatchObject({
      rule: 'repairing',
      message: expect.stringContaining('2 of 4'),
    });
  });

  test('has a Slice of unknown health repaired in the pass in which a finished one restarts', () => {
    const w = jobOn('abcd', { least: 3 });
    w.slice(w.a, 'SliceHealthProbeFailed', { status: 'Unknown', agoMs: DAYS });
    w.dropSlice(w.b);
    w.podsOn(w.b, 'unscheduled', { replica: 1 });
    w.record({ finished: [digestOf(w.b)] });
    expect(outcomeOf(w).rule).toBe('repairing');
  });

  function oneDown(options, repair) {
    const w = jobOn('abcd', { least: 3, ...options });
    lose(w, w.a, { agoMs: DAYS, nodelessSince: NOW - DAYS, ...STOPPED, ...repair });
    w.podsOn(w.a, 'unscheduled');
    w.health(w.a, 'UNHEALTHY');
    return w;
  }

  test('runs on for days with no deadline and no timer', () => {
    const w = oneDown(MOVES);
    expect(outcomeOf(w)).toEqual({
      ...{ rule: 'repairing', writes: [], deadline: undefined, wakeAt: undefined },
      message: expect.stringMatching(/^3 of 4 replicas run, and the job needs 3/),
    });
    expect(replicaCounts(trimWorkload(w.job))).toMatchObject([{ running: 3, total: 4, least: 3 }]);
  });

  test.each([
    ['a node is gone for good', (w) => w.dropNode(w.a.nodes[0])],
    ['a write is refused', (w) => (w.memory.repairRefusal = 'it was refused')],
  ])('runs on when %s', (_, change) => {
    const w = oneDown();
    change(w);
    expect(outcomeOf(w).rule).toBe('repairing');
  });

  test('grows back when the hardware returns', () => {
    const w = oneDown({}, { failures: 9, suspects: [new World().a.id] });
    w.health(w.a, 'HEALTHY');
    expect(outcomeOf(w).writes).toEqual(['create a']);
  });

  test('gives a second failure its own time, and is evicted when that is over', () => {
    for (const [agoMs, rule] of [
      [MINUTE, 'repairing'],
      [10 * MINUTE, 'repair-failed'],
    ]) {
      const w = oneDown();
      lose(w, w.b, { agoMs });
      w.health(w.b, 'UNHEALTHY');
      expect(outcomeOf(w).rule).toBe(rule);
    }
  });

  test('has a replica repaired for a pod that cannot start, which would evict any other job', () => {
    const w = jobOn('abc', { least: 2 });
    w.node(w.a.nodes[0]).spec.unschedulable = true;
    w.pod(w.a.nodes[0], 'unscheduled', { agoMs: 3 * MINUTE });
    w.noticed('NodeUnusable', 3 * MINUTE);
    expect(outcomeOf(w)).toMatchObject({ rule: 'repairing', writes: ['delete 3 pods'] });
  });

  test('does not count a finished replica as running', () => {
    const w = oneDown();
    w.record({ ...recordOf({ ...w.job }), finished: [digestOf(w.b)] });
    w.dropSlice(w.b);
    w.dropPods(w.b.nodes);
    expect(outcomeOf(w).rule).toBe('repair-failed');
    expect(replicaCounts(trimWorkload(w.job))).toMatchObject([{ running: 2, total: 4 }]);
  });

  test("stops a restarted replica's pods that started with no Slice", () => {
    const w = jobOn('abc', { least: 2 });
    lose(w, w.a, { agoMs: DAYS, isRestart: true });
    expect(outcomeOf(w).writes).toEqual(['delete 4 pods']);
  });

  test('has a replica repaired for a dead host under a Slice of unknown health', () => {
    const w = jobOn('abc', { least: 2, deadHostGraceMs: 30 * SECOND });
    w.slice(w.a, 'SliceHealthProbeFailed', { status: 'Unknown', agoMs: 3 * MINUTE });
    w.notReady(w.a.nodes[0], 8 * MINUTE, 'Unknown');
    w.pod(w.a.nodes[0], 'starting', { agoMs: 8 * MINUTE, metadata: terminating(3 * MINUTE) });
    w.noticed('NodeUnusable', 3 * MINUTE);
    expect(outcomeOf(w)).toMatchObject({ rule: 'repairing', writes: ['delete a'] });
  });

  const FORMED = (w) => ({ ...STOPPED, failedUid: undefined, formedUid: `uid-${w.a.id}` });

  test.each([
    ['for days', DAYS, ['delete 4 pods']],
    ['only since its old pods went', SECOND, []],
  ])("stops a replica's pods or not, if another has lacked its last pod %s", (_, dueMs, writes) => {
    const w = jobOn('abcd', { least: 2 });
    lose(w, w.a, { agoMs: DAYS, ...FORMED(w), podsDueSince: NOW - dueMs });
    w.slice(w.a, 'ACTIVE', { agoMs: DAYS });
    w.dropPods([w.a.nodes[0]]);
    lose(w, w.b);
    expect(outcomeOf(w).writes).toEqual(writes);
  });

  test('counts a missing pod from now on, if the record does not say since when it is due', () => {
    const w = jobOn('abcd', { least: 2 });
    lose(w, w.a, { agoMs: DAYS, ...FORMED(w) });
    w.slice(w.a, 'ACTIVE', { agoMs: DAYS });
    w.dropPods([w.a.nodes[0]]);
    lose(w, w.b);
    const { actions, wakeAt } = w.plan();
    expect(actions.map(({ kind }) => kind)).toEqual(['record']);
    expect(actions[0].record.repairs[0].podsDueSince).toBe(NOW);
    expect(wakeAt).toBeLessThanOrEqual(NOW + w.policy.podStartGraceMs);
  });

  test("does not give a missing pod its grace anew when another replica's pods stop", () => {
    const w = jobOn('abcd', { least: 2 });
    lose(w, w.a, { agoMs: DAYS, ...FORMED(w), podsDueSince: NOW - DAYS });
    w.slice(w.a, 'ACTIVE', { agoMs: DAYS });
    w.dropPods([w.a.nodes[0]]);
    lose(w, w.b, STOPPED);
    w.podsOn(w.b, 'ready', { replica: 1, metadata: terminating() });
    const stored = w.plan().actions.find(({ kind }) => kind === 'record')?.record;
    expect((stored ?? recordOf(w.job)).repairs[0].podsDueSince).toBe(NOW - DAYS);
  });

  test('looks again when the grace of a new Slice of unknown health ends', () => {
    const w = jobOn('abc', { least: 2 });
    lose(w, w.a, { agoMs: 6 * MINUTE, ...FORMED(w) });
    w.slice(w.a, 'SliceHealthProbeFailed', { status: 'Unknown', agoMs: 4 * MINUTE });
    w.podsOn(w.a, 'unscheduled');
    expect(outcomeOf(w).wakeAt).toBe(NOW + MINUTE + SECOND);
  });

  test("gives a new pod its grace, however long another replica's pods have waited", () => {
    const w = jobOn('abc', { least: 2 });
    lose(w, w.a, { agoMs: DAYS, nodelessSince: NOW - DAYS, ...STOPPED });
    w.health(w.a, 'UNHEALTHY');
    w.podsOn(w.a, 'unscheduled', { agoMs: 30 * MINUTE });
    w.pod(w.b.nodes[0], 'ContainerCreating', { replica: 1 });
    w.pods.at(-1).status.phase = 'Pending';
    expect(outcomeOf(w).wakeAt).toBe(NOW + 2 * MINUTE + SECOND);
  });

  test('is evicted like any other once repair is turned off', () => {
    expect(outcomeOf(oneDown({ repairTimeoutMs: 0 })).rule).toBe('repair-failed');
  });
});

test("a moved replica finishes though another pod set's pod runs off the Slices", () => {
  const w = jobOn('ab');
  w.job.spec.podSets.push({ name: 'head', count: 1, template: { spec: { containers: [{}] } } });
  lose(w, w.a, { formerHosts: [digestOf(w.d)], movedAt: NOW - 5 * MINUTE, agoMs: 40 * SECOND });
  w.podsOn(w.a, 'succeeded');
  w.pod('fixed-pool', 'ready', { metadata: { labels: { 'kueue.x-k8s.io/podset': 'head' } } });
  expect(outcomeOf(w)).toMatchObject({ writes: [], message: expect.stringMatching(/1 finished/) });
});

describe('a drained replica', () => {
  test('is moved with no failure counted, and keeps its Slice while its pods save', () => {
    const w = jobOn('abc', MOVES);
    w.drain(w.a);
    const [{ record }, ...rest] = w.plan().actions;
    expect([record.repairs, rest]).toMatchObject([[{ step: 'Moving', failures: 0 }], []]);
    w.record(record);
    expect(outcomeOf(w).writes).toEqual(['move']);
    w.reassign([w.d, w.b, w.c].flatMap(({ nodes }) => nodes));
    expect(outcomeOf(w).writes).toEqual(['create d', 'start-drain a']);
  });

  test('keeps its pods if the drain is lifted before the move', () => {
    const w = jobOn('abc', MOVES);
    w.drain(w.a);
    w.record(w.plan().actions[0].record);
    for (const name of w.a.nodes) w.node(name).spec.taints = [];
    expect(outcomeOf(w)).toMatchObject({ rule: 'running', writes: [] });
  });

  test('costs its job an eviction at once if no spare is free', () => {
    const w = jobOn('abcd', MOVES);
    w.drain(w.a);
    expect(outcomeOf(w)).toMatchObject({
      writes: ['Retry'],
      message: expect.stringMatching(/is being drained/),
    });
  });

  test('is stopped before its Slice goes, if the job can do without it', () => {
    const w = jobOn('abcd', { least: 3 });
    w.drain(w.a);
    expect(outcomeOf(w).writes).toEqual(['delete 4 pods']);
    w.record(w.plan().actions.at(-1).record);
    w.podsOn(w.a, 'ready', { metadata: terminating(-MINUTE) });
    expect(outcomeOf(w).writes).toEqual([]);
    w.dropPods(w.a.nodes);
    expect(outcomeOf(w).writes).toEqual(['delete a']);
  });

  /** Two replicas of two cubes each run beside a spare cube, and the second cube is drained. */
  function keepingACube() {
    const w = new World({ cubes: 5 });
    Object.assign(w.policy, MOVES);
    const cubes = w.cubes.map(({ partitions }) => partitions['4x4x4'][0]);
    w.running([cubes.slice(0, 2), cubes.slice(2, 4)], { recovery: 'repair' });
    w.drain(cubes[1]);
    return { w, cubes };
  }
  const SLICE_DELETED = expect.stringMatching(/^delete (?!\d+ pods)/);

  test('that keeps a cube takes its spare, and loses its old Slice once its pods have saved', () => {
    const { w, cubes } = keepingACube();
    w.record(w.plan().actions[0].record);
    expect(outcomeOf(w).writes).toEqual(['move']);
    w.reassign([0, 4, 2, 3].flatMap((at) => cubes[at].nodes));
    expect(outcomeOf(w).writes).toContain('delete 32 pods');
    w.record(w.plan().actions.findLast(({ kind }) => kind === 'record').record);
    w.podsOn(cubes[1], 'ready', { metadata: terminating(-MINUTE) });
    expect(outcomeOf(w).writes).not.toContainEqual(SLICE_DELETED);
    // The pods on the cube that is kept stand for successors, which do not hold the Slice up.
    w.dropPods(cubes[1].nodes);
    expect(outcomeOf(w).writes).toEqual([SLICE_DELETED]);
  });

  test('that keeps a cube loses its Slice before it moves, in a job with min-replicas', () => {
    const { w, cubes } = keepingACube();
    w.job.spec.podSets[0].template.metadata.annotations['slicegate.dev/min-replicas'] = '1';
    expect(outcomeOf(w).writes).toEqual(['delete 32 pods']);
    w.record(w.plan().actions.at(-1).record);
    w.dropPods([...cubes[0].nodes, ...cubes[1].nodes]);
    expect(outcomeOf(w).writes).toEqual([SLICE_DELETED]);
  });

  test('is moved as soon as its pods have gone, so that no new one starts on its old Slice', () => {
    const w = jobOn('abc', { least: 2, ...MOVES });
    w.drain(w.a);
    w.record(w.plan().actions.at(-1).record);
    w.podsOn(w.a, 'ready', { metadata: terminating(-MINUTE) });
    expect(outcomeOf(w).writes).toEqual([]);
    w.dropPods(w.a.nodes);
    expect(outcomeOf(w).writes).toEqual([]);
    w.record(w.plan().actions[0].record);
    expect(outcomeOf(w).writes).toEqual(['move']);
    w.reassign([w.d, w.b, w.c].flatMap(({ nodes }) => nodes));
    expect(outcomeOf(w).writes).toEqual(['create d', 'delete a']);
  });
});

test('a record with a time that is no date counts as empty', () => {
  const w = jobOn('ab');
  w.repair(w.a);
  const { annotations } = w.job.metadata;
  const key = 'slicegate.dev/replicas';
  expect(annotations[key]).toContain(digestOf(w.a));
  annotations[key] = annotations[key].replace(/"startedAt":\d+/, '"startedAt":1e300');
  expect(outcomeOf(w).rule).toBe('running');
});
