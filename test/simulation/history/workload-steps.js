import { admissionOn, jobFrom } from '../models/jobs.js';
import {
  asGoogleMakesIt,
  conditionOf,
  healthOf,
  holds,
  hostsOf,
  isForeign,
  isOver,
  isPlaced,
  isTainted,
  namesOwnerUid,
  OUR_TAINT,
  ownerUidOf,
  stateOf,
  withStatus,
} from '../models/objects.js';
import { freeHosts } from '../models/scheduler.js';

/**
 * A step on one of several things. `pick` counts round those that qualify, and with none the step
 * does nothing, so a trace stays valid whichever steps are taken out of it.
 */
export function onOne(candidates, act) {
  return (world, step) => {
    const all = candidates(world);
    return all.length > 0 && act(all[(step.pick ?? 0) % all.length], world, step) !== false;
  };
}

export const those = (kind, qualifies) => (world) =>
  world.server.list(kind).filter((object) => qualifies(object, world));
export const isAdmitted = (workload) => isPlaced(workload) && holds(workload, 'Admitted');
export const isOurs = (slice) => !isForeign(slice) && healthOf(slice) !== 'deleted';

/** Assigned hosts come first and often, as trouble on an unused one shows little. */
function hostsAtStake({ server, fleet }) {
  const assigned = server.list('workloads').filter(isPlaced).flatMap(hostsOf);
  return [...assigned, ...assigned, ...fleet.hosts];
}
export const nodesAtStake = (world) =>
  hostsAtStake(world).flatMap((host) => world.server.get('nodes', host) ?? []);

export function drawJob(random) {
  return {
    job: random.below(3),
    sort: random.oneIn(6) ? random.of('cpu', 'impossible', 'straddling', 'borrower') : undefined,
    shape: random.below(6),
    replicas: random.of(undefined, undefined, 2),
    layout: random.oneIn(3)
      ? random.of('set per replica', 'leader and workers', 'with a CPU set')
      : undefined,
    first: random.of(undefined, undefined, 1, 2),
    drift: random.of(undefined, 1),
    otherCheckMs: random.of(undefined, undefined, undefined, 500, 500, 20_000),
    graceMs: random.of(undefined, 300, 3000, 3000, 30_000, 200_000),
    exitsWithZero: random.oneIn(2) || undefined,
    replaces: random.of(undefined, undefined, 'ended', 'gone'),
    elastic: random.oneIn(2) || undefined,
    repairs: random.oneIn(3) || undefined,
    splits: random.oneIn(6) ? random.of(1, 2) : undefined,
    optsOutOfReuse: random.oneIn(8) || undefined,
  };
}

/**
 * What users, Kueue and the hardware do. `run` returns false if there was nothing to do it to.
 * `hiddenBy` is the kind whose lag is most likely to mislead the controller about the step, and
 * `bestAt` the moment at which it most likely has something to act on.
 */
export const WORKLOAD_STEPS = {
  submit: {
    weight: 8,
    hiddenBy: 'workloads',
    draw: drawJob,
    run({ server, kueue, fleet }, step) {
      const job = jobFrom(step, fleet);
      const namesake = server.get('workloads', job.name);
      if (!namesake) kueue.submit(job);
      else if (isOver(namesake) || !namesake.spec.active) kueue.replace(namesake, job);
      else return false;
      return true;
    },
  },
  finish: {
    weight: 3,
    hiddenBy: 'pods',
    run: onOne(
      those('workloads', (workload) => !isOver(workload)),
      (workload, { kueue }) => kueue.store(workload, { Finished: ['True', 'Succeeded'] }),
    ),
  },
  delete: {
    draw: (random) => ({ force: random.oneIn(2) || undefined }),
    weight: 2,
    hiddenBy: 'workloads',
    run: onOne(
      those('workloads', ({ metadata }) => !metadata.deletionTimestamp),
      (workload, world, step) => world.kueue.remove(workload, isForced(workload, world, step)),
    ),
  },
  recreate: {
    weight: 3,
    hiddenBy: 'workloads',
    draw: (random) => ({
      shape: random.of(undefined, undefined, 0, 1),
      force: random.oneIn(2) || undefined,
    }),
    run: onOne(
      those('workloads', ({ metadata }) => !metadata.deletionTimestamp),
      (workload, world, step) => {
        const old = world.kueue.jobOf(workload);
        const job = jobFrom({ ...old.step, shape: step.shape ?? old.step.shape }, world.fleet);
        world.kueue.replace(workload, job, isForced(workload, world, step));
      },
    ),
  },
  preempt: {
    weight: 4,
    hiddenBy: 'workloads',
    draw: (random) => ({ ms: random.of(undefined, undefined, 3000, 40_000) }),
    run: onOne(those('workloads', isPlaced), (workload, { kueue, clock }, { ms = 0 }) => {
      kueue.jobOf(workload).heldUntil = clock.now() + ms;
      kueue.evict(workload, 'Preempted');
    }),
  },
  deactivate: {
    weight: 2,
    hiddenBy: 'pods',
    draw: (random) => ({ ms: random.of(undefined, 10, 1000, 20_000) }),
    run: onOne(
      those('workloads', (workload) => workload.spec.active && !isOver(workload)),
      (workload, { kueue, clock }, { ms }) => {
        kueue.setActive(workload, false);
        if (ms) clock.after(ms, () => kueue.reactivate(workload));
      },
    ),
  },
  'take our check off the queue': {
    weight: 1,
    hiddenBy: 'workloads',
    bestAt: 'a pod is bound',
    draw: (random) => ({ ms: random.of(undefined, 100, 20_000) }),
    run: onOne(
      those('workloads', (workload) => isAdmitted(workload) && stateOf(workload) === 'Ready'),
      (workload, { kueue, clock }, { ms }) => {
        kueue.removeCheck(workload);
        if (ms) clock.after(ms, () => kueue.restoreCheck(workload));
      },
    ),
  },
  "take over from Google's controller": {
    weight: 2,
    bestAt: 'a pod is bound',
    run: onOne(those('workloads', isAdmitted), (workload, { server, replicas, ledger }) => {
      const held = server
        .list('slices')
        .filter((slice) => ownerUidOf(slice) === workload.metadata.uid);
      const { wanted, replacements, inheritsReady } = ledger.reservations.get(
        workload.metadata.uid,
      );
      const isPlain =
        !workload.metadata.annotations?.['slicegate.dev/replicas'] &&
        ledger.reservations.get(workload.metadata.uid).damagedAt.size === 0 &&
        held.length === wanted.length &&
        replacements.length === 0 &&
        !inheritsReady;
      if (!replicas.leader || held.length === 0 || !isPlain) return false;
      replicas.restart(0);
      for (const slice of held) server.update('slices', asGoogleMakesIt(slice));
    }),
  },
  'stop the queue': {
    weight: 3,
    bestAt: 'a verdict is stored',
    hiddenBy: 'workloads',
    draw: (random) => ({ ms: random.of(undefined, 300, 20_000) }),
    run: onOne(
      those('workloads', (workload) => isPlaced(workload) && !isAdmitted(workload)),
      (workload, { kueue, clock }, { ms = 0 }) => {
        kueue.jobOf(workload).heldUntil = clock.now() + ms;
        kueue.takeQuota(workload);
      },
    ),
  },
  'replace a node': {
    weight: 3,
    bestAt: 'a pod is bound',
    hiddenBy: 'workloads',
    run: onOne(
      those('workloads', (workload) => isAdmitted(workload) && hostsOf(workload).length > 0),
      (workload, world, { pick = 0 }) => {
        const hosts = hostsOf(workload);
        // The hosts of its own finished replicas can be free, but an assignment names a host once.
        const spares = freeHosts(world).filter((host) => !hosts.includes(host));
        if (spares.length === 0) return false;
        const moved = hosts.with(pick % hosts.length, spares[pick % spares.length]);
        const admission = admissionOn(moved, world.kueue.jobOf(workload));
        world.kueue.store(withStatus(workload, { admission }));
        for (const pod of world.pods.of(workload.metadata.uid))
          if (pod.host && !moved.includes(pod.host)) world.pods.stop(pod);
      },
    ),
  },
  'change a Slice': {
    weight: 6,
    hiddenBy: 'slices',
    draw: (random) => ({
      to: random.of(
        ...['FAILED', 'FAILED', 'ACTIVE', 'ACTIVE', 'ACTIVE_DEGRADED', 'UNKNOWN', 'INCOMPLETE'],
        ...['SliceHealthProbeFailed', 'SliceCreationFailed', 'ACTIVATING', undefined],
      ),
    }),
    run: onOne(
      those('slices', (slice) => isOurs(slice) && healthOf(slice) !== 'failed'),
      (slice, { gke }, { to }) => {
        if (to === conditionOf(slice, 'Ready')?.reason) return false;
        return to ? gke.report(slice, to) : gke.annotate(slice);
      },
    ),
  },
  'delete a Slice': {
    weight: 3,
    hiddenBy: 'slices',
    run: onOne(those('slices', isOurs), (slice, { server }) => void server.remove('slices', slice)),
  },
  'break a host': {
    weight: 3,
    draw: (random) => ({
      to: random.of('FAILED', 'FAILED', 'SliceCreationFailed', 'ACTIVATING', 'SliceNotCreated'),
    }),
    run: onOne(hostsAtStake, (host, { gke }, { to }) => gke.defects.set(host, to)),
  },
  'drop a Node': {
    weight: 2,
    hiddenBy: 'nodes',
    draw: (random) => ({ ms: random.of(undefined, 100, 5000) }),
    run: onOne(nodesAtStake, (node, { server, clock, fleet }, { ms }) => {
      const { name } = node.metadata;
      server.remove('nodes', node);
      if (ms)
        clock.after(
          ms,
          () => server.get('nodes', name) ?? server.create('nodes', fleet.nodeFor(name)),
        );
    }),
  },
  'relabel a Node': {
    weight: 3,
    hiddenBy: 'nodes',
    draw: (random) => ({
      to: random.of('UNHEALTHY', 'INCOMPLETE', 'unlabelled'),
      ms: random.of(undefined, 100, 5000),
    }),
    run: onOne(nodesAtStake, ({ metadata: { name } }, world, { to, ms }) => {
      world.hosts.relabel(name, to);
      if (ms) world.clock.after(ms, () => world.hosts.relabel(name, 'HEALTHY'));
    }),
  },
  'untaint a Node': {
    weight: 3,
    bestAt: 'a Node is tainted',
    hiddenBy: 'nodes',
    run: onOne(those('nodes', isTainted), (node, { server }) => {
      const taints = node.spec.taints.filter(({ key }) => key !== OUR_TAINT);
      server.update('nodes', { ...node, spec: { ...node.spec, taints } });
    }),
  },
  'end a pod': {
    weight: 2,
    bestAt: 'a pod is bound',
    hiddenBy: 'pods',
    run: onOne(
      ({ pods }) => pods.live.filter(({ isStopping }) => !isStopping),
      (pod, { pods }) => pods.end(pod, true),
    ),
  },
  'flip an option': {
    weight: 2,
    draw: (random) => ({
      option: random.of(
        'reuseSlices',
        'quarantineAfter',
        'reportAnnotations',
        'gkeSideRetry',
        'repairTimeoutMs',
        'deadHostGraceMs',
        'moveFailedSlices',
        'keepQueuePosition',
      ),
      ms: random.of(undefined, 2000),
    }),
    run(world, { option, ms = 0 }) {
      if (!world.replicas.leader) return false;
      const was = world.policy[option];
      const flipped =
        typeof was === 'number' ? Number(!was) * (option.endsWith('Ms') ? 80_000 : 1) : !was;
      const policy = { ...world.policy, [option]: flipped };
      // Quarantine is off only without this option too.
      policy.taintFailedPartitions =
        world.setup.taintFailedPartitions && policy.quarantineAfter > 0;
      world.replicas.restart(ms, policy);
      return true;
    },
  },
};

/** Never with Slices that bear Google's marks, which a namesake could not tell from its own. */
function isForced({ metadata }, { server, coverage }, { force }) {
  const held = server.list('slices').filter((slice) => ownerUidOf(slice) === metadata.uid);
  if (!force || !held.every(namesOwnerUid)) return false;
  if (held.length > 0) coverage.add('step: orphan a Slice');
  return true;
}
