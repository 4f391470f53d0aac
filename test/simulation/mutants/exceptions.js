import { without } from './without.js';

const TWO = { do: 'submit', replicas: 2 };
const REPAIRABLE = { ...TWO, repairs: true };
const FINISHES = { do: 'finish a replica', wait: 3000 };

/** Each fails just beside an exception in docs/concepts/guarantees.md, to show where that ends. */
export const EXCEPTION_MUTANTS = {
  'the look at pods that have succeeded': {
    breaks: 17,
    edits: without('replicas/finished.ts', 'pods.haveSucceeded(one)', 'false'),
    trace: {
      setup: { overlooks: 14 },
      steps: [REPAIRABLE, FINISHES, { do: 'fail a cube', to: 'UNHEALTHY', wait: 3000 }],
    },
  },
  'the look at the new pod of a finished replica': {
    breaks: 10,
    edits: without('replicas/finished.ts', 'isBound(pod) || (isLive(pod) && !isAstray)', 'false'),
    trace: { steps: [TWO, FINISHES, { do: 'restart a job', wait: 3000 }] },
  },
  'the try that follows a Slice which never formed': {
    breaks: 17,
    edits: without('repair/transitions.ts', 'MOST_FAILURES = 3', 'MOST_FAILURES = 1'),
    trace: {
      steps: [
        { do: 'submit', repairs: true },
        { do: 'break a host', to: 'ACTIVATING', wait: 3000 },
        { do: 'change a Slice', to: 'FAILED' },
        { do: 'crash a pod', wait: 15_000 },
      ],
    },
  },
  'the move to a spare once a watch has caught up': {
    breaks: 17,
    edits: without('repair/site.ts', 'leaving.length > 0 ?', 'false ?'),
    trace: {
      setup: { moveFailedSlices: true, overlooks: 19 },
      steps: [
        REPAIRABLE,
        { do: 'lag', kind: 'nodes', ms: 3000, wait: 3000 },
        { do: 'fail a cube', to: 'UNHEALTHY', wait: 3500 },
      ],
    },
  },
  'the end of the wait for a label, in a job that Kueue has moved': {
    breaks: 11,
    edits: without('unlabelled-failure.ts', 'WAIT_MS = 30_000', 'WAIT_MS = 40_000'),
    trace: {
      setup: { overlooks: 10 },
      steps: [
        TWO,
        { do: 'fail a cube', labelMs: 1500, wait: 3000 },
        { do: 'replace a node', pick: 1 },
      ],
    },
  },
  'the new Slice of a restarted replica': {
    breaks: 19,
    edits: without(
      'repair/transitions.ts',
      'return restarting(state, site, input);',
      'return { repair: state.repair };',
    ),
    trace: { steps: [TWO, FINISHES, { do: 'restart a job', wait: 3000 }] },
  },
  'the removal within a minute of a refusal': {
    breaks: 30,
    edits: without('dead-host.ts', 'REFUSAL_PAUSE_MS = 60_000', 'REFUSAL_PAUSE_MS = 70_000'),
    trace: {
      setup: { deadHostGraceMs: 10_000 },
      steps: [
        { do: 'submit' },
        { do: 'kill a host', wait: 3000 },
        { do: 'refused repair', ms: 20_000 },
      ],
    },
  },
  'the care for healthy replicas in a Workload that was briefly inactive': {
    breaks: 16,
    edits: without('repair/old-pods.ts', 'pods: own.filter(', 'pods: pods.live.filter('),
    trace: {
      steps: [
        REPAIRABLE,
        { do: 'fail a cube', to: 'UNHEALTHY', ms: 3000, wait: 3000 },
        { do: 'deactivate', ms: 10, wait: 1000 },
      ],
    },
  },
  'the claim of a borrowed Slice whose Nodes are there': {
    breaks: 1,
    edits: without('borrowed.ts', 'return isOurs &&', 'return false &&'),
    trace: {
      setup: { reuseSlices: true },
      steps: [
        { do: 'submit' },
        { do: 'finish', wait: 3000 },
        { do: 'submit', job: 1, sort: 'borrower', wait: 3000 },
      ],
    },
  },
  'the grace of a silent Node under a new Slice': {
    breaks: 17,
    edits: without('running/stuck-pods.ts', 'noticed), policy.podStartGraceMs)', 'noticed), 5000)'),
    trace: {
      setup: { deadHostGraceMs: 10_000 },
      steps: [
        { do: 'submit', repairs: true, graceMs: 200_000 },
        { do: 'fail a cube', wait: 3000 },
        { do: 'make a Node NotReady', wait: 3000 },
      ],
    },
  },
  'the move to a spare when another fault follows the lag': {
    breaks: 17,
    edits: without('repair/site.ts', 'leaving.length > 0 ?', 'false ?'),
    trace: {
      setup: { moveFailedSlices: true, overlooks: 19 },
      steps: [
        { do: 'submit', shape: 1, repairs: true },
        { do: 'lag', kind: 'pods', ms: 3000, wait: 3000 },
        { do: 'fail a cube', to: 'UNHEALTHY', wait: 100 },
        { do: 'drop a Node', wait: 100 },
        { do: 'refused create', ms: 70_000, wait: 100 },
      ],
    },
  },
  'the look at the host on which a pod succeeded': {
    breaks: 5,
    edits: without(
      'replicas/replica-pods.ts',
      'pod.since! > Math.max(',
      'false && pod.since! > Math.max(',
    ),
    trace: {
      steps: [
        { ...REPAIRABLE, graceMs: 3000 },
        { do: 'fail every Slice', at: 'a pod is bound' },
        { do: 'end a pod', at: 'a pod is bound' },
      ],
    },
  },
  'the live read before the release of a Slice that Kueue has swapped in': {
    breaks: 5,
    edits: without('write-order.ts', "confirm.push({ kind: 'workload' })", 'void 0'),
    trace: {
      steps: [
        { do: 'submit', drift: 1, graceMs: 3000 },
        { do: 'preempt', wait: 3000 },
        { do: 'lag', kind: 'workloads', ms: 20_000, wait: 1000 },
        { do: 'replace a node' },
      ],
    },
  },
  'the need for a cause after a Workload was briefly inactive': {
    breaks: 7,
    edits: without(
      'running/rules.ts',
      'input.slices.filter(isTerminating)',
      "input.slices.filter((one) => one.metadata.annotations['slicegate.dev/draining-since'])",
    ),
    trace: {
      setup: { requestMs: 1 },
      steps: [{ do: 'submit' }, { do: 'deactivate', ms: 10, wait: 3000 }],
    },
  },
  'the eviction of an elastic job whose last replica is given up': {
    breaks: 29,
    edits: without(
      'repair/limits.ts',
      'down.length > repairs.tolerance',
      'repairs.tolerance === 0',
    ),
    trace: {
      steps: [
        { ...REPAIRABLE, elastic: true },
        { do: 'fail every Slice', to: 'UNHEALTHY', wait: 3000 },
      ],
    },
  },
  'the look at whose hosts a live pod is on': {
    breaks: 14,
    edits: without(
      'replicas/replica-pods.ts',
      '!pods.some((pod) => isLive(pod) || isBound(pod)) &&',
      'this.live.length === 0 &&',
    ),
    trace: { steps: [TWO, FINISHES] },
  },
  'the silence of a new leader during the wait for a label': {
    breaks: 13,
    edits: without('unlabelled-failure.ts', '${timestamp(deadline)}', '${timestamp(now)}'),
    trace: {
      setup: {
        fleet: 'cubes',
        taintFailedPartitions: true,
        restartsEarly: true,
      },
      steps: [
        { do: 'submit', shape: 1 },
        { do: 'fail a cube', labelMs: 15_000, wait: 3000 },
      ],
    },
  },
  'the look at the host on which a pod succeeded after a move': {
    breaks: 5,
    edits: without('replicas/replica-pods.ts', '?? 0) - 1000);', '?? 0) + 5000);'),
    trace: {
      setup: { moveFailedSlices: true, requestMs: 15, formMs: 200 },
      steps: [
        REPAIRABLE,
        { do: 'fail every Slice', to: 'UNHEALTHY', labelMs: 1500, ms: 30000, at: 'a pod is bound' },
        { do: 'finish a replica', pick: 3, at: 'a pod is bound' },
      ],
    },
  },
  'the look at the host on which a pod succeeded soon after the reservation': {
    breaks: 5,
    edits: without('replicas/replica-pods.ts', 'Math.max(since,', 'Math.max(since + 5000,'),
    trace: {
      steps: [
        { ...REPAIRABLE, graceMs: 3000 },
        { do: 'fail every Slice', at: 'a pod is bound' },
        { do: 'end a pod', at: 'a pod is bound' },
      ],
    },
  },
  'the repair of an elastic job whose Slice is of unknown health': {
    breaks: 27,
    edits: without('running/situation.ts', '!elastic.includes(replica.demand)', 'true'),
    trace: {
      steps: [
        { ...REPAIRABLE, elastic: true },
        { do: 'change a Slice', to: 'UNKNOWN', wait: 3000 },
      ],
    },
  },
  'the end of the wait for nodes in a Workload that was briefly inactive': {
    breaks: 29,
    edits: without('repair/limits.ts', 'NODES_MS = 30_000', 'NODES_MS = 70_000'),
    trace: {
      steps: [
        { do: 'submit', repairs: true },
        { do: 'fail a cube', to: 'UNHEALTHY', wait: 3000 },
        { do: 'deactivate', ms: 10, wait: 20_000 },
      ],
    },
  },
  'the room that a job leaves when all of it has finished': {
    breaks: 29,
    edits: without('repair/requeue.ts', ': isLeft())', ': false)'),
    trace: {
      setup: { freesFinished: true },
      steps: [
        { do: 'submit', shape: 2, repairs: true },
        { ...TWO, job: 1, shape: 1 },
        { do: 'fail a cube', to: 'UNHEALTHY', pick: 2, wait: 3000 },
        { do: 'finish', pick: 1, wait: 3000 },
      ],
    },
  },
};
