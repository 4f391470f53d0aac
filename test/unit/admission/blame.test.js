import { describe, expect, test } from '@jest/globals';
import { withFailures } from '../../../src/admission/decide/hardware/blame.js';
import { NO_HISTORY, pruned, rebased } from '../../../src/admission/decide/hardware/history.js';
import { dueAfter, quarantineDuration } from '../../../src/admission/decide/hardware/due.js';
import { historyData, readHistory } from '../../../src/admission/stored-history.js';
import { DEFAULT_POLICY } from '../../../src/config/policy.js';

const POLICY = {
  ...DEFAULT_POLICY,
  quarantineAfter: 1,
  quarantineAfterRunFailures: 1,
  maxProbes: 4,
};
const STATE = 'cloud.google.com/gke-tpu-partition-4x4x4-state';
let count = 0;

/** Each failure is `{ on, when, message, nodes, readySlices }`, where `nodes` amends a cube's Node. */
function historyOf(...failures) {
  return failures.reduce((history, failure) => {
    const { on, when = 'forming', message = 'an error', nodes = {}, readySlices = 10 } = failure;
    const nodesIn = (partition) => {
      const id = partition.split('/')[1];
      const { labels, ...rest } = nodes[id] ?? {};
      return [{ metadata: { name: `${id}-n0`, labels }, ...rest }];
    };
    const slice = {
      metadata: { name: 's', uid: `uid-${++count}`, creationTimestamp: failure.createdAt },
      spec: { topology: `4x4x${4 * on.length}`, partitionIds: on },
      status: { conditions: [{ type: 'Ready', status: 'False', reason: 'FAILED', message }] },
    };
    return withFailures(history, [{ when, slice }], {
      at: count,
      cluster: { nodesIn },
      readySlices,
      formingSlices: 0,
      lastFormedAt: count,
    });
  }, NO_HISTORY);
}

const outcome = (history, policy = POLICY) =>
  dueAfter(history.failures.at(-1), history, policy)
    .map(({ partition, as }) => `${partition.split('/')[1]} ${as}`)
    .join(', ');

const THREE = ['c1', 'c10', 'c2'];
const ALL_SUSPECT = 'c1 suspect, c10 suspect, c2 suspect';

test.each([
  ['nothing', {}, ALL_SUSPECT],
  ['a message that names a cube', { message: 'no link in "c10".' }, 'c10 quarantined'],
  ['a message that names a node', { message: 'host c1-n0 is lost' }, 'c1 quarantined'],
  ['a message that names them all', { message: 'cannot form [c1,c10,c2]' }, ALL_SUSPECT],
  ['a label', { nodes: { c2: { labels: { [STATE]: 'UNHEALTHY' } } } }, 'c2 quarantined'],
  [
    'a label that only says DEGRADED',
    { nodes: { c2: { labels: { [STATE]: 'DEGRADED' } } } },
    ALL_SUSPECT,
  ],
  ['a NotReady node', { nodes: { c1: { notReadySince: 0 } } }, 'c1 quarantined'],
])('the evidence of %s', (_, failure, expected) => {
  expect(outcome(historyOf({ on: THREE, ...failure }))).toBe(expected);
});

test('a cube that failed to form by itself is blamed for the next Slice that it is in', () => {
  expect(outcome(historyOf({ on: ['c2'] }, { on: THREE }))).toBe('c2 quarantined');
});

test('a failure that is blamed on one cube does not count against the others', () => {
  const history = historyOf({ on: THREE, message: 'c2' }, { on: ['c1'] });
  expect(outcome(history, { ...POLICY, quarantineAfter: 2 })).toBe('');
});

test('with no probes, every suspect is quarantined', () => {
  expect(outcome(historyOf({ on: ['a', 'b'] }), { ...POLICY, maxProbes: 0 })).toBe(
    'a quarantined, b quarantined',
  );
});

describe('a fault of the whole fleet', () => {
  const running = (on, more) => ({ on, when: 'running', readySlices: 1, ...more });
  test.each([
    ['is three Slices that outnumber the rest', [['a'], ['b'], ['c']], {}, true],
    ['is not two Slices', [['a'], ['b']], {}, false],
    ['is not a minority', [['a'], ['b'], ['c']], { readySlices: 3 }, false],
    [
      'is not one cube three times',
      [
        ['a', 'x'],
        ['b', 'x'],
        ['c', 'x'],
      ],
      {},
      false,
    ],
    [
      'is not Slices that ran in turn',
      [['a'], ['b'], ['c']],
      { createdAt: '1970-01-01T00:00:59Z' },
      false,
    ],
  ])('%s', (_, slices, more, isFleetWide) => {
    const history = historyOf(...slices.map((on) => running(on, more)));
    expect(history.failures.map(({ fleetWide = false }) => fleetWide)).toEqual(
      slices.map(() => isFleetWide),
    );
    expect(outcome(history) === '').toBe(isFleetWide);
  });
});

test.each([
  [0, 100, 30],
  [1, 100, 60],
  [2, 100, 100],
  [2, 0, 30],
])('after %d quarantines, under a cap of %d, the next lasts %d', (earlier, cap, expected) => {
  const quarantines = [{ partition: 'other' }, ...Array(earlier).fill({ partition: 'p' })];
  const policy = { quarantineDurationMs: 30, maxQuarantineDurationMs: cap };
  expect(quarantineDuration('p', { ...NO_HISTORY, quarantines }, policy)).toBe(expected);
});

describe('the record', () => {
  test('lets one cube that keeps failing push out no other', () => {
    const history = historyOf({ on: ['a'] }, ...Array(50).fill({ on: ['b'] }));
    expect(pruned(history, 0).failures).toEqual([
      history.failures[0],
      ...history.failures.slice(-20),
    ]);
  });

  test('fits a ConfigMap after any number of failed 144-cube Slices, and keeps the newest', () => {
    const failures = Array.from({ length: 100 }, (_, slice) => {
      const on = Array.from({ length: 144 }, (_, cube) => `${slice}-${cube}`.padStart(32, 'f'));
      return historyOf({ on, message: 'x'.repeat(30_000) }).failures[0];
    });
    const history = { ...NO_HISTORY, failures };
    const kept = pruned(history, 0);
    expect(JSON.stringify(historyData(kept)).length).toBeLessThan(512 * 1024);
    expect(kept.failures.at(-1)).toBe(history.failures.at(-1));
  });

  test('is merged with what another leader stored, with nothing counted twice', () => {
    const { failures } = historyOf({ on: ['a'] }, { on: ['b'] }, { on: ['c'] });
    const stored = readHistory({
      data: historyData({ ...NO_HISTORY, failures: failures.slice(0, 2) }),
    });
    expect(
      rebased(stored, NO_HISTORY, { ...NO_HISTORY, failures: failures.slice(1) }).failures,
    ).toEqual(failures);
  });

  test('has no date in the future, and no quarantine that is longer than any can be', () => {
    const [failure] = historyOf({ on: ['a'] }).failures;
    const far = { at: 1e13, until: 2e13 };
    const data = historyData({
      failures: [{ ...failure, at: far.at }],
      quarantines: [{ ...far, partition: 'a', cause: '', failure: '' }],
      downtimes: [{ ...far, cube: 'a' }],
      formed: { a: far.at },
    });
    expect(readHistory({ data }, 1000, 500)).toMatchObject({
      failures: [{ at: 1000 }],
      quarantines: [{ at: 1000, until: 1500 }],
      downtimes: [{ at: 1000, until: 1000 }],
      formed: { a: 1000 },
    });
  });

  test('loses only the entries that were damaged', () => {
    const [good] = historyOf({ on: ['a'] }).failures;
    const failures = [null, 7, { ...good, at: 1e99 }, { ...good, partitions: 'a' }, good];
    const data = historyData({ failures, quarantines: 'none', formed: { a: 'x', b: 1 } });
    expect(readHistory({ data })).toEqual({ ...NO_HISTORY, failures: [good], formed: { b: 1 } });
    expect(readHistory({ data: { 'history.json': '{' } })).toBeUndefined();
  });
});
