import { without } from './without.js';

const PROBING = { fleet: 'cubes', storesHistory: true, quarantineAfter: 1, maxProbes: 2 };
const MEETS_BAD_CUBE = [
  { do: 'break a host', to: 'FAILED' },
  { do: 'submit', shape: 1 },
];
const history = (setup, ...steps) => ({
  setup: { ...PROBING, ...setup },
  steps: [...MEETS_BAD_CUBE, ...steps],
});
const LATER = { do: 'crash', wait: 20_000 };

/** The safeguards for probes and the failure history, as in repairs.js. */
export const CUBE_MUTANTS = {
  'the end of probing when quarantine is turned off': {
    breaks: 20,
    edits: without('hardware/probe.ts', 'isOff || ', ''),
    trace: history(
      { requestMs: 15, storesHistory: false },
      { do: 'delete a probe', at: 'a probe is created' },
      { do: 'flip an option', option: 'quarantineAfter', ms: 5000, at: 'a probe is created' },
    ),
  },
  'the bound on probes': {
    breaks: 20,
    edits: without('hardware/quarantine.ts', 'suspects.size >= policy.maxProbes', 'false'),
    trace: history({ maxProbes: 1 }),
  },
  "a probe's yielding to a job": {
    breaks: 20,
    edits: without('hardware/probe.ts', 'if (isWanted)', 'if (false)'),
    trace: {
      setup: { ...PROBING, quarantineAfter: 2 },
      steps: [{ do: 'break a host', pick: 1, to: 'ACTIVATING' }, ...MEETS_BAD_CUBE.toReversed()],
    },
  },
  "the timer for a probe's deadline": {
    breaks: 20,
    edits: without('hardware/probe.ts', 'return { wakeAt: deadline }', 'return {}'),
    trace: {
      setup: PROBING,
      steps: [
        { do: 'break a host', to: 'ACTIVATING' },
        MEETS_BAD_CUBE[1],
        { do: 'finish', wait: 70_000 },
      ],
    },
  },
  "a new leader's look at the suspects and probes": {
    breaks: 11,
    edits: without(
      '../reconcilers/hardware.ts',
      'wakeAll: (_context, wake) => wake(KEY),',
      'wakeAll() {},',
    ),
    trace: history(
      { quarantineAfter: 2, maxProbes: 1, storesHistory: false },
      { do: 'crash', skip: 2, ms: 40_000, at: 'a probe is created' },
      { do: 'finish' },
    ),
  },
  'the live read of a probe that has timed out': {
    breaks: 21,
    edits: without('hardware/probe.ts', 'accused.map(({ metadata }) => metadata.name)', '[]'),
    trace: history({ formMs: 3000 }, { do: 'lag', kind: 'slices', ms: 200_000, wait: 4500 }),
  },
  'the probe before a quarantine': {
    breaks: 21,
    edits: without('hardware/due.ts', 'policy.maxProbes === 0', 'true'),
    trace: history({}),
  },
  'the probe of a cube that is only labelled INCOMPLETE': {
    breaks: 21,
    edits: without(
      'hardware/due.ts',
      'as: isProvenFaultOf(failure, partition)',
      'as: failure.blame',
    ),
    trace: {
      setup: { fleet: 'cubes', quarantineAfterRunFailures: 1, maxProbes: 2 },
      steps: [
        { do: 'submit', shape: 1 },
        { do: 'relabel a Node', to: 'INCOMPLETE', ms: 9000, wait: 5000 },
        { do: 'fail every Slice', wait: 100 },
      ],
    },
  },
  'the cap on a recurring quarantine': {
    breaks: 21,
    edits: without('hardware/due.ts', 'policy.maxQuarantineDurationMs', 'Infinity'),
    trace: history({}, { do: 'submit', job: 1, shape: 0, wait: 110_000 }, LATER),
  },
  "the reading of the last leader's history": {
    breaks: 22,
    edits: without('../observe/failure-history.ts', 'rebased(stored, base, before)', 'before'),
    trace: history({}, { do: 'flip an option', option: 'gkeSideRetry', wait: 20_000 }),
  },
  'the write of the history at each change': {
    breaks: 22,
    edits: [
      ...without('../reconcilers/history.ts', 'wake(historyNamespace, PRIORITY.normal)', 'void 0'),
      // The read before a taint stores the history too.
      ...without('../reconcilers/hardware.ts', 'if (!historyNamespace) read', 'if (true) read'),
    ],
    trace: history({}),
  },
};
