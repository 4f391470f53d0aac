import { describe, expect, jest, test } from '@jest/globals';
import { FailureReports } from '../../../src/admission/apply/failure-reports.js';
import { decideHardware } from '../../../src/admission/decide/hardware/decide.js';
import { withPastQuarantine } from '../../../src/admission/decide/hardware/history.js';
import { SOURCES } from '../../../src/admission/observe/caches.js';
import { FailureHistory } from '../../../src/admission/observe/failure-history.js';
import { HardwareView } from '../../../src/admission/observe/hardware.js';
import { ClusterView } from '../../../src/admission/observe/view.js';
import { DEFAULT_POLICY } from '../../../src/config/policy.js';
import { Store } from '../../../src/kube/store.js';
import {
  markOf,
  withHold,
  withMark,
  withoutHold,
  withoutQuarantine,
} from '../../../src/node/quarantine-marks.js';
import { trimNode } from '../../../src/node/trim.js';
import { planFleet } from '../../../src/sandbox/fleet.js';
import { partitionLabel } from '../../../src/sandbox/labels.js';
import { ownerMarks } from '../../../src/slice/ownership.js';
import { setCondition, stamp } from '../../support/workloads.js';
import { MINUTE, NOW, SECOND } from './world.js';

/** The chart's settings. */
const POLICY = {
  ...DEFAULT_POLICY,
  quarantineAfter: 2,
  quarantineAfterRunFailures: 3,
  maxProbes: 16,
};
const JOB = { namespace: 'default', name: 'job', uid: 'job' };

/** The controller's view of a fleet, in which each write of a plan lands at once. Cubes go by number. */
class Fleet {
  now = NOW;
  causesOfDeath = [];
  #count = 0;

  constructor(cubes, policy, { wholeCubeNodes = true } = {}) {
    this.policy = { ...POLICY, ...policy };
    this.stores = Object.fromEntries(Object.keys(SOURCES).map((kind) => [kind, new Store()]));
    const clock = { now: () => this.now, after: () => () => {} };
    this.view = new ClusterView(this.stores);
    this.history = new FailureHistory(this.view, clock, this.policy);
    this.hardware = new HardwareView(this.view, this.history, clock, true);
    this.reports = new FailureReports({ ...this, clock });
    Object.assign(this, planFleet({ cubes, wholeCubeNodes }));
    for (const node of this.nodes) this.put(node);
  }

  put(node, uid = node.metadata.uid ?? `uid-${++this.#count}`) {
    this.stores.nodes.set(trimNode({ ...node, metadata: { ...node.metadata, uid } }));
  }

  node(cube) {
    return this.stores.nodes.get(this.cubes[cube].nodes[0]);
  }

  label(cube, labels) {
    const node = structuredClone(this.node(cube));
    Object.assign(node.metadata.labels, labels);
    this.put(node);
    this.settle();
  }

  /** A job's new Slice on these cubes, or on one sub-slice partition. */
  slice(on, reason, topology = `4x4x${4 * on.length}`) {
    const uid = `slice-${++this.#count}`;
    const metadata = {
      name: uid,
      uid,
      creationTimestamp: stamp(this.now),
      ...ownerMarks(JOB, '', ''),
    };
    const partitionIds = on.map((cube) => this.cubes[cube]?.id ?? cube);
    return this.set({ metadata, spec: { type: 'tpu7x', topology, partitionIds } }, reason);
  }

  set(slice, reason, message) {
    const status = reason === 'ACTIVE' ? 'True' : 'False';
    const ready = { type: 'Ready', reason, status, message, lastTransitionTime: stamp(this.now) };
    const changed = { ...slice, status: { conditions: [ready] } };
    this.stores.slices.set(changed);
    return changed;
  }

  /** As a Workload's plan does, it reports the Slices and then deletes them. */
  report(slices) {
    void this.reports.recordFailures(slices, 'forming', { metadata: JOB });
    this.settle();
    for (const { metadata } of slices) this.stores.slices.delete(metadata.name);
    this.settle();
  }

  failToForm(on, times = 1) {
    for (let time = 0; time < times; time++) {
      this.now += SECOND;
      this.report([this.slice(on, 'FAILED')]);
    }
  }

  /** Gives the probe of a cube this result. */
  probe(cube, reason) {
    this.set(this.view.slicesOn(`4x4x4/${this.cubes[cube].id}`)[0], reason);
    this.settle();
  }

  settle() {
    for (let round = 0; round < 20; round++) {
      const plan = decideHardware(this.hardware.observe(true), this.policy);
      const { incidents, history, markings, lifts, slices } = plan;
      if (incidents.length > 0) {
        this.history.record(incidents);
        for (const { slice } of incidents) this.hardware.noteReported(slice);
        continue;
      }
      this.causesOfDeath = plan.causesOfDeath.map(({ message }) => message);
      if (history === this.history.current && [markings, lifts, slices].flat().length === 0) return;
      this.history.set(history);
      for (const { node, mark, until, record } of markings) {
        this.put(withMark(node, mark, until));
        if (record) this.history.set(withPastQuarantine(this.history.current, record));
      }
      for (const { node } of lifts) this.put(withoutQuarantine(node));
      for (const { manifest, slice } of slices) {
        if (slice) this.stores.slices.delete(slice.metadata.name);
        else {
          const born = { uid: `probe-${++this.#count}`, creationTimestamp: stamp(this.now) };
          this.set({ ...manifest, metadata: { ...manifest.metadata, ...born } }, 'ACTIVATING');
        }
      }
    }
    throw new Error('the plans do not come to rest');
  }

  /** The mark of each cube that has one. */
  get marks() {
    const all = this.cubes.map((_, cube) => [cube, this.node(cube) && markOf(this.node(cube))]);
    return Object.fromEntries(all.filter(([, mark]) => mark));
  }
}

const upTo = (count) => [...Array(count).keys()];
const UNHEALTHY = { [partitionLabel('4x4x4', 'state')]: 'UNHEALTHY' };

describe('when for 40 s every Slice fails and none forms', () => {
  test.each([3, 20])('no taint remains under %d jobs of one cube', (jobs) => {
    const f = new Fleet(40);
    const slices = upTo(jobs).map((cube) => f.slice([cube], 'ACTIVE'));
    f.now += 60 * MINUTE;
    const failed = slices.map((slice) => f.set(slice, 'FAILED'));
    for (const slice of failed) f.report([slice]);
    for (let round = 0; round < 2; round++) for (const cube of upTo(jobs)) f.failToForm([cube]);
    expect(f.marks).toEqual({});
  });

  test('nor does one under a single wide job, whose probes all fail', () => {
    const f = new Fleet(40);
    f.failToForm(upTo(8), 2);
    f.probe(0, 'FAILED');
    expect(f.marks).toMatchObject({ 0: 'quarantined', 7: 'suspect' });
    for (const cube of upTo(8)) if (f.marks[cube] === 'suspect') f.probe(cube, 'FAILED');
    expect(f.marks).toEqual({});
  });

  test('a bad cube is quarantined again as soon as any Slice has formed', () => {
    const f = new Fleet(40);
    for (const cube of upTo(5)) f.failToForm([cube], 2);
    expect(f.marks).toEqual({});
    f.now += 2 * SECOND;
    f.slice([9], 'ACTIVE');
    f.failToForm([0], 2);
    expect(f.marks).toEqual({ 0: 'quarantined' });
  });

  test.each([
    ['ten minutes', 6, 2 * MINUTE],
    ['ten attempts', 10, 5 * SECOND],
  ])(
    'bad cubes that are the only ones tried are excused for %s, not for ever',
    (_, excused, apartMs) => {
      const f = new Fleet(40);
      const tryAll = (times) => {
        for (let attempt = 0; attempt < times; attempt++, f.now += apartMs)
          f.report(upTo(4).map((cube) => f.slice([cube], 'FAILED')));
      };
      tryAll(excused + 1);
      expect(f.marks).toEqual({});
      tryAll(1);
      expect(Object.values(f.marks)).toEqual(Array(4).fill('quarantined'));
    },
  );
});

describe('a job that ends 5 s before GKE marks its hardware', () => {
  function crash(f, reason = 'Failed') {
    const slice = f.slice([0, 1], 'ACTIVE');
    const workload = { metadata: JOB, spec: { podSets: [] }, status: { admission: {} } };
    for (const type of ['QuotaReserved', 'Admitted']) setCondition(workload, type, 'True');
    f.stores.workloads.set(structuredClone(workload));
    setCondition(workload, 'Finished', 'True', reason);
    f.stores.workloads.set(workload);
    f.now += 5 * SECOND;
    return slice;
  }

  test('counts by the label alone, once its Slice has been deleted', () => {
    const f = new Fleet(8, { quarantineAfterRunFailures: 1 });
    f.stores.slices.delete(crash(f).metadata.name);
    f.label(1, UNHEALTHY);
    expect(f.marks).toEqual({ 1: 'quarantined' });
    expect(f.causesOfDeath).toEqual([expect.stringMatching(/4x4x4\/tpu-b0-c1 UNHEALTHY$/)]);
  });

  test.each([
    ['counts', 'Failed', 0, 1],
    ['does not count if it succeeded', 'Succeeded', 0, 0],
    ['does not count two minutes later', 'Failed', 2 * MINUTE, 0],
  ])('%s', (_, reason, laterMs, failures) => {
    const f = new Fleet(8);
    const slice = crash(f, reason);
    f.now += laterMs;
    f.set(slice, 'FAILED');
    f.settle();
    expect(f.history.current.failures).toHaveLength(failures);
  });
});

describe('a label that follows the failure by 15 s', () => {
  test.each([16, 0])('clears the good cubes, with --max-probes=%d', (maxProbes) => {
    const f = new Fleet(40, { maxProbes });
    f.failToForm([0, 1, 2], 2);
    expect(Object.keys(f.marks)).toHaveLength(3);
    f.now += 15 * SECOND;
    f.label(1, UNHEALTHY);
    expect([f.marks, f.stores.slices.size]).toEqual([{ 1: 'quarantined' }, 0]);
  });

  test('overrules a guess from the history', () => {
    const f = new Fleet(40, { quarantineAfterRunFailures: 2 });
    for (const on of [
      [0, 1],
      [0, 2],
    ]) {
      f.now += 5 * MINUTE;
      f.report([f.set(f.slice(on, 'ACTIVE'), 'FAILED')]);
    }
    expect(f.marks).toEqual({ 0: 'quarantined' });
    f.now += 15 * SECOND;
    f.label(2, UNHEALTHY);
    expect(f.marks).toEqual({});
    expect(f.history.current.failures.map(({ blame }) => blame?.partitions)).toEqual([
      undefined,
      [`4x4x4/${f.cubes[2].id}`],
    ]);
  });

  test('is no evidence after two minutes', () => {
    const f = new Fleet(40);
    f.failToForm([0, 1]);
    f.now += 2 * MINUTE;
    f.label(1, UNHEALTHY);
    expect(f.history.current.failures[0].blame).toBeUndefined();
  });
});

test('MMIGHealthProbeFailed counts against no cube, whether or not the Slice had formed', () => {
  const f = new Fleet(8);
  const throttled = [f.slice([0], 'ACTIVE'), f.slice([1], 'ACTIVATING')];
  f.report(throttled.map((slice) => f.set(slice, 'MMIGHealthProbeFailed')));
  expect(f.history.current.failures).toEqual([]);
});

test.each([
  ['has begun', { 'cloud.google.com/active-node-maintenance': 'ONGOING' }, {}],
  [
    'was due a minute ago',
    { 'cloud.google.com/scheduled-maintenance-time': `${NOW / 1000 - 60}` },
    {},
  ],
  [
    'is due tomorrow',
    { 'cloud.google.com/scheduled-maintenance-time': `${NOW / 1000 + 86_400}` },
    { 0: 'quarantined' },
  ],
])('failures on a cube whose maintenance %s', (_, labels, marks) => {
  const f = new Fleet(8);
  f.label(0, labels);
  f.failToForm([0], 2);
  expect(f.marks).toEqual(marks);
});

describe('maintenance on one cube of a Slice', () => {
  const ONGOING = { 'cloud.google.com/active-node-maintenance': 'ONGOING' };

  test.each([
    ['excuses the others while nothing points at one', undefined, {}],
    ['excuses a label on that cube', 0, {}],
    ['does not excuse another cube that GKE labels', 2, { 2: 'quarantined' }],
  ])('%s', (_, labelled, marks) => {
    for (const isLate of [false, true]) {
      const f = new Fleet(40, { quarantineAfter: 1 });
      const label = () => labelled === undefined || f.label(labelled, UNHEALTHY);
      f.label(0, ONGOING);
      if (!isLate) label();
      f.failToForm([0, 1, 2]);
      f.now += 15 * SECOND;
      label();
      expect([isLate, f.marks]).toEqual([isLate, marks]);
    }
  });

  test('still excuses it once the Node that showed it has been replaced', () => {
    const f = new Fleet(40, { quarantineAfter: 1 });
    f.label(0, ONGOING);
    f.failToForm([0, 1, 2]);
    f.put(f.nodes[0]);
    f.label(0, UNHEALTHY);
    expect(f.marks).toEqual({});
  });

  test('clears the suspects when its label comes after the failure', () => {
    const f = new Fleet(40);
    f.failToForm([0, 1, 2], 2);
    f.label(0, ONGOING);
    expect(f.marks).toEqual({});
  });
});

test('a drain excuses a failure that follows it, and not the one that it answers', () => {
  const f = new Fleet(8);
  f.failToForm([0]);
  f.put(withHold(f.node(0), '', true));
  f.settle();
  f.failToForm([0]);
  expect(f.history.current.failures.map((one) => one.maintenance)).toEqual([undefined, true]);
});

test('a waiting suspect that has come to run a sub-slice job is left alone', () => {
  const f = new Fleet(8, { maxProbes: 1 }, { wholeCubeNodes: false });
  f.failToForm([0, 1, 2], 2);
  expect(f.marks).toEqual({ 0: 'suspect' });
  f.slice([f.cubes[1].partitions['2x2x1'][3].id], 'ACTIVE', '2x2x1');
  f.probe(0, 'ACTIVE');
  expect(f.marks).toEqual({ 2: 'suspect' });
});

test('the work for 2,304 Slices that fail together grows with their number, not its square', () => {
  const workFor = (cubes) => {
    const f = new Fleet(cubes, {}, { wholeCubeNodes: false });
    const hosts = f.cubes.flatMap(({ partitions }) => partitions['2x2x1']);
    const slices = hosts.map(({ id }) => f.set(f.slice([id], 'ACTIVE', '2x2x1'), 'FAILED'));
    const spies = [
      jest.spyOn(JSON, 'stringify'),
      jest.spyOn(f.view, 'nodesIn'),
      jest.spyOn(f.history, 'set'),
    ];
    f.report(slices);
    const calls = spies.map(({ mock }) => mock.calls.length);
    jest.restoreAllMocks();
    expect(f.history.current.failures.filter(({ fleetWide }) => fleetWide)).toHaveLength(
      16 * cubes,
    );
    return calls;
  };
  const [quarter, whole] = [workFor(36), workFor(144)];
  expect(whole[0] + whole[1]).toBeLessThanOrEqual(4.1 * (quarter[0] + quarter[1]));
  expect(whole[2]).toBe(quarter[2]);
});

describe('a hold', () => {
  function held() {
    const f = new Fleet(
      2,
      { quarantineAfter: 0, quarantineAfterRunFailures: 0 },
      { wholeCubeNodes: false },
    );
    const members = f.nodes.slice(0, 16);
    const each = (change) => {
      for (const { metadata } of members) {
        f.put(change(f.stores.nodes.get(metadata.name)));
        f.settle();
      }
    };
    each((node) => withHold(node, 'new optics'));
    return { f, members, each };
  }

  test('is put on a Node that replaces one, and has no end', () => {
    const { f, members } = held();
    f.put(members[0]);
    f.now += 48 * 60 * MINUTE;
    f.settle();
    expect(f.marks).toEqual({ 0: 'held' });
  });

  test('keeps its reason when the new Nodes are drained with none', () => {
    const { f, members, each } = held();
    for (const node of members) f.put(node);
    f.settle();
    each((node) => withHold(node, '', true));
    expect(f.history.current.holds).toMatchObject([{ reason: 'new optics' }]);
  });

  test('is not put back while it is released, Node by Node', () => {
    const { f, members, each } = held();
    f.now += 10 * MINUTE;
    each(withoutHold);
    f.put(members[0]);
    f.settle();
    expect(f.marks).toEqual({});
    expect(f.history.current).toMatchObject({
      holds: [],
      downtimes: [{ cube: f.cubes[0].id, at: NOW, until: NOW + 10 * MINUTE }],
    });
  });
});

describe('under --taint-failed-partitions', () => {
  const BROKEN = 'Partition is in failed state';

  function failed(on, { message = BROKEN, given, ...policy } = {}) {
    const f = new Fleet(40, { taintFailedPartitions: true, ...policy });
    given?.(f);
    const slice = f.set(f.slice(on, 'ACTIVE'), 'FAILED', message);
    void f.reports.recordFailures([slice], 'running', { metadata: JOB });
    f.settle();
    return f;
  }

  test('a partition that GKE blames is tainted until its label is due, and no longer', () => {
    const f = failed([3]);
    f.now += 30 * SECOND;
    f.settle();
    expect(f.marks).toEqual({ 3: 'quarantined' });
    f.now += SECOND;
    f.settle();
    expect([f.marks, f.history.current.quarantines]).toEqual([{}, []]);
  });

  test('so is one on which a Slice fails to form, and a second failure quarantines it', () => {
    const f = new Fleet(40, { taintFailedPartitions: true });
    const marksAfter = (ms) => ((f.now += ms), f.settle(), f.marks);
    f.failToForm([3]);
    expect([marksAfter(30 * SECOND), marksAfter(2 * SECOND)]).toEqual([{ 3: 'quarantined' }, {}]);
    f.failToForm([3]);
    expect(marksAfter(29 * MINUTE)).toEqual({ 3: 'quarantined' });
  });

  test('a quarantine that the same failure earns keeps its whole length', () => {
    const f = failed([3], { quarantineAfterRunFailures: 1 });
    f.now += 29 * MINUTE;
    f.settle();
    expect(f.marks).toEqual({ 3: 'quarantined' });
  });

  test.each([
    ['the option is off', [3], { taintFailedPartitions: false }],
    ['GKE blames no partition', [3], { message: 'quota exceeded' }],
    ['the Slice had several', [3, 4], {}],
    ['the label is there already', [3], { given: (f) => f.label(3, UNHEALTHY) }],
  ])('nothing is tainted if %s', (_, on, options) => expect(failed(on, options).marks).toEqual({}));
});
