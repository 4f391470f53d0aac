import { without } from './without.js';

const REMOVES = { deadHostGraceMs: 10_000 };
const DIES = { do: 'kill a host', wait: 3000 };
const SLOW_TO_STOP = { do: 'submit', shape: 1, replicas: 2, graceMs: 3000 };
const OUTLASTS_GRACE = { do: 'submit', graceMs: 200_000 };

/** The safeguards for dead hosts and the pods of an earlier attempt, as in repairs.js. */
export const DEAD_HOST_MUTANTS = {
  'the care for pods on a Ready Node': {
    breaks: 23,
    edits: [
      ...without('dead-host.ts', '!node?.isSilent ||', '!node ||'),
      ...without('dead-host.ts', 'node.notReadySince!', 'node.notReadySince ?? 0'),
    ],
    trace: {
      setup: REMOVES,
      steps: [OUTLASTS_GRACE, { do: 'fail a cube', to: 'UNHEALTHY', wait: 3000 }],
    },
  },
  'the live read of a silent Node': {
    breaks: 23,
    edits: without('dead-host.ts', '[...plan.confirm, ...proof]', 'plan.confirm'),
    trace: {
      setup: REMOVES,
      steps: [
        OUTLASTS_GRACE,
        { do: 'make a Node NotReady', wait: 3000, ms: 5000 },
        { do: 'lag', kind: 'nodes', ms: 200_000, wait: 1000 },
        { do: 'fail a cube' },
      ],
    },
  },
  "the wait for a dead pod's own grace": {
    breaks: 23,
    edits: without('dead-host.ts', '      graceEndOf(pod),\n', ''),
    trace: { setup: REMOVES, steps: [{ do: 'submit', graceMs: 30_000 }, DIES] },
  },
  'the wait for a Node to stay silent': {
    breaks: 23,
    edits: without('dead-host.ts', 'node.notReadySince!, policy.deadHostGraceMs', '0, 0'),
    trace: { setup: REMOVES, steps: [{ do: 'submit' }, DIES] },
  },
  'the care for pods on a Slice that works': {
    breaks: 23,
    edits: without('dead-host.ts', 'overdue.filter(({ shelter }) => !shelter)', 'overdue'),
    trace: {
      setup: REMOVES,
      steps: [OUTLASTS_GRACE, { do: 'make a Node NotReady', wait: 3000 }, { do: 'preempt' }],
    },
  },
  'the switch for forced removal': {
    breaks: 23,
    edits: without('dead-host.ts', 'policy.deadHostGraceMs > 0 ?', 'true ?'),
    trace: { steps: [{ do: 'submit' }, DIES] },
  },
  "the timer for a dead host's pod": {
    breaks: 30,
    edits: without('dead-host.ts', '...dead.map(({ dueAt }) => dueAt), ', ''),
    trace: { setup: REMOVES, steps: [{ do: 'submit' }, DIES] },
  },
  'the wait for earlier pods': {
    breaks: 24,
    edits: without('waiting/earlier-pods.ts', 'splittable.has(pod.podSet) || ', ''),
    trace: {
      steps: [
        { ...SLOW_TO_STOP, first: 2, drift: 2 },
        { do: 'preempt', wait: 3000 },
      ],
    },
  },
  'the wait for a pod that its Job will not replace': {
    breaks: 24,
    edits: without('waiting/earlier-pods.ts', 'awaitedByJobs(candidates, samples, cluster)', '[]'),
    trace: { steps: [{ do: 'submit', replaces: 'ended' }, DIES] },
  },
  'the live read of earlier pods': {
    breaks: 24,
    edits: without('waiting/rules.ts', 'wasEverEvicted(input.snapshot.workload)', 'false'),
    trace: {
      steps: [SLOW_TO_STOP, { do: 'lag', kind: 'pods', ms: 20_000, wait: 3000 }, { do: 'preempt' }],
    },
  },
  'the doubt about a split beside earlier pods': {
    breaks: 25,
    edits: [
      ...without('waiting/earlier-pods.ts', 'earlier.length === 0', 'true'),
      ...without(
        'running/rules.ts',
        'terminatingPodsOf(workloadKey(workload.metadata)).length === 0',
        'podsOf',
      ),
    ],
    trace: {
      setup: { overlooks: 24 },
      steps: [
        { ...SLOW_TO_STOP, drift: 2 },
        { do: 'preempt', wait: 3000 },
      ],
    },
  },
  'the end of the wait for pods that can do no harm': {
    breaks: 9,
    edits: without('waiting/earlier-pods.ts', 'holdsHost(pod) ||', 'true ||'),
    trace: { steps: [{ do: 'submit' }, DIES] },
  },
  'the removal from a Node that has its labels back': {
    breaks: 30,
    edits: without('dead-host.ts', 'if (!node?.isSilent ||', 'if (true ||'),
    trace: {
      setup: REMOVES,
      steps: [{ do: 'submit' }, DIES, { do: 'relabel a Node', to: 'unlabelled', ms: 100 }],
    },
  },
};
