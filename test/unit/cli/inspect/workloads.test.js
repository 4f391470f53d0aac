// What `explain` and `status` say about one Workload, from objects as the caches hold them.
import { describe, expect, test } from '@jest/globals';
import { withRecord } from '../../../../src/admission/decide/replicas/record.js';
import { ClusterView } from '../../../../src/admission/observe/view.js';
import { explain } from '../../../../src/cli/explain/explain.js';
import { renderExplanation } from '../../../../src/cli/explain/render.js';
import { workloadNames } from '../../../../src/cli/inspect/evictions.js';
import { kubectlFor } from '../../../../src/cli/inspect/options.js';
import { Page } from '../../../../src/cli/inspect/page.js';
import { storeOf } from '../../../../src/cli/inspect/reader.js';
import { renderStatus } from '../../../../src/cli/status/render.js';
import { statusReport } from '../../../../src/cli/status/report.js';
import { DEFAULT_POLICY } from '../../../../src/config/policy.js';
import { trimNode } from '../../../../src/node/trim.js';
import { planFleet } from '../../../../src/sandbox/fleet.js';
import { ownerMarks, withMarks } from '../../../../src/slice/ownership.js';
import { hashOfSet } from '../../../../src/slice/slice.js';
import { byHandAdvice } from '../../../../src/webhook/edits/other-kinds.js';
import { trimPod } from '../../../../src/workload/pod.js';
import { CONTROL_CHARACTER, HOSTILE, idle, ownedBy } from '../../../support/operator.js';
import {
  assignment,
  CHECK,
  CONTROLLER,
  podSet,
  setCondition,
  stamp,
} from '../../../support/workloads.js';

const NOW = Date.parse('2026-03-01T12:00:00Z');
const ID = { namespace: 'default', name: 'train', uid: 'u' };
const TOPOLOGY = 'cloud.google.com/gke-tpu-topology';
const BLOCK = 'cloud.google.com/gce-topology-block';
const fleet = planFleet({ blocks: 2, cubes: 3 });
const [quarter] = fleet.cubes[0].partitions['2x2x4'];

function queued(set = { shape: '2x2x4', count: 4 }, status = {}) {
  const active = [{ name: CHECK, state: 'Pending', message: '' }];
  return {
    metadata: { ...ID, ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name: 'train' }] },
    spec: { podSets: [podSet(set)] },
    status: { admissionChecks: active, ...status },
  };
}

function admitted(...conditions) {
  const podSetUpdates = [{ name: 'main', nodeSelector: { [TOPOLOGY]: '2x2x4' } }];
  const workload = queued(undefined, {
    admission: { clusterQueue: 'queue', podSetAssignments: [assignment('main', quarter.nodes)] },
    admissionChecks: [{ name: CHECK, state: 'Ready', message: '1 Slice ready: s', podSetUpdates }],
  });
  for (const [type, reason] of [['QuotaReserved'], ['Admitted'], ...conditions])
    setCondition(workload, type, 'True', reason, NOW);
  return workload;
}

function slice({ on = quarter, topology = '2x2x4', annotations = ownedBy(ID), ...state } = {}) {
  const ready = { type: 'Ready', status: 'True', reason: 'ACTIVE', message: '', ...state };
  return {
    metadata: { name: `s-${on.id}`, annotations, creationTimestamp: stamp(NOW) },
    spec: { type: 'tpu7x', topology, partitionIds: [on.id] },
    status: { conditions: [ready] },
  };
}

const POD_STATES = {
  ready: (nodeName) => [{ nodeName }, { conditions: [{ type: 'Ready', status: 'True' }] }],
  succeeded: (nodeName) => [{ nodeName }, { phase: 'Succeeded' }],
  pulling: (nodeName) => [{ nodeName }, {}],
  badImage: (nodeName) => [
    { nodeName },
    { containerStatuses: [{ state: { waiting: { reason: 'ImagePullBackOff', message: 'no' } } }] },
  ],
  gated: () => [{ schedulingGates: [{ name: 'kueue.x-k8s.io/topology' }] }, {}],
  pending: (hostname) => [
    { nodeSelector: { 'kubernetes.io/hostname': hostname } },
    {
      conditions: [{ type: 'PodScheduled', reason: 'Unschedulable', message: 'Insufficient cpu' }],
    },
  ],
};

const podsIn = (...states) =>
  states.map((state, at) => {
    const [spec, status] = POD_STATES[state](quarter.nodes[at]);
    const metadata = {
      namespace: 'default',
      name: `pod-${at}`,
      creationTimestamp: stamp(NOW),
      labels: { 'kueue.x-k8s.io/podset': 'main' },
      annotations: { 'kueue.x-k8s.io/workload': 'train' },
    };
    return trimPod({ metadata, spec: { ...podSet({}).template.spec, ...spec }, status });
  });

/** `changes` are merged into the Nodes that they name. Both texts have their wrapping undone. */
function reportsOn(workload, world = {}) {
  const { slices = [], pods = [], others = [], labels, changes = {}, now = NOW } = world;
  const nodes = fleet.nodes.map(({ metadata, ...rest }) =>
    trimNode({
      ...rest,
      metadata: { ...metadata, labels: { ...metadata.labels, ...labels } },
      ...changes[metadata.name],
    }),
  );
  const conditions = [{ type: 'Active', status: 'True' }];
  const checks = [
    { metadata: { name: CHECK }, spec: { controllerName: CONTROLLER }, status: { conditions } },
  ];
  const lists = Object.entries({ nodes, slices, pods, checks, workloads: [workload, ...others] });
  const view = new ClusterView(Object.fromEntries(lists.map(([k, all]) => [k, storeOf(all)])));
  const leader = { state: 'held', instance: 'pod-a', renewedAt: stamp(now) };
  const shared = {
    view,
    gaps: [],
    now,
    policy: { ...DEFAULT_POLICY, ...world.policy },
    policySource: 'deployment',
  };
  const json = explain(workload, world.queues ?? {}, {
    ...shared,
    controller: { leader },
    kubectl: kubectlFor({ context: world.context }),
    nameOf: workloadNames(view),
    statefulSet: world.statefulSet,
  });
  const printed = (render, report) => {
    const page = new Page({ width: 80, colour: false });
    render(page, report);
    return page.toString().replace(/[ \n]+/g, ' ');
  };
  return {
    json,
    explained: printed(renderExplanation, { time: stamp(now), workloads: [json], unreadable: [] }),
    status: printed(
      renderStatus,
      statusReport({ ...shared, namespace: 'default', leader, options: shared }, now),
    ),
  };
}

describe('the pods of an admitted job', () => {
  const formed = { slices: [slice()], labels: { [TOPOLOGY]: '2x2x4' } };
  const withLast = (state, more) =>
    reportsOn(admitted(), { ...formed, pods: podsIn('ready', 'ready', 'ready', state), ...more });

  test.each([
    ['ready', '4 of 4 pods ready', '4/4'],
    ['succeeded', '3 of 4 pods ready, 1 succeeded', '3/3'],
  ])('run when the last is %s', (state, line, cell) => {
    const { json, explained, status } = withLast(state);
    expect(json.summary).toMatch(/^Running: /);
    expect(explained).toContain(`Pods ${line} `);
    expect(status).toContain(` ${cell} 1 Slice ready`);
  });

  test.each([
    ['gated', {}, '1 gated', null],
    ['pulling', {}, '1 starting', null],
    ['badImage', {}, '1 failing to start', 'ImagePullBackOff: no'],
    ['pending', {}, '1 unschedulable', 'Insufficient cpu'],
    [
      'pending',
      { changes: { [quarter.nodes[3]]: { spec: { unschedulable: true } } } },
      '1 unschedulable',
      `Node ${quarter.nodes[3]} is cordoned`,
    ],
    [
      'pending',
      { labels: {} },
      "1 waiting for GKE's node labels",
      `Node ${quarter.nodes[3]} lacks the label ${TOPOLOGY}=2x2x4`,
    ],
  ])('do not run when the last is %s, with %j', (state, more, words, detail) => {
    const { json, explained, status } = withLast(state, more);
    expect(json.summary).toContain(`Admitted, with 3 of 4 pods ready (${words})`);
    expect(json.pods.unready).toMatchObject([{ count: 1, example: 'pod-3', detail }]);
    expect(explained).toContain('kubectl describe pod pod-3 -n default');
    expect(status).toContain(` 3/4 Pods: ${words}`);
  });

  test('are not ready while they terminate', () => {
    const pods = podsIn('ready', 'ready');
    pods[0].metadata.deletionTimestamp = stamp(NOW);
    expect(reportsOn(admitted(), { ...formed, pods }).explained).toContain(
      'Pods 1 of 4 pods ready 3 not created (1 earlier pod still terminating)',
    );
  });
});

test("GKE's maintenance on a job's nodes is named, with what has begun first", () => {
  const labels = { 'cloud.google.com/scheduled-maintenance-time': String(NOW / 1000) };
  const taints = [{ key: 'cloud.google.com/impending-node-termination', effect: 'NoSchedule' }];
  const changes = { [quarter.nodes[2]]: { spec: { taints } } };
  expect(reportsOn(admitted(), { labels }).explained).toContain(
    `maintenance on Node ${quarter.nodes[0]} for 2026-03-01T12:00:00Z, and it concerns 3 more nodes`,
  );
  expect(reportsOn(admitted(), { labels, changes }).explained).toContain(
    `has begun on Node ${quarter.nodes[2]}`,
  );
  expect(reportsOn(admitted()).json.maintenance).toEqual([]);
});

describe('a repair', () => {
  const repair = {
    ...{ hosts: 'h', slice: 's-1', cause: 'FAILED', step: 'Forming', startedAt: NOW },
    ...{ failures: 1, failedAt: NOW, taken: [], formerHosts: [], suspects: [] },
  };
  const recording = (fields) =>
    withRecord(admitted(), { finished: [], repairs: [{ ...repair, ...fields }] });
  const abandoned = queued();
  setCondition(abandoned, 'TPUSliceRepair', 'False', 'Abandoned', NOW);

  test.each([
    ['Repairing s-1 until 2026-03-01T12:10:00Z: forming a new Slice (FAILED)', recording({})],
    ['Repaired s-1 in place at 2026-03-01T12:00:09Z', recording({ endedAt: NOW + 9000 })],
    ['Repaired s-1 on spare partitions', recording({ endedAt: NOW, formerHosts: ['g'] })],
    ['A repair was abandoned at 2026-03-01T12:00:00Z', abandoned],
  ])('is shown as: %s', (words, workload) => {
    const { explained, status } = reportsOn(workload, { slices: [slice()] });
    expect(explained).toContain(`Repair ${words}`);
    expect(status).toContain(words);
  });

  test('of a job with min-replicas shows how many run, and promises no Retry', () => {
    const workload = admitted();
    const elastic = podSet({ shape: '2x2x1', count: 4, subGroupCount: 4 });
    Object.assign(elastic.template.metadata.annotations, {
      'slicegate.dev/recovery': 'repair',
      'slicegate.dev/min-replicas': '2',
    });
    workload.spec.podSets = [elastic];
    const [lost, ...sound] = fleet.cubes[0].partitions['2x2x1'].slice(0, 4);
    const waiting = { ...repair, step: 'WaitingForNodes', hosts: hashOfSet(lost.nodes) };
    const { json, explained, status } = reportsOn(
      withRecord(workload, { finished: [], repairs: [waiting] }),
      {
        slices: sound.map((on) => slice({ on, topology: '2x2x1' })),
        changes: { [lost.nodes[0]]: { spec: { unschedulable: true } } },
        now: NOW + 86_400_000,
      },
    );
    expect(json).toMatchObject({
      deadline: null,
      replicas: [{ podSet: 'main', running: 3, total: 4, least: 2 }],
    });
    expect(json.next.message).toMatch(/grows back when its hardware returns.*recoveryTimeout/);
    expect(json.next.message).not.toContain('Retry');
    for (const text of [explained, status])
      expect(text).toContain('main: 3 of 4 replicas, and it needs 2');
  });

  test('is told once by status, though the check tells of it too', () => {
    const workload = recording({});
    workload.status.admissionChecks[0].message = 'Repairing s-1 (FAILED): slicegate is at it';
    expect(reportsOn(workload).status.match(/Repairing s-1/g)).toHaveLength(1);
  });
});

describe('a job that died', () => {
  const failed = slice({ status: 'False', reason: 'FAILED', message: 'link down' });

  test('is told of its Slice that has failed, unless it succeeded', () => {
    const after = (reason) => reportsOn(admitted(['Finished', reason]), { slices: [failed] });
    expect(after('Failed').json.summary).toMatch(/A Slice failed just before.* \(link down\)/);
    expect(after('Failed').status).toMatch(/Ended after a Slice failure: .*link down/);
    expect(after('Succeeded').json.summary).not.toContain('A Slice failed');
  });

  test.each([
    [1, true],
    [600, false],
  ])('%d s after a new Slice was ready is told of the old one: %s', (seconds, isTold) => {
    const workload = admitted(['Finished', 'Failed']);
    workload.status.conditions.push({
      type: 'TPUSliceFailure',
      status: 'False',
      reason: 'Recovered',
      message: 'Recovered from RuntimeFailure: link down',
      lastTransitionTime: stamp(NOW - seconds * 1000),
    });
    expect(reportsOn(workload).json.summary.includes('likely cause: link down')).toBe(isTold);
  });

  test('is told of it once the Slice is gone, and stays in the table for an hour', () => {
    const workload = admitted(['TPUSliceFailure', 'RuntimeFailure'], ['Finished', 'Failed']);
    const after = (minutes) => reportsOn(workload, { now: NOW + minutes * 60_000 });
    expect(after(59).status).toContain('Ended after a Slice failure');
    expect(after(61).status).not.toContain('train');
    expect(after(61).json.summary).toContain('A Slice failed just before');
  });
});

test('an eviction that Kueue cannot carry out is told, with the way out', () => {
  const workload = admitted(['Evicted', 'AdmissionCheck']);
  const next = (now, pods) => reportsOn(workload, { now, pods }).json.next.commands;
  expect(next(NOW + 61_000, podsIn('ready'))).toEqual([]);
  workload.status.reclaimablePods = [{ name: 'main', count: 2 }];
  expect(next(NOW + 5000, podsIn('ready'))).toEqual([]);
  expect(next(NOW + 61_000, podsIn('succeeded'))).toEqual([]);
  expect(next(NOW + 61_000, podsIn('ready'))).toEqual(['kubectl delete workload train -n default']);
});

const condition = (type, status, reason, message = '') => ({
  type,
  status,
  reason,
  message,
  lastTransitionTime: stamp(NOW),
});

describe('a job that Kueue evicted', () => {
  const PREEMPTED =
    'Preempted to accommodate a workload (UID: 4e-1, JobUID: 77) due to prioritization in the ClusterQueue; preemptor path: /org/prod; preemptee path: /org/lab';
  const urgent = queued();
  urgent.metadata = {
    namespace: 'team',
    name: 'job-hot',
    uid: '4e-1',
    ownerReferences: [{ kind: 'Job', name: 'hot' }],
  };
  const itsSlice = slice({
    on: fleet.cubes[1],
    topology: '4x4x4',
    annotations: ownedBy(urgent.metadata),
  });

  function stagesOf(reason, message) {
    const [evicting, waiting, back] = [
      admitted(),
      queued(undefined, { conditions: [] }),
      admitted(),
    ];
    for (const { status } of [evicting, waiting])
      status.conditions.push(condition('Evicted', 'True', reason, message));
    waiting.status.conditions.push(condition('QuotaReserved', 'False', 'Pending', 'no room'));
    back.status.conditions.push(
      condition('Evicted', 'False', 'QuotaReserved', `Previously: ${message}`),
      condition('Requeued', 'True', reason, message),
    );
    return [evicting, waiting, back];
  }

  test.each([
    ['preempted by job/hot (Workload team/job-hot)', 'Preempted', PREEMPTED, { others: [urgent] }],
    ['preempted by Workload team/job-hot', 'Preempted', PREEMPTED, { slices: [itsSlice] }],
    [
      'preempted by a job of ClusterQueue prod whose Workload has the UID 4e-1',
      'Preempted',
      PREEMPTED,
      {},
    ],
    [
      'evicted by Kueue for a failed or tainted node: n07 is lost',
      'NodeFailures',
      'n07 is lost',
      {},
    ],
  ])('is told, then and later, that it was %s', (words, reason, message, world) => {
    const reports = stagesOf(reason, message).map((workload) => reportsOn(workload, world));
    for (const { explained, status } of reports) {
      expect(explained.split(words)).toHaveLength(2);
      expect(status).toContain(words);
    }
    expect(reports.map(({ json }) => json.lastEviction.recovered)).toEqual([false, false, true]);
  });

  test("for a check's Retry is not said to be Kueue's doing", () => {
    for (const workload of stagesOf('AdmissionCheck', 'At least one admission check is false'))
      expect(reportsOn(workload).json.lastEviction).toBeNull();
  });
});

describe('a pod that a dead host keeps', () => {
  const [host] = quarter.nodes;
  const changes = {
    [host]: { status: { conditions: [condition('Ready', 'Unknown', 'NodeStatusUnknown')] } },
  };
  const pods = podsIn('ready');
  pods[0].metadata.deletionTimestamp = stamp(NOW);
  const ON = { deadHostGraceMs: 30_000 };
  const COMMAND =
    /^kubectl --context=c patch pod pod-0 -n default .* && kubectl --context=c delete pod pod-0 /;
  const on = (workload, world) =>
    reportsOn(workload, { changes, pods, context: 'c', now: NOW + 5000, ...world });
  const evicted = (...more) => admitted(['Evicted', 'AdmissionCheck'], ...more);

  test.each([
    ['the option is off', evicted(), {}, 'set --dead-host-grace'],
    ['the right is missing', evicted(['TPUSliceDeadHost', 'PodStuck']), ON, 'lacks the right'],
  ])('is named with the command that removes it, when %s', (_, workload, policy, words) => {
    const { summary, next } = on(workload, { policy }).json;
    expect(summary).toContain(`Node ${host} is silent, and cannot confirm the end of pod pod-0`);
    expect(next).toEqual({
      message: expect.stringContaining(words),
      commands: [expect.stringMatching(COMMAND)],
    });
  });

  test('is left to slicegate when that will remove it', () => {
    const { next } = on(evicted(), { policy: ON }).json;
    expect(next).toEqual({
      message: expect.stringMatching(/forces that pod out in 2\ds/),
      commands: [],
    });
  });

  test('is never one on a Ready node', () => {
    expect(on(evicted(), { changes: {} }).explained).not.toMatch(/force|silent/);
  });

  test('holds up a new start with no Retry promised, and its command is given once', () => {
    const workload = evicted();
    const elsewhere = fleet.cubes[1].partitions['2x2x4'][0];
    workload.status.conditions = [condition('QuotaReserved', 'True', 'QuotaReserved')];
    workload.status.admissionChecks[0].state = 'Pending';
    workload.status.admission.podSetAssignments = [assignment('main', elsewhere.nodes)];
    const named = [{ ...pods[0], controller: { kind: 'StatefulSet' } }];
    const hosts = hashOfSet(elsewhere.nodes);
    const slices = [withMarks(slice({ on: elsewhere }), ownerMarks(ID, 'main', hosts))];
    const { json, explained } = on(workload, { pods: named, slices });
    expect(json.decision).toMatchObject({
      rule: 'earlier-pods',
      reason: expect.stringContaining('pod-0'),
    });
    expect(json.next.message).toContain('This wait does not end in Retry');
    expect(explained.match(/ patch pod /g)).toHaveLength(1);
  });
});

test('a job that waits for GKE to label its broken partition is not said to run', () => {
  const ready = { status: 'False', reason: 'FAILED', message: 'Partition is in failed state' };
  const slices = [slice({ ...ready, lastTransitionTime: stamp(NOW) })];
  const { json } = reportsOn(admitted(), { slices });
  expect(json.summary).toMatch(/^About to be stopped: .* once GKE has labelled/);
  expect(json.next.message).toContain('The check then turns Retry');
});

describe('a StatefulSet that was scaled', () => {
  function scaledTo(replicas, ...conditions) {
    const workload = queued({ shape: '2x2x2', count: 2 }, { conditions });
    workload.metadata.ownerReferences = [
      { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'pair' },
    ];
    return reportsOn(workload, {
      statefulSet: replicas === undefined ? undefined : { spec: { replicas } },
    });
  }
  const scale = (size) => `kubectl scale statefulset/pair --replicas=${size} -n default`;
  const ended = condition('Finished', 'True', 'OutOfSync');

  test('to a wrong size is told the right one, and the way out', () => {
    const { json, status } = scaledTo(3, ended);
    expect(json.summary).toContain('scaled to 3, and 2x2x2 needs 2 replicas');
    expect(json.next.commands.at(-1)).toBe(scale(2));
    expect(status).toContain('Stuck, since its job was changed');
  });

  test.each([2, undefined])('back to %s is still told the way out', (replicas) => {
    expect(scaledTo(replicas, ended).json.next.commands.at(-1)).toBe(scale(2));
  });

  test('to 0 is not told to wait for quota', () => {
    const { json } = scaledTo(0, condition('QuotaReserved', 'False', 'OnHold'));
    expect(json.next).toEqual({ message: 'To run it, scale it back:', commands: [scale(2)] });
  });
});

describe('a queued job', () => {
  const CPU_ONLY = 'Flavor "cpu-only" does not support TopologyAwareScheduling';
  const tooMuch = (flavor) =>
    `insufficient quota for google.com/tpu in flavor ${flavor}, previously considered podsets requests (0) + current podset request (16) > maximum capacity (8)`;

  test.each([
    [
      'resource ephemeral-storage unavailable in ClusterQueue',
      'asks for ephemeral-storage, which ClusterQueue fleet does not cover',
    ],
    [`${CPU_ONLY}, ${tooMuch('a')}`, 'more than the whole quota of ClusterQueue fleet'],
    [
      `${tooMuch('a')}, insufficient unused quota for google.com/tpu in flavor b, 4 more needed`,
      'waiting for Kueue',
    ],
    [CPU_ONLY, 'waiting for Kueue'],
  ])('of which Kueue says "%s" is told: %s', (said, summary) => {
    const message = `couldn't assign flavors to pod set main: ${said}`;
    const workload = queued(undefined, {
      conditions: [condition('QuotaReserved', 'False', 'Pending', message)],
    });
    const { json } = reportsOn(workload, { queues: { clusterQueueName: 'fleet' } });
    expect(json.summary).toContain(summary);
    expect(json.next.message.includes('When quota and nodes are free')).toBe(
      summary.startsWith('waiting'),
    );
  });

  test("of a kind that has no webhook gets check's advice, until it has taken it", () => {
    const adviceFor = (kind, set) => {
      const workload = queued({ shape: '4x4x4', count: 16, ...set });
      workload.metadata.ownerReferences[0].kind = kind;
      return reportsOn(workload).json.next.message;
    };
    const { template } = podSet({ shape: '4x4x4' });
    expect(adviceFor('PyTorchJob')).toContain(byHandAdvice('PyTorchJob', template));
    expect(adviceFor('PyTorchJob', { required: BLOCK })).not.toContain('by hand');
    expect(adviceFor('Job')).not.toContain('by hand');
  });

  test('with one succeeded pod is told that it will never run, and how to go on', () => {
    const reclaimablePods = [{ name: 'main', count: 1 }];
    const { json, status } = reportsOn(queued(undefined, { reclaimablePods }));
    expect(json.summary).toMatch(/never will.* 1 pod succeeded .* other 3, which cannot fill/);
    expect(json.next).toEqual({
      message: expect.stringContaining('ReclaimablePods'),
      commands: ['kubectl delete job/train -n default'],
    });
    expect(status).toContain('Queued for ever');
  });

  const cube = (at, annotations) => slice({ on: fleet.cubes[at], topology: '4x4x4', annotations });
  const other = ownedBy({ namespace: 'team', name: 'other', uid: 'o' });
  const crowded = {
    slices: [cube(0, idle()), cube(1, other), cube(3, other), cube(4, other), cube(5, other)],
    changes: { 'tpu-b0-c2-n07': { spec: { unschedulable: true } } },
  };

  test('that does not fit is told what is in the way, in the block that comes closest', () => {
    expect(reportsOn(queued({ shape: '4x4x8', count: 32 }), crowded).explained).toContain(
      'In the way main needs 2 cubes, and block tpu-b0 has 1 available of 3 tpu-b0-c1: held by Workload team/other tpu-b0-c2: Node tpu-b0-c2-n07 is cordoned',
    );
  });

  test('that fits, be it on an idle Slice, has nothing in the way', () => {
    expect(reportsOn(queued({ shape: '4x4x4', count: 16 }), crowded).json.shortages).toEqual([]);
  });

  test('is told when it is larger than any block', () => {
    const four = { shape: '4x4x4', count: 64, subGroupCount: 4 };
    expect(reportsOn(queued(four)).json.shortages).toEqual([]);
    expect(reportsOn(queued({ ...four, required: BLOCK })).json.next.message).toContain(
      'would not fit even if every node were free',
    );
  });
});

test.each([
  ['is about to be stopped', 'Ready'],
  ['has been told to retry', 'Retry'],
])("GKE's message is shown once, cut and escaped, for a job that %s", (_, state) => {
  const numbers = Array.from({ length: 5000 }, (_, at) => at).join(' ');
  const message = `MARK${HOSTILE} ${numbers}`;
  const workload = admitted();
  if (state === 'Retry') {
    const said = `Slice s is FAILED (${message})`;
    Object.assign(workload.status.admissionChecks[0], { state, message: said });
    const failure = { type: 'TPUSliceFailure', status: 'True', reason: 'RuntimeFailure' };
    workload.status.conditions.push({ ...failure, message: said });
  }
  const slices = [slice({ status: 'False', reason: 'FAILED', message })];
  const { explained, status } = reportsOn(workload, { slices });
  expect(explained.match(/MARK/g)).toHaveLength(1);
  for (const text of [explained, status]) {
    expect(text.length).toBeLessThan(4000);
    expect(text).not.toMatch(CONTROL_CHARACTER);
  }
});
