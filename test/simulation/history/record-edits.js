import { conditionOf, ownerUidOf, repairsOf } from '../models/objects.js';

/** The stored repairs, or else a made-up one for each Slice, with some fields of a tenant's choice. */
function forged(workload, { server, clock }, fields) {
  const madeUp = server
    .list('slices')
    .filter((slice) => ownerUidOf(slice) === workload.metadata.uid)
    .map(({ metadata }) => ({
      hosts: metadata.annotations['slicegate.dev/owner-hosts'] ?? '',
      slice: metadata.name,
      cause: 'FAILED',
      step: 'Forming',
      startedAt: clock.now(),
      failures: 1,
      failedAt: clock.now(),
      taken: [],
      formerHosts: [],
      suspects: [],
    }));
  const stored = repairsOf(workload);
  return JSON.stringify({
    reservedAt: Date.parse(conditionOf(workload, 'QuotaReserved').lastTransitionTime),
    finished: [],
    repairs: (stored.length > 0 ? stored : madeUp).map((repair) => ({ ...repair, ...fields })),
  });
}

function everyPartition({ fleet }) {
  return Object.keys(fleet.partitions).flatMap((shape) =>
    fleet.partitionsFor(shape).map(([host]) => `${shape}/${fleet.idOf(host, shape)}`),
  );
}

/** What a tenant who may write its Workload makes of the annotation `slicegate.dev/replicas`. */
export const EDITS = {
  nothing: () => undefined,
  nonsense: () => 'no record',
  'a claim on the fleet': (workload, world) =>
    forged(workload, world, { taken: everyPartition(world), endedAt: world.clock.now() }),
  'a move to the fleet': (workload, world) =>
    forged(workload, world, {
      taken: everyPartition(world),
      step: 'Moving',
      move: { hosts: 'elsewhere', to: { 0: 'p3' } },
    }),
  'an open repair': (workload, world) =>
    forged(workload, world, { endedAt: undefined, failedUid: undefined, formedUid: undefined }),
};
