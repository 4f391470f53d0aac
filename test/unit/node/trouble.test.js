import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { NO_HISTORY } from '../../../src/admission/decide/hardware/history.js';
import { countChips } from '../../../src/admission/metrics/chip-states.js';
import { ClusterView } from '../../../src/admission/observe/view.js';
import { nodeRow } from '../../../src/cli/cubes/detail.js';
import { cubeRow } from '../../../src/cli/cubes/report.js';
import { storeOf } from '../../../src/cli/inspect/reader.js';
import { surveyFleet } from '../../../src/cli/status/fleet.js';
import { withHold, withMark } from '../../../src/node/quarantine-marks.js';
import { trimNode } from '../../../src/node/trim.js';
import { planFleet } from '../../../src/sandbox/fleet.js';
import { partitionLabel } from '../../../src/sandbox/labels.js';
import { idleMarks, ownerMarks } from '../../../src/slice/ownership.js';
import { assignment, podSet } from '../../support/workloads.js';

const { cubes, nodes: HEALTHY } = planFleet();
const [{ id, partitions }] = cubes;

const labelled = (key, value) => (node) => ({
  ...node,
  metadata: { ...node.metadata, labels: { ...node.metadata.labels, [key]: value } },
});
const tainted = (key) => (node) => ({
  ...node,
  spec: { ...node.spec, taints: [...node.spec.taints, { key, effect: 'NoSchedule' }] },
});
const withStatus = (status) => (node) => ({ ...node, status: { ...node.status, ...status } });
const state = (shape, value) => labelled(partitionLabel(shape, 'state'), value);

/** Worst first, with what each makes of a Node. A Node gets at most one of each row. */
const CHANGES = [
  [
    ['quarantined', (node) => withMark(node, 'quarantined', 1)],
    ['probing', (node) => withMark(node, 'suspect', 1)],
    ['held', (node) => withMark(node, 'held')],
    ['in-service', (node) => withMark(node, 'hand-made-slice')],
  ],
  [
    ...['UNHEALTHY', 'INCOMPLETE', 'UNKNOWN'].map((value) => ['unhealthy', state('4x4x4', value)]),
    ['in-service', state('4x4x4', 'DEGRADED')],
  ],
  [
    ['unhealthy', state('2x2x1', 'UNHEALTHY')],
    ['unhealthy', state('2x2x4', 'INCOMPLETE')],
  ],
  [
    ['unhealthy', withStatus({ conditions: [{ type: 'Ready', status: 'Unknown' }] })],
    ['unhealthy', withStatus({ allocatable: { 'google.com/tpu': '3' } })],
  ],
  [
    ['unhealthy', tainted('node.kubernetes.io/disk-pressure')],
    ['held', tainted('cloud.google.com/impending-node-termination')],
    ['in-service', tainted('example.com/team')],
  ],
  [
    ['held', (node) => withHold(node, '')],
    ['held', (node) => withHold(node, 'optics', true)],
  ],
  [['held', (node) => ({ ...node, spec: { ...node.spec, unschedulable: true } })]],
  [
    ['held', labelled('cloud.google.com/active-node-maintenance', 'ONGOING')],
    ['in-service', labelled('cloud.google.com/scheduled-maintenance-time', '1')],
  ],
];
const WORST_FIRST = ['quarantined', 'unhealthy', 'probing', 'held', 'in-service'];
const worstOf = (states) => WORST_FIRST.find((one) => states.includes(one)) ?? 'in-service';
/** The map has one sign for a quarantine and for a hold for a probe. */
const IN_STATUS = { probing: 'quarantined', 'in-service': 'free' };

const rarely = (row) =>
  fc.oneof({ arbitrary: fc.constant([]), weight: 5 }, fc.constantFrom(...row.map((one) => [one])));
const changesOfNode = fc.tuple(...CHANGES.map(rarely)).map((rows) => rows.flat());

function outputsFor(whole, slices = [], workloads = []) {
  const nodes = whole.map(trimNode);
  const lists = { nodes, slices, workloads, checks: [], pods: [] };
  const stores = Object.fromEntries(
    Object.entries(lists).map(([kind, all]) => [kind, storeOf(all)]),
  );
  const metrics = [];
  countChips(new ClusterView(stores), (use, chips) => metrics.push({ ...use, chips }));
  const survey = { cubes: new Map([[id, nodes]]), history: NO_HISTORY, windowSeconds: null };
  return {
    metrics,
    status: surveyFleet(stores, true),
    cube: cubeRow(id, survey),
    rows: nodes.map(nodeRow),
  };
}

test('status, cubes and the metrics agree on any one node', () => {
  fc.assert(
    fc.property(changesOfNode, fc.nat(15), (changes, at) => {
      const expected = worstOf(changes.map(([outcome]) => outcome));
      const changed = changes.reduce((node, [, change]) => change(node), HEALTHY[at]);
      const { metrics, status, cube, rows } = outputsFor(HEALTHY.with(at, changed));
      const word = IN_STATUS[expected] ?? expected;
      expect([rows[at].state, cube.state]).toEqual([expected, expected]);
      expect([status.blocks[0].cubes[0].state, status.chips[word]]).toEqual([
        word,
        word === 'free' ? 64 : 4,
      ]);
      expect(metrics[at].state).toBe(word === 'free' ? 'free' : 'unusable');
    }),
    { seed: 22, numRuns: 400 },
  );
});

test('they agree on every node of a cube, with nodes missing, and Slices and jobs on it', () => {
  const sliceOn = (at, marks) => ({
    metadata: { name: `s${at}`, ...marks },
    spec: { topology: '2x2x4', partitionIds: [partitions['2x2x4'][at].id] },
    status: { conditions: [{ type: 'Ready', status: 'True', reason: 'ACTIVE' }] },
  });
  const jobOn = (at) => ({
    metadata: { namespace: 'team', name: `job${at}`, uid: `job${at}` },
    spec: { podSets: [podSet({ shape: '2x2x4', count: 4, tpus: 4 })] },
    status: {
      conditions: ['QuotaReserved', 'Admitted'].map((type) => ({ type, status: 'True' })),
      admission: { podSetAssignments: [assignment('main', partitions['2x2x4'][at].nodes)] },
    },
  });
  const marksFor = {
    idle: () => idleMarks(0),
    'by hand': () => ({}),
    job: (at) => ownerMarks(jobOn(at).metadata, 'main', ''),
  };
  const quarters = fc.array(fc.constantFrom('none', 'idle', 'by hand', 'job'), {
    minLength: 4,
    maxLength: 4,
  });
  const cubeOfChanges = fc.array(fc.oneof(fc.constant([]), changesOfNode), {
    minLength: 16,
    maxLength: 16,
  });
  fc.assert(
    fc.property(cubeOfChanges, fc.nat(3), quarters, (changes, missing, uses) => {
      const nodes = HEALTHY.slice(0, 16 - missing).map((node, at) =>
        changes[at].reduce((soFar, [, change]) => change(soFar), node),
      );
      const slices = uses.flatMap((use, at) =>
        use === 'none' ? [] : sliceOn(at, marksFor[use](at)),
      );
      const jobs = uses.flatMap((use, at) => (use === 'job' ? jobOn(at) : []));
      const { metrics, status, cube, rows } = outputsFor(nodes, slices, jobs);
      const expected = nodes.map((_, at) => worstOf(changes[at].map(([outcome]) => outcome)));
      expect(rows.map(({ state }) => state)).toEqual(expected);
      expect(cube.state).toBe(worstOf(missing > 0 ? [...expected, 'unhealthy'] : expected));

      const words = expected.map((one, at) => {
        const use = uses[Math.floor(at / 4)];
        if (use === 'by hand' || use === 'job') return 'in-use';
        return one === 'in-service' && use === 'idle' ? 'idle' : (IN_STATUS[one] ?? one);
      });
      words.push(...Array(missing).fill('unhealthy'));
      for (const word of new Set(words))
        expect(status.chips[word]).toBe(4 * words.filter((one) => one === word).length);
      expect(metrics.flatMap(({ state, chips }) => Array(chips / 4).fill(state))).toEqual(
        words.map((word, at) => {
          if (word === 'in-use' && uses[Math.floor(at / 4)] === 'job') return 'running';
          return word === 'free' || word === 'idle' ? word : 'unusable';
        }),
      );
      const stranded = words.includes('in-use') ? status.chips.free + status.chips.idle : 0;
      expect([
        status.strandedChips,
        4 * metrics.filter(({ isStranded }) => isStranded).length,
      ]).toEqual([stranded, stranded]);
    }),
    { seed: 22, numRuns: 200 },
  );
});

test('the nodes of an UNHEALTHY sub-partition are not called HEALTHY', () => {
  const { rows } = outputsFor(HEALTHY.with(0, state('2x2x1', 'UNHEALTHY')(HEALTHY[0])));
  expect(rows.slice(0, 2).map(({ health }) => health)).toEqual(['UNHEALTHY', 'HEALTHY']);
});

test('status shows a hold while a job is still there', () => {
  const slice = {
    metadata: { name: 's' },
    spec: { topology: '4x4x4', partitionIds: [id] },
    status: { conditions: [{ type: 'Ready', status: 'True', reason: 'ACTIVE' }] },
  };
  const { status } = outputsFor(
    HEALTHY.map((node) => withHold(node, '')),
    [slice],
  );
  expect(status.blocks[0].cubes).toMatchObject([
    { state: 'in-use', detail: 'held for maintenance, until slicegate cubes release' },
  ]);
});
