import { ApiError } from '../../../src/kube/errors.js';
import { KINDS } from '../cluster/server.js';
import { withEntry } from '../models/objects.js';
import { onOne } from './workload-steps.js';

const drawKind = (random) => random.of(...KINDS, 'workloads', 'slices', 'slices', 'pods');
const drawSkip = (random) => random.of(undefined, undefined, 1, 2, 3, 5);

/** A fault that lies in wait for a request. It counts as exercised when it strikes. */
function trap(effect, weight, draw) {
  return {
    weight,
    draw: (random) => ({ skip: drawSkip(random), ...draw(random) }),
    run: ({ network }, { on = 'write', skip = 0, times = 1, ms, code }) =>
      network.arm({ effect, on, skip, times, ms, code }),
  };
}

function withLeader(act) {
  return ({ replicas }, step) => replicas.leader !== undefined && (act(replicas, step) ?? true);
}

/** What goes wrong around the controller. `run` returns true if the fault has struck already. */
export const FAULTS = {
  lag: {
    weight: 6,
    draw: (random) => ({
      kind: drawKind(random),
      ms: random.of(300, 3000, 3000, 20_000, 200_000),
      merges: random.oneIn(3) || undefined,
      gapMs: random.of(undefined, 100),
    }),
    run: ({ network }, { kind, ms, merges, gapMs = 0 }) => network.lag(kind, { ms, merges, gapMs }),
  },
  410: {
    weight: 3,
    draw: (random) => ({ kind: drawKind(random) }),
    run: ({ network }, { kind }) =>
      network.endWatches(kind, new ApiError(410, { message: 'too old' })),
  },
  'ended watch': {
    weight: 1,
    draw: (random) => ({ kind: drawKind(random) }),
    run: ({ network }, { kind }) => network.endWatches(kind),
  },
  error: trap('error', 4, (random) => ({
    code: random.of(409, 429, 500),
    on: random.of(undefined, 'read', 'any'),
    times: random.of(undefined, 2, 6),
  })),
  'lost reply': trap('lost reply', 4, (random) => ({
    code: random.of(undefined, 500, 504),
    times: random.of(undefined, undefined, 3),
  })),
  'slow request': trap('slow request', 3, (random) => ({
    on: random.of(undefined, undefined, 'read'),
    ms: random.of(100, 1000, 8000),
  })),
  'slow reply': trap('slow reply', 3, (random) => ({
    on: random.of(undefined, 'read'),
    ms: random.of(100, 1000, 8000),
  })),
  crash: trap('crash', 4, (random) => ({ ms: random.of(undefined, undefined, 2000, 40_000) })),
  outage: {
    weight: 1,
    draw: (random) => ({ ms: random.of(500, 5000, 70_000) }),
    run: ({ network }, { ms }) => void (network.outageUntil = network.disturb(ms)),
  },
  'refused create': {
    weight: 1,
    draw: (random) => ({ ms: random.of(500, 5000, 70_000) }),
    run: ({ network }, { ms }) => void (network.refusesCreatesUntil = network.disturb(ms)),
  },
  'refused repair': {
    weight: 1,
    draw: (random) => ({ ms: random.of(5000, 70_000) }),
    run: ({ network }, { ms }) => void (network.refusesRepairsUntil = network.disturb(ms)),
  },
  handover: { weight: 2, run: withLeader((replicas) => replicas.handOver()) },
  'expired Lease': {
    weight: 2,
    draw: (random) => ({ ms: random.of(undefined, 1000) }),
    run: withLeader((replicas, { ms = 0 }) => replicas.expireLease(ms)),
  },
  /** Kueue's scheduler applies every check entry as its own cache has it, with no version. */
  'older check entry': {
    weight: 4,
    bestAt: 'a verdict is stored',
    run: onOne(
      ({ kueue }) =>
        [...kueue.olderEntries].flatMap(([name, entries]) =>
          entries.slice(-3).map((entry) => [name, entry]),
        ),
      ([name, entry], { kueue, server }) =>
        kueue.store(withEntry(server.get('workloads', name), entry)),
    ),
  },
};
