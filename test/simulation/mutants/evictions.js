import { without } from './without.js';

const REPAIRABLE = { do: 'submit', replicas: 2, repairs: true };
const FILLS_FLEET = { ...REPAIRABLE, shape: 2 };
const CUBE_FAILS = { do: 'fail a cube', wait: 3000 };
const CUBE_DIES = { ...CUBE_FAILS, to: 'UNHEALTHY' };
const SLICE_FAILS = { do: 'change a Slice', to: 'FAILED', wait: 15_000 };
const MOVES = { moveFailedSlices: true };

/**
 * The safeguards that make a repair no worse than an eviction, as in repairs.js. The first
 * ones fail just beside an excuse of the checker's, to show where that excuse ends.
 */
export const EVICTION_MUTANTS = {
  'the move off a quarantined host to a free spare': {
    breaks: 17,
    edits: [
      ...without(
        'repair/site.ts',
        'leaving.length > 0 ?',
        "!found.flat().some(({ cause }) => cause === 'taint') && leaving.length > 0 ?",
      ),
      ...without('repair/site.ts', ' && !spares?.couldHave(replica, leaving)', ''),
    ],
    trace: {
      setup: { moveFailedSlices: true, quarantineAfterRunFailures: 1 },
      steps: [REPAIRABLE, CUBE_FAILS],
    },
  },
  'the repair of a job whose health was once unknown': {
    breaks: 17,
    edits: without('repair/state.ts', '!isWhole ||', 'true ||'),
    trace: {
      steps: [
        REPAIRABLE,
        { do: 'change a Slice', to: 'UNKNOWN', wait: 3000 },
        { do: 'change a Slice', to: 'ACTIVE', wait: 3000 },
        CUBE_FAILS,
      ],
    },
  },
  'the repair of a job that has got over a restart': {
    breaks: 17,
    edits: without('repair/state.ts', '!isWhole ||', 'true ||'),
    trace: {
      steps: [
        REPAIRABLE,
        { do: 'finish a replica', wait: 3000 },
        { do: 'restart a job', wait: 3000 },
        { ...CUBE_FAILS, wait: 10_000 },
      ],
    },
  },
  'the look at who else is on a spare': {
    breaks: 18,
    edits: without('repair/spares.ts', 'nodes.every((node) => this.isFree(node))', 'true'),
    trace: {
      setup: MOVES,
      steps: [
        { do: 'submit', job: 1, otherCheckMs: 20_000 },
        { do: 'submit', repairs: true, wait: 1000 },
        { ...CUBE_DIES, pick: 1 },
        { do: 'crash a pod', at: 'a replica is moved' },
      ],
    },
    says: 'started on the Slice of',
  },
  'the end of being finished when a replica restarts': {
    breaks: 5,
    edits: [
      ...without('replicas/finished.ts', 'isBound(pod) || (isLive(pod) && !isAstray)', 'false'),
      ...without('release.ts', 'podsUsing(cluster, slice).length === 0', 'true'),
    ],
    trace: {
      steps: [
        { do: 'submit', replicas: 2 },
        { do: 'finish a replica', wait: 3000 },
        { do: 'crash', ms: 2000 },
        { do: 'restart a job', wait: 500 },
      ],
    },
  },
  'the order among two repairs': {
    breaks: 17,
    edits: without('repair/pod-order.ts', 'const isAtRisk = ', 'const isAtRisk = false && '),
    trace: {
      steps: [
        { ...FILLS_FLEET, graceMs: 3000 },
        { do: 'fail every Slice', wait: 3000 },
      ],
    },
  },
  "the removal of the Job's finalizer": {
    breaks: 26,
    edits: without(
      '../apply/apply.ts',
      'this.pods.untrack(key, action.pods)',
      'Promise.resolve(action.pods)',
    ),
    trace: { steps: [{ ...REPAIRABLE, graceMs: 3000, exitsWithZero: true }, CUBE_FAILS] },
  },
  'the patience of an elastic job': {
    breaks: 27,
    edits: without('replicas/elastic.ts', 'policy.repairTimeoutMs === 0', 'true'),
    trace: { steps: [{ ...FILLS_FLEET, elastic: true }, CUBE_DIES] },
  },
  'the doubt about what a record says it has taken': {
    breaks: 28,
    edits: without(
      '../observe/view.ts',
      "this.workloadsOn(hostnameOf(node) ?? '').includes(workload)",
      'true',
    ),
    trace: {
      steps: [
        { do: 'submit' },
        { do: 'edit the record', to: 'a claim on the fleet', wait: 3000 },
        { do: 'submit', job: 1 },
      ],
    },
  },
  'the doubt about a forming Slice that no record explains': {
    breaks: 28,
    edits: without('verdicts.ts', ' && createdAt(slice) <= madeBy', ''),
    trace: {
      setup: { quarantineAfterRunFailures: 1, formMs: 3000 },
      steps: [
        { do: 'submit', repairs: true },
        { do: 'delete a Slice', wait: 6000 },
        { do: 'edit the record', to: 'nothing', wait: 1000 },
      ],
    },
  },
  'the Retry of a repair that has stalled': {
    breaks: 29,
    edits: without('running/rules.ts', 'if (!stalled ||', 'if (true ||'),
    trace: { steps: [REPAIRABLE, CUBE_DIES] },
  },
  'the look at whether an eviction would place the job': {
    breaks: 17,
    edits: without(
      'running/rules.ts',
      ' || !wouldBePlacedAgain(snapshot, repairs.replicas, account)',
      '',
    ),
    trace: { steps: [FILLS_FLEET, CUBE_DIES] },
  },
  'that look, once a watch has caught up': {
    breaks: 17,
    edits: without(
      'running/rules.ts',
      ' || !wouldBePlacedAgain(snapshot, repairs.replicas, account)',
      '',
    ),
    trace: {
      steps: [FILLS_FLEET, CUBE_DIES, { do: 'lag', kind: 'nodes', ms: 20_000, wait: 3000 }],
    },
  },
  'the Retry of a stalled repair whose failure was seen late': {
    breaks: 29,
    edits: without('running/rules.ts', 'if (!stalled ||', 'if (true ||'),
    trace: { steps: [REPAIRABLE, CUBE_DIES, { do: 'lag', kind: 'slices', ms: 3000 }] },
  },
  'the doubt whether GKE has blamed a partition': {
    breaks: 19,
    edits: without('repair/state.ts', 'slice && blamesPartition(slice) ?', 'slice ?'),
    trace: { steps: [REPAIRABLE, SLICE_FAILS] },
  },
  'the third try at a replica': {
    breaks: 17,
    edits: without('repair/transitions.ts', 'MOST_FAILURES = 3', 'MOST_FAILURES = 2'),
    trace: { steps: [{ do: 'submit', repairs: true }, SLICE_FAILS, SLICE_FAILS, SLICE_FAILS] },
  },
  'the order among two repairs of a job that has restarted before': {
    breaks: 17,
    edits: without('repair/pod-order.ts', 'const isAtRisk = ', 'const isAtRisk = false && '),
    trace: {
      steps: [
        { ...FILLS_FLEET, graceMs: 3000 },
        { do: 'restart a job', wait: 3000 },
        { do: 'fail every Slice', wait: 15_000 },
      ],
    },
  },
  "the grace of a silent Node's pod under a Slice that works": {
    breaks: 7,
    edits: [
      ...without('running/stuck-pods.ts', ' && now >= dueAt', ''),
      ...without('running/stuck-pods.ts', '(pod, dueAt)', '(pod, 0)'),
    ],
    trace: {
      setup: { deadHostGraceMs: 10_000 },
      steps: [
        { do: 'submit', graceMs: 200_000 },
        { do: 'restart a job', wait: 3000 },
        { do: 'make a Node NotReady' },
      ],
    },
  },
};
