import { describe, expect, test } from '@jest/globals';
import { ClusterView } from '../../../../src/admission/observe/view.js';
import { Page } from '../../../../src/cli/inspect/page.js';
import { storeOf } from '../../../../src/cli/inspect/reader.js';
import { renderStatus } from '../../../../src/cli/status/render.js';
import { statusReport } from '../../../../src/cli/status/report.js';
import { withHold, withMark } from '../../../../src/node/quarantine-marks.js';
import { trimNode } from '../../../../src/node/trim.js';
import { planFleet } from '../../../../src/sandbox/fleet.js';
import { PROBE_LABEL } from '../../../../src/slice/ownership.js';
import { idle, widestLine } from '../../../support/operator.js';
import { CHECK, CONTROLLER, podSet, setCondition, stamp } from '../../../support/workloads.js';

const NOW = Date.parse('2026-03-01T12:00:00Z');
const minutesAgo = (minutes) => NOW - minutes * 60_000;

function reportOn({ nodes = [], slices = [], workloads = [] }) {
  const checks = [{ metadata: { name: CHECK }, spec: { controllerName: CONTROLLER } }];
  const lists = Object.entries({ nodes, slices, workloads, checks, pods: [] });
  const view = new ClusterView(
    Object.fromEntries(lists.map(([kind, all]) => [kind, storeOf(all)])),
  );
  const leader = { state: 'held', instance: 'pod-a', renewedAt: stamp(NOW) };
  return statusReport({ view, namespace: 'default', leader, gaps: [] }, NOW);
}

function printed(objects, width = 80) {
  const page = new Page({ width, colour: false });
  renderStatus(page, reportOn(objects));
  return page.toString();
}

function slice(topology, partitions, { reason = 'ACTIVE', annotations } = {}) {
  const ready = { type: 'Ready', reason, status: reason === 'ACTIVE' ? 'True' : 'False' };
  return {
    metadata: { name: `on-${partitions[0].id}`, annotations },
    spec: { type: 'tpu7x', topology, partitionIds: partitions.map(({ id }) => id) },
    status: { conditions: [ready] },
  };
}

function workload(name, { owner = name, message = 'waiting', conditions = [] } = {}) {
  const made = {
    metadata: {
      name,
      namespace: 'default',
      creationTimestamp: stamp(minutesAgo(100)),
      ownerReferences: [{ kind: 'JobSet', name: owner }],
    },
    spec: { podSets: [podSet({ shape: '4x4x8', count: 64 })] },
    status: { admission: {}, admissionChecks: [{ name: CHECK, state: 'Pending', message }] },
  };
  for (const [type, status, minutes] of [['QuotaReserved', 'True', 1], ...conditions])
    setCondition(made, type, status, type, minutesAgo(minutes));
  return made;
}

describe('the map', () => {
  const { cubes, nodes } = planFleet({ cubes: 144 });
  const slices = [
    slice('16x16x16', cubes.slice(0, 64)),
    slice('4x4x8', cubes.slice(70, 72), { reason: 'ACTIVATING' }),
    slice('2x2x1', [cubes[96].partitions['2x2x1'][5]]),
    ...cubes.slice(134).map((cube) => slice('4x4x4', [cube], { reason: 'FAILED' })),
  ];

  test('holds a full block in three rows of 80 columns', () => {
    const text = printed({ nodes: nodes.toReversed(), slices });
    expect(text.split('\n').slice(0, 4)).toEqual([
      'Block tpu-b0  144 cubes',
      '  ######## ######## ######## ######## ######## ########',
      '  ######## ######## ......~~ ........ ........ ........',
      '  +....... ........ ........ ........ ......XX XXXXXXXX',
    ]);
    expect(text).toContain('9,216: 4,100 in use, 128 forming, 4,348 free, 640 failed');
    expect(text).toContain('and 2 more cubes; -o json lists all');
    expect(widestLine(text)).toBeLessThanOrEqual(80);
  });

  test('loses no cube on a narrow terminal', () => {
    const text = printed({ nodes, slices }, 40);
    const [map] = text.split('\n\n');
    expect(map.split('\n').slice(1).join('').replaceAll(' ', '')).toHaveLength(144);
    expect(widestLine(text)).toBeLessThanOrEqual(40);
  });
});

describe('a cube', () => {
  const { cubes, nodes } = planFleet();
  const halves = cubes[0].partitions['2x4x4'];
  const half = (at, options) => slice('2x4x4', [halves[at]], options);

  test.each([
    ['in-use', [half(0), half(1)], { 'in-use': 64 }],
    ['partly-used', [half(0), half(1, { annotations: idle() })], { 'in-use': 32, idle: 32 }],
    ['idle', [half(0, { annotations: idle() })], { idle: 32, free: 32 }],
    ['forming', [half(0), half(1, { reason: 'ACTIVATING' })], { 'in-use': 32, forming: 32 }],
    ['failed', [half(0), half(1, { reason: 'FAILED' })], { 'in-use': 32, failed: 32 }],
  ])('with sub-slices is %s', (state, slices, chips) => {
    expect(reportOn({ nodes, slices }).fleet).toMatchObject({
      blocks: [{ cubes: [{ state }] }],
      chips,
    });
  });

  test.each([
    ['held for maintenance', 'held', (node) => withHold(node, 'new optics'), []],
    ['until a probe', 'quarantined', (node) => withMark(node, 'suspect', NOW), []],
    ['until a probe', 'quarantined', (node) => node, [{ [PROBE_LABEL]: 'true' }]],
  ])('that is %s is neither free nor in use', (words, state, mark, probes) => {
    const slices = probes.map((labels) => ({
      ...slice('4x4x4', cubes),
      metadata: { name: 'probe', labels },
    }));
    expect(reportOn({ nodes: nodes.map(mark), slices }).fleet.blocks[0]).toMatchObject({
      cubes: [{ state, detail: expect.stringContaining(words) }],
      largestFit: null,
    });
  });

  test('that lacks nodes is unhealthy, and their chips are not free', () => {
    expect(reportOn({ nodes: nodes.slice(2) }).fleet).toMatchObject({
      blocks: [{ cubes: [{ state: 'unhealthy', detail: 'it lacks 2 nodes' }] }],
      chips: { total: 64, unhealthy: 8, free: 56 },
    });
  });
});

describe('what fits now', () => {
  const NOT_READY = { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } };
  const blockOf = (count, changes = {}) => {
    const { nodes } = planFleet({ cubes: count });
    const changed = nodes.map((node, at) => trimNode({ ...node, ...changes[at] }));
    return reportOn({ nodes: changed }).fleet.blocks[0];
  };

  test.each([
    ['is cordoned', 'held', { spec: { unschedulable: true } }],
    ['is NotReady', 'unhealthy', NOT_READY],
  ])('leaves out a cube with a node that %s', (words, state, change) => {
    expect(blockOf(3, { 16: change })).toMatchObject({
      cubes: [
        { state: 'free' },
        { state, detail: `Node tpu-b0-c1-n00 ${words}` },
        { state: 'free' },
      ],
      largestFit: { shape: '4x4x8', chips: 128 },
    });
  });

  test.each([
    [1, '4x4x4'],
    [7, '4x4x28'],
    [8, '8x8x8'],
    [12, '8x8x12'],
    [144, '16x24x24'],
  ])('of %d free cubes is %s', (count, shape) => {
    expect(blockOf(count).largestFit).toEqual({ shape, chips: count * 64 });
  });

  test.each([
    [[0], '2x4x4'],
    [[0, 8], '2x2x4'],
    [[0, 2, 4, 6, 8, 10, 12, 14], '2x2x1'],
    [[...Array(16).keys()], undefined],
  ])('of one cube with the nodes %j down is %s', (down, shape) => {
    const changes = Object.fromEntries(down.map((at) => [at, NOT_READY]));
    expect(blockOf(1, changes).largestFit?.shape).toBe(shape);
  });
});

describe('the table', () => {
  const tableOf = (workloads, width) => printed({ workloads }, width).split('\n\n').at(-1);

  test('has the message beside its row where there is room, and else under it', () => {
    expect(tableOf([workload('a')], 120)).toBe(
      [
        'WORKLOAD  OWNER     SHAPE  SLICES  CHECK    WAITED  MESSAGE',
        'a         jobset/a  4x4x8  0/2     Pending  1h40m   waiting\n',
      ].join('\n'),
    );
    expect(tableOf([workload('a')])).toMatch(/1h40m\n {2}waiting\n$/);
  });

  test('cuts no name, and keeps its columns', () => {
    const long = 'llama-405b-pretraining-with-a-long-context-window';
    const workloads = [workload(`jobset-${long}-3f2a1`, { owner: long }), workload('short')];
    expect(tableOf(workloads).split('\n')).toEqual([
      'WORKLOAD',
      '  OWNER         SHAPE  SLICES  CHECK    WAITED',
      `jobset-${long}-3f2a1`,
      `  jobset/${long}`,
      '                4x4x8  0/2     Pending  1h40m',
      '    waiting',
      'short',
      '  jobset/short  4x4x8  0/2     Pending  1h40m',
      '    waiting',
      '',
    ]);
  });

  test.each(['word ', 'x', '🙂'])('cuts a message of 8,000 times %j', (part) => {
    const table = tableOf([workload('a', { message: part.repeat(8000) })]);
    expect(table.split('\n').length).toBeLessThanOrEqual(6);
    expect(table).toMatch(/\.\.\.\n$/);
    expect(table.isWellFormed()).toBe(true);
    expect(widestLine(table)).toBeLessThanOrEqual(80);
  });

  test.each([
    ['since it was submitted', [], 100],
    ['since it last ran', [['Admitted', 'False', 7]], 7],
    [
      'since its eviction began',
      [
        ['Admitted', 'True', 90],
        ['Evicted', 'True', 2],
      ],
      2,
    ],
    ['until it was admitted', [['Admitted', 'True', 90]], 10],
    [
      'between its two runs',
      [
        ['Requeued', 'True', 30],
        ['Admitted', 'True', 25],
      ],
      5,
    ],
  ])('counts the wait %s', (_, conditions, minutes) => {
    const [row] = reportOn({ workloads: [workload('a', { conditions })] }).workloads;
    expect(row.waitedSeconds).toBe(minutes * 60);
  });
});
