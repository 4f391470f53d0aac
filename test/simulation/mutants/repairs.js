import { without } from './without.js';

const REPAIRABLE = { do: 'submit', replicas: 2, repairs: true };
const CUBE_FAILS = { do: 'fail a cube', wait: 3000 };
const CUBE_DIES = { ...CUBE_FAILS, to: 'UNHEALTHY' };
const FILLS_FLEET = { ...REPAIRABLE, shape: 2 };
const MOVES = { moveFailedSlices: true };

/** The safeguards for pods and repairs, as in core.js. Each has a short history that needs it. */
export const POD_AND_REPAIR_MUTANTS = {
  'the wait for a NotReady node': {
    breaks: 1,
    edits: without('waiting/rules.ts', 'notReady.length === 0', 'true'),
    trace: {
      setup: { formMs: 3000 },
      steps: [
        { do: 'submit', wait: 20_000 },
        { do: 'make a Node NotReady', wait: 100 },
      ],
    },
  },
  'the return of the priority': {
    breaks: 11,
    edits: without('write-order.ts', 'isPriorityRaised(workload) &&', 'false &&'),
    trace: { setup: { keepQueuePosition: true }, steps: [{ do: 'submit' }, CUBE_FAILS] },
  },
  "the release of a finished replica's Slice": {
    breaks: 14,
    edits: without('running/outcomes.ts', ', ...done]', ']'),
    trace: {
      steps: [
        { do: 'submit', replicas: 2 },
        { do: 'finish a replica', wait: 3000 },
      ],
    },
  },
  'the record of finished replicas': {
    breaks: 7,
    edits: without('repair/writes.ts', '[...finished].sort()', '[]'),
    trace: {
      steps: [
        { do: 'submit', replicas: 2 },
        { do: 'finish a replica', wait: 3000 },
        { do: 'prune succeeded pods', wait: 3000 },
      ],
    },
  },
  'the look for split replicas': {
    breaks: 15,
    edits: without('running/rules.ts', 'if (!split)', 'if (true)'),
    trace: { steps: [{ do: 'submit', shape: 1, replicas: 2, splits: 1 }] },
  },
  'the deadline for a pod that cannot start': {
    breaks: 15,
    edits: without(
      'running/stuck-pods.ts',
      'if (waiting.length + sheltered.length === 0)',
      'if (true)',
    ),
    trace: {
      steps: [
        { do: 'submit' },
        { do: 'relabel a Node', to: 'UNHEALTHY', wait: 3000 },
        { do: 'crash a pod' },
        { do: 'cordon a Node', pick: 3, wait: 100_000 },
      ],
    },
  },
  "the deletion of a failed Slice's pods": {
    breaks: 15,
    edits: without('repair/writes.ts', 'doomed.length > 0', 'false'),
    trace: { steps: [REPAIRABLE, CUBE_FAILS] },
  },
  "the care for other replicas' pods": {
    breaks: 16,
    edits: without(
      'repair/old-pods.ts',
      'own.filter((pod) => isLive(pod) && isBound(pod))',
      'pods.live',
    ),
    trace: { steps: [REPAIRABLE, CUBE_FAILS] },
  },
  'the gate on moves': {
    breaks: 16,
    edits: without('repair/repairs.ts', 'policy.moveFailedSlices &&', ''),
    trace: { steps: [REPAIRABLE, CUBE_DIES] },
  },
  'the wait for partitions to recover': {
    breaks: 17,
    edits: without('repair/site.ts', 'findings.filter(({ isLasting }) => isLasting)', 'findings'),
    trace: { steps: [REPAIRABLE, { ...CUBE_DIES, ms: 3000 }] },
  },
  'the Retry of a rival for a spare': {
    breaks: 18,
    edits: without('waiting/rivals.ts', 'if (!found)', 'if (true)'),
    trace: {
      setup: MOVES,
      steps: [REPAIRABLE, CUBE_DIES, { do: 'place a rival on a spare', wait: 100 }],
    },
  },
  'the deadline of a repair': {
    breaks: 19,
    edits: without('repair/limits.ts', 'return startedAt +', 'return startedAt + 3_600_000 +'),
    trace: { steps: [FILLS_FLEET, CUBE_DIES] },
  },
  'the wake-up when a spare is freed': {
    breaks: 19,
    edits: [
      {
        file: 'src/admission/reconcilers/spare-watches.ts',
        find: 'priorityOf(waiter) > least || isMovingTo(ids, waiter)',
        put: 'false',
      },
    ],
    trace: {
      setup: { ...MOVES, fleet: 'cubes' },
      steps: [
        REPAIRABLE,
        { do: 'submit', job: 1, replicas: 2, wait: 1000 },
        CUBE_DIES,
        { do: 'finish', pick: 1, wait: 10_000 },
      ],
    },
  },
};
