import { describe, expect, test } from '@jest/globals';
import { BLOCK, partitionLabel } from '../../../src/sandbox/labels.js';
import { partitionKey } from '../../../src/slice/shape.js';
import { MINUTE, NOW, World } from './world.js';

/** A job that asks for repair has lost the Slice on the first place, and `broken` is unhealthy. */
function losing(world, places, options, broken = places[0]) {
  Object.assign(world.policy, { moveFailedSlices: true, reuseSlices: true });
  world.running(places, { recovery: 'repair', ...options });
  world.dropSlice(places[0]);
  world.health(broken, 'UNHEALTHY');
}

/** The ids of the partitions that the Plan moves to, by their position in the Slice. */
function targetOf(world) {
  const plan = world.plan();
  expect(plan.rule).toBe('repairing');
  return plan.actions.find(({ kind }) => kind === 'record').record.repairs[0].move?.to;
}

const flavor = (w, spec) =>
  w.queueObjects.set('flavor/tpu', spec === 'unreadable' ? spec : { spec });
const TOLERATES_SPOT = { tolerations: [{ key: 'spot', operator: 'Exists' }] };
const GKE = 'cloud.google.com/';

/** The job's pods ask for 600 GiB, and other pods were seen to take 400 of a spare node's 960. */
function fill(w, agoMs) {
  w.job.spec.podSets[0].template.spec.containers[0].resources.requests = { memory: '600Gi' };
  w.usage[w.d.nodes[1]] = { requests: { memory: 400 * 2 ** 30 }, readAt: NOW - agoMs };
}
const spot = (w) => w.taint(w.d.nodes[1], 'spot');

test.each([
  ['of its flavor', {}, 'repairing'],
  ['of another flavor', { nodeLabels: { pool: 'mine' } }, 'repair-failed'],
  ['of an unreadable flavor', 'unreadable', 'repair-failed'],
])("a replica whose Node is gone, beside another job's cordoned partition %s", (_, spec, rule) => {
  const w = new World();
  losing(w, [w.a, w.b, w.c]);
  w.running([w.d], { name: 'other' });
  flavor(w, spec);
  w.label(
    [w.a, w.b, w.c].flatMap(({ nodes }) => nodes),
    { pool: 'mine' },
  );
  w.node(w.d.nodes[0]).spec.unschedulable = true;
  w.dropPods(w.a.nodes);
  w.dropNode(w.a.nodes[0]);
  expect(w.plan().rule).toBe(rule);
});

test('a stored move keeps its spare while another is free for a replica that cannot stay', () => {
  const w = new World();
  w.policy.moveFailedSlices = true;
  w.running([w.a, w.b], { recovery: 'repair' });
  w.dropSlice(w.a);
  w.repair(w.a, { failures: 2, suspects: [w.a.id] });
  const stored = targetOf(w);
  w.record(w.plan().actions[0].record);
  w.dropSlice(w.b);
  w.health(w.b, 'UNHEALTHY');
  expect([stored, targetOf(w)]).toEqual([{ 0: w.c.id }, { 0: w.c.id }]);
});

describe('the only spare partition', () => {
  function isTaken(given, options) {
    const w = new World();
    losing(w, [w.a, w.b, w.c], options);
    given(w);
    return targetOf(w)?.[0] === w.d.id;
  }

  test.each([
    ['it is free and healthy', () => {}],
    ['it is degraded, which the pods allow', (w) => w.health(w.d, 'DEGRADED')],
    ['it was full a minute ago', (w) => fill(w, MINUTE)],
    [
      "only another job's record, which a tenant can edit, claims it",
      (w) => {
        const from = { id: 'far', nodes: ['far'] };
        const other = w.reserved([from], { name: 'other' });
        other.status.conditions.push({ type: 'Admitted', status: 'True' });
        w.repair(from, { step: 'Moving', taken: [partitionKey('2x2x4', w.d.id)] }, other);
      },
    ],
    ['the pods tolerate its taint', spot, TOLERATES_SPOT],
    ['the flavor tolerates its taint', (w) => (spot(w), flavor(w, TOLERATES_SPOT))],
    [
      'an idle Slice of another shape lies on it',
      (w) => w.slice(w.cubes[0].partitions['2x2x2'][7], 'ACTIVE', { owner: 'idle' }),
    ],
  ])('is taken when %s', (_, ...row) => expect(isTaken(...row)).toBe(true));

  test.each([
    ['it is unhealthy', (w) => w.health(w.d, 'UNHEALTHY')],
    ['it is incomplete', (w) => w.health(w.d, 'INCOMPLETE')],
    ['it lacks a node', (w) => w.dropNode(w.d.nodes[1])],
    ['a node is cordoned', (w) => (w.node(w.d.nodes[1]).spec.unschedulable = true)],
    ['a node has only just turned NotReady', (w) => w.notReady(w.d.nodes[1], 0)],
    ['nothing tolerates its taint', spot],
    ['it is held for maintenance', (w) => w.taint(w.d.nodes[1], 'slicegate.dev/held')],
    ['it is in another block', (w) => w.label(w.d.nodes, { [BLOCK]: 'elsewhere' })],
    [
      'it is outside the flavor',
      (w) => (
        flavor(w, { nodeLabels: { 'cloud.google.com/gke-nodepool': 't-b0-c0' } }),
        w.label(w.d.nodes, { 'cloud.google.com/gke-nodepool': 'other' })
      ),
    ],
    ['the flavor cannot be read', (w) => flavor(w, 'unreadable')],
    [
      'it is degraded, and the pods select healthy nodes',
      (w) => w.health(w.d, 'DEGRADED'),
      { nodeSelector: { [partitionLabel('2x2x4', 'state')]: 'HEALTHY' } },
    ],
    [
      'Kueue has reserved one of its nodes',
      (w) => w.reserved([{ nodes: [w.d.nodes[3]] }], { name: 'other' }),
    ],
    [
      "an earlier job's pod is still on it",
      (w) => w.pod(w.d.nodes[3], 'ready', { owner: { metadata: { name: 'earlier' } } }),
    ],
    ["an operator's Slice lies on it", (w) => w.slice(w.d, 'ACTIVE', { owner: null })],
    ['a node offers no chips', (w) => (w.node(w.d.nodes[1]).status.allocatable = { cpu: '224' })],
    ['other pods leave a node no room', (w) => fill(w, 0)],
    [
      "it is under GKE's maintenance",
      (w) => w.label(w.d.nodes, { [`${GKE}active-node-maintenance`]: 'ONGOING' }),
    ],
  ])('is left when %s', (_, ...row) => expect(isTaken(...row)).toBe(false));

  test('goes to one of two replicas that need it', () => {
    const w = new World();
    losing(w, [w.a, w.b, w.c]);
    w.dropSlice(w.b);
    w.health(w.b, 'UNHEALTHY');
    const { repairs } = w.plan().actions[0].record;
    expect(repairs.map(({ step }) => step)).toEqual(['Moving', 'WaitingForNodes']);
  });
});

describe('of several spares', () => {
  const quarters = (w, cube) => w.cubes[cube].partitions['2x2x4'];

  test('the tightest fit is taken, so that a free cube stays whole', () => {
    const w = new World({ cubes: 3 });
    losing(w, [w.a, w.b, w.c, w.d]);
    w.running([quarters(w, 2)[2]], { name: 'other' });
    expect(targetOf(w)).toEqual({ 0: quarters(w, 2)[3].id });
  });

  test('an idle Slice of the shape goes before a tighter fit', () => {
    const w = new World({ cubes: 2 });
    losing(w, [w.a, w.b, w.c]);
    w.slice(quarters(w, 1)[2], 'ACTIVE', { owner: 'idle' });
    expect(targetOf(w)).toEqual({ 0: quarters(w, 1)[2].id });
  });

  test('one with maintenance ahead goes last', () => {
    const w = new World({ cubes: 2 });
    losing(w, [w.a, w.b, w.c]);
    w.label([w.d.nodes[2]], { [`${GKE}scheduled-maintenance-time`]: String(NOW / 1000 + 600) });
    expect(targetOf(w)).toEqual({ 0: quarters(w, 1)[0].id });
  });

  test("one is found in the job's block when all the replica's own Nodes are gone", () => {
    const w = new World();
    losing(w, [w.a, w.b, w.c]);
    for (const name of w.a.nodes) w.dropNode(name);
    expect(targetOf(w)).toEqual({ 0: w.d.id });
  });

  test('none is taken outside the domain that the pod set requires', () => {
    const w = new World({ cubes: 2 });
    losing(w, [w.a, w.b, w.c, w.d], { required: partitionLabel('4x4x4', 'id') });
    expect(targetOf(w)).toBeUndefined();
  });

  test('a Slice of several cubes keeps its good ones, though an idle Slice would fit whole', () => {
    const w = new World({ cubes: 5 });
    losing(w, [w.cubes.slice(0, 2)], {}, w.cubes[1]);
    w.slice(w.cubes.slice(2, 4), 'ACTIVE', { owner: 'idle' });
    expect(targetOf(w)).toEqual({ 1: w.cubes[4].id });
  });

  test('none is taken while the own partition is usable', () => {
    const w = new World();
    losing(w, [w.a, w.b]);
    w.health(w.a, 'HEALTHY');
    expect(targetOf(w)).toBeUndefined();
  });

  test('one is taken when a partition that looks healthy fails for the second time', () => {
    const w = new World();
    losing(w, [w.a, w.b]);
    w.health(w.a, 'HEALTHY');
    w.repair(w.a, { failures: 2, suspects: [w.a.id] });
    expect(targetOf(w)).toEqual({ 0: w.c.id });
  });
});
