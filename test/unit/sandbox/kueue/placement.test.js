import { describe, expect, test } from '@jest/globals';
import { hostsOf, topologyAssignmentOf } from '../../../../src/sandbox/kueue/assignment.js';
import { preferenceFor, suits } from '../../../../src/sandbox/kueue/node-fit.js';
import { place } from '../../../../src/sandbox/kueue/placement.js';
import { amountOf } from '../../../../src/sandbox/kueue/quantities.js';

describe('place', () => {
  /** A host's name spells its path: `ax1` is in block a, cube ax. A star marks a preferred one. */
  const placed = (hosts, count, topologyRequest) =>
    place(
      { count, topologyRequest },
      ['block', 'cube', 'host'],
      hosts.split(' ').map((host) => ({
        path: [host[0], host.slice(0, 2), host.slice(0, 3)],
        room: 1,
        preference: Number(host.endsWith('*')),
      })),
    )?.join(' ');
  const inPairs = { required: 'block', podSetSliceRequiredTopology: 'cube', podSetSliceSize: 2 };

  test.each([
    ['takes the first of equal cubes', 'ay1 ay2 ax1 ax2', 2, inPairs, 'ax1 ax2'],
    ['skips a cube that lacks a node', 'ax1 ay1 ay2', 2, inPairs, 'ay1 ay2'],
    ['takes the tightest block', 'ax1 ax2 ay1 ay2 bx1 bx2', 2, inPairs, 'bx1 bx2'],
    ['puts preference before tightness', 'ax1 ax2 ay1* ay2* bx1 bx2', 2, inPairs, 'ay1 ay2'],
    ['orders ranks by path, not by preference', 'ax1 ax2 ay1* ay2*', 4, inPairs, 'ax1 ax2 ay1 ay2'],
    ['never spans a required level', 'ax1 ax2 bx1 bx2', 4, inPairs, undefined],
    ['never splits a run', 'ax1 ay1', 2, inPairs, undefined],
    ['gives up a preferred level', 'ax1 bx1', 2, { preferred: 'cube' }, 'ax1 bx1'],
    ['refuses a level that the Topology lacks', 'ax1', 1, { required: 'rack' }, undefined],
  ])('%s', (_, hosts, count, request, expected) => {
    expect(placed(hosts, count, request)).toBe(expected);
  });
});

describe('suits', () => {
  const node = (spec, ready = 'True') => ({
    metadata: { name: 'n', labels: { state: 'HEALTHY' } },
    spec,
    status: { conditions: [{ type: 'Ready', status: ready }] },
  });
  const tainted = node({ taints: [{ key: 'k', value: 'v', effect: 'NoSchedule' }] });
  const term = (operator, ...values) => ({
    matchExpressions: [{ key: 'state', operator, values }],
  });
  const requiring = (...nodeSelectorTerms) => ({
    affinity: {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
    },
  });

  test.each([
    ['a plain node', node(), {}, {}, true],
    ['a node that is not ready', node({}, 'False'), {}, {}, false],
    ['a cordoned node', node({ unschedulable: true }), {}, {}, false],
    ["the pod's selector", node(), { nodeSelector: { state: 'other' } }, {}, false],
    ["the flavor's labels", node(), {}, { nodeLabels: { pool: 'a' } }, false],
    ['one of two terms', node(), requiring(term('In', 'x'), term('Exists')), {}, true],
    ['no term', node(), requiring(term('NotIn', 'HEALTHY'), term('DoesNotExist')), {}, false],
    ['a taint', tainted, { tolerations: [{ key: 'k', value: 'other' }] }, {}, false],
    ["the pod's toleration", tainted, { tolerations: [{ key: 'k', value: 'v' }] }, {}, true],
    ["the flavor's toleration", tainted, {}, { tolerations: [{ operator: 'Exists' }] }, true],
  ])('heeds %s', (_, candidate, pod, flavor, expected) => {
    expect(suits(candidate, { spec: pod }, { spec: flavor })).toBe(expected);
  });

  test('preference adds up the weights of the terms that match', () => {
    const preferredDuringSchedulingIgnoredDuringExecution = [
      { weight: 1, preference: term('Exists') },
      { weight: 10, preference: term('In', 'x') },
      { weight: 100, preference: term('In', 'HEALTHY') },
    ];
    const affinity = { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution } };
    expect(preferenceFor(node(), { spec: { affinity } })).toBe(101);
  });
});

test.each([[['n']], [['n1', 'n10', 'n10', 'n2']], [['a', 'a', 'b', 'b']]])(
  'an assignment gives back the hosts %j',
  (hosts) => expect(hostsOf({ topologyAssignment: topologyAssignmentOf(hosts) })).toEqual(hosts),
);

test.each([
  [4, 4],
  ['500m', 0.5],
  ['9k', 9000],
  ['1.5Gi', 1.5 * 2 ** 30],
  ['1e3', 1000],
])('the quantity %s is %d', (quantity, amount) => expect(amountOf(quantity)).toBe(amount));
