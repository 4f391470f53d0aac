import { jobFrom } from '../models/jobs.js';
import {
  healthOf,
  hostsOf,
  notReadySince,
  openRepairsOf,
  ownerUidOf,
  RECORD,
  withStatus,
} from '../models/objects.js';
import { EDITS } from './record-edits.js';
import { isAdmitted, isOurs, nodesAtStake, onOne, those } from './workload-steps.js';

const drawFailure = (random) => ({
  to: random.of('UNHEALTHY', 'UNHEALTHY', undefined),
  labelMs: random.of(1500, 1500, 15_000, undefined),
  ms: random.of(undefined, undefined, 3000, 30_000),
});

/** The Slice fails. With `to`, one of its hosts gets that health label `labelMs` later, for `ms` or for good. */
function fail(slice, { fleet, gke, hosts, clock }, { to, labelMs, ms, pick = 0 }) {
  const under = fleet.hostsUnder(slice);
  const relabel = (health) => () => hosts.relabel(under[pick % under.length], health);
  if (labelMs) gke.reportBroken(slice);
  else gke.report(slice, 'FAILED');
  if (!to) return;
  if (labelMs) clock.after(labelMs, relabel(to));
  else relabel(to)();
  if (ms) clock.after((labelMs ?? 0) + ms, relabel('HEALTHY'));
}

const isServing = (slice) => isOurs(slice) && ownerUidOf(slice) && healthOf(slice) === 'ready';

/** Changes a Node, and changes it back after `ms`, if that is given. */
function forAWhile(set) {
  return {
    weight: 2,
    hiddenBy: 'nodes',
    draw: (random) => ({ ms: random.of(undefined, 100, 5000, 35_000) }),
    run: onOne(nodesAtStake, (node, world, { ms }) => {
      if (node.spec.unschedulable || notReadySince(node)) return false;
      set(node.metadata.name, true, world);
      if (ms) world.clock.after(ms, () => set(node.metadata.name, false, world));
    }),
  };
}

/** The hosts that the controller is moving a replica to, or has just moved one to. */
function movesUnderWay({ server, fleet, kueue }) {
  return server
    .list('workloads')
    .filter(isAdmitted)
    .flatMap((workload) =>
      openRepairsOf(workload)
        .filter(({ taken }) => taken.length > 0)
        .map(({ taken }) => {
          const { shape, step } = kueue.jobOf(workload);
          const partitionIds = taken.map((key) => key.split('/')[1]);
          return { step, hosts: fleet.hostsUnder({ spec: { topology: shape, partitionIds } }) };
        }),
    );
}

/** What happens to the pods and nodes of running jobs, and what gets in the way of a repair. */
export const POD_STEPS = {
  'finish a replica': {
    weight: 4,
    bestAt: 'a pod is bound',
    hiddenBy: 'pods',
    run: onOne(
      ({ pods }) => pods.live.filter(({ isStopping }) => !isStopping),
      (one, { pods }) => {
        const groupOf = ({ subGroup, replica }) => subGroup ?? replica;
        for (const pod of pods.live)
          if (pod.job === one.job && groupOf(pod) === groupOf(one) && !pod.isStopping)
            pods.end(pod, true);
      },
    ),
  },
  'prune succeeded pods': {
    weight: 2,
    hiddenBy: 'pods',
    run: onOne(
      ({ pods }) => pods.succeeded,
      ({ workloadUid }, { pods }) => pods.prune(workloadUid, false),
    ),
  },
  'restart a job': {
    weight: 4,
    hiddenBy: 'pods',
    run: onOne(those('workloads', isAdmitted), ({ metadata }, { pods }) =>
      pods.restart(metadata.uid),
    ),
  },
  'crash a pod': {
    weight: 3,
    hiddenBy: 'pods',
    run: onOne(
      ({ pods }) => pods.live,
      (pod, { pods }) => pods.end(pod, false),
    ),
  },
  'cordon a Node': forAWhile((host, isOn, { server }) => {
    const node = server.get('nodes', host);
    if (node)
      server.update('nodes', { ...node, spec: { ...node.spec, unschedulable: isOn || undefined } });
  }),
  'make a Node NotReady': forAWhile((host, isOn, { hosts }) => hosts.setReady(host, !isOn)),
  'kill a host': {
    weight: 6,
    bestAt: 'a pod is bound',
    hiddenBy: 'nodes',
    draw: (random) => ({
      pace: random.of(undefined, undefined, 1),
      peers: random.of(undefined, 'crash', 'restart'),
      ms: random.of(undefined, undefined, 8000, 20_000, 70_000),
    }),
    run: onOne(nodesAtStake, ({ metadata: { name } }, { hosts }, { pace = 0.1, peers, ms }) => {
      if (hosts.isDead(name)) return false;
      hosts.kill(name, { pace, peers, ms });
    }),
  },
  'fail a cube': {
    weight: 4,
    hiddenBy: 'nodes',
    draw: drawFailure,
    run: onOne(those('slices', isServing), fail),
  },
  'fail every Slice': {
    weight: 1,
    hiddenBy: 'slices',
    draw: drawFailure,
    run(world, step) {
      const slices = those('slices', isServing)(world);
      for (const slice of slices) fail(slice, world, step);
      return slices.length > 1;
    },
  },
  'place a rival on a spare': {
    weight: 5,
    bestAt: 'a repair goes on',
    hiddenBy: 'workloads',
    run: onOne(movesUnderWay, ({ step, hosts }, { server, kueue, fleet }) => {
      const job = { ...jobFrom({ job: 3, shape: step.shape }, fleet), hosts };
      const isReserved = server
        .list('workloads')
        .some(
          (other) =>
            openRepairsOf(other).length === 0 &&
            hostsOf(other).some((host) => hosts.includes(host)),
        );
      if (server.get('workloads', job.name) || isReserved) return false;
      kueue.submit(job);
      kueue.reserve(server.get('workloads', job.name));
    }),
  },
  'edit the record': {
    weight: 3,
    bestAt: 'a repair goes on',
    hiddenBy: 'workloads',
    draw: (random) => ({ to: random.of(...Object.keys(EDITS)) }),
    run: onOne(those('workloads', isAdmitted), (workload, world, { to }) => {
      const { [RECORD]: stored, ...annotations } = workload.metadata.annotations ?? {};
      const edited = EDITS[to](workload, world);
      if (edited === stored) return false;
      world.kueue.jobOf(workload).editsRecord = true;
      world.server.updateMetadata('workloads', workload, {
        annotations: edited ? { [RECORD]: edited, ...annotations } : annotations,
      });
    }),
  },
  'overwrite a move': {
    weight: 3,
    bestAt: 'a repair goes on',
    hiddenBy: 'workloads',
    run: onOne(
      ({ ledger }) => [...ledger.reservations.values()].filter(({ beforeMove }) => beforeMove),
      (reservation, { server, kueue }) => {
        const admission = reservation.beforeMove;
        reservation.beforeMove = undefined;
        kueue.store(withStatus(server.get('workloads', reservation.name), { admission }));
      },
    ),
  },
};
