import { admissionOn, jobFrom } from '../models/jobs.js';
import {
  conditionOf,
  healthOf,
  holds,
  hostsOf,
  isForeign,
  isOver,
  isPlaced,
  isTainted,
  OUR_TAINT,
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

const those = (kind, qualifies) => (world) =>
  world.server.list(kind).filter((object) => qualifies(object, world));
const isAdmitted = (workload) => isPlaced(workload) && holds(workload, 'Admitted');
const isOurs = (slice) => !isForeign(slice) && healthOf(slice) !== 'deleted';

/** Assigned hosts come first and often, as trouble on an unused one shows little. */
function hostsAtStake({ server, fleet }) {
  const assigned = server.list('workloads').filter(isPlaced).flatMap(hostsOf);
  return [...assigned, ...assigned, ...fleet.hosts];
}
const nodesAtStake = (world) =>
  hostsAtStake(world).flatMap((host) => world.server.get('nodes', host) ?? []);

export function drawJob(random) {
  return {
    job: random.below(3),
    sort: random.oneIn(6) ? random.of('cpu', 'impossible', 'straddling') : undefined,
    shape: random.below(6),
    replicas: random.of(undefined, undefined, 2),
    first: random.of(undefined, undefined, 1, 2),
    drift: random.of(undefined, 1),
    otherCheckMs: random.of(undefined, undefined, undefined, 500, 20_000),
    graceMs: random.of(undefined, 300, 300, 5000, 200_000),
    optsOutOfReuse: random.oneIn(8) || undefined,
  };
}

/** What users, Kueue and the hardware do. `run` returns false if there was nothing to do it to. */
export const STEPS = {
  submit: {
    weight: 8,
    draw: drawJob,
    run({ server, kueue, fleet }, step) {
      const job = jobFrom(step, fleet);
      if (server.get('workloads', job.name)) return false;
      kueue.submit(job);
      return true;
    },
  },
  finish: {
    weight: 3,
    run: onOne(
      those('workloads', (workload) => !isOver(workload)),
      (workload, { kueue }) => kueue.store(workload, { Finished: ['True', 'Succeeded'] }),
    ),
  },
  delete: {
    weight: 2,
    run: onOne(
      those('workloads', ({ metadata }) => !metadata.deletionTimestamp),
      (workload, { server }) => void server.remove('workloads', workload),
    ),
  },
  recreate: {
    weight: 3,
    draw: (random) => ({ shape: random.of(undefined, undefined, 0, 1) }),
    run: onOne(
      those('workloads', ({ metadata }) => !metadata.deletionTimestamp),
      (workload, world, step) => {
        const old = world.kueue.jobOf(workload);
        const { name } = workload.metadata;
        const job = jobFrom({ ...old.step, shape: step.shape ?? old.step.shape }, world.fleet);
        world.kueue.resubmissions.set(name, job);
        world.server.remove('workloads', workload);
      },
    ),
  },
  preempt: {
    weight: 4,
    draw: (random) => ({ ms: random.of(undefined, undefined, 3000, 40_000) }),
    run: onOne(those('workloads', isPlaced), (workload, { kueue, clock }, { ms = 0 }) => {
      kueue.jobOf(workload).heldUntil = clock.now() + ms;
      kueue.evict(workload, 'Preempted');
    }),
  },
  deactivate: {
    weight: 2,
    run: onOne(
      those('workloads', (workload) => workload.spec.active && !isOver(workload)),
      (workload, { kueue }) => kueue.setActive(workload, false),
    ),
  },
  reactivate: {
    weight: 2,
    run: onOne(
      those(
        'workloads',
        (workload, { kueue }) =>
          !workload.spec.active && !workload.status.admission && !kueue.jobOf(workload).wasRejected,
      ),
      (workload, { kueue }) => kueue.setActive(workload, true),
    ),
  },
  'stop the queue': {
    weight: 2,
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
    weight: 2,
    run: onOne(
      those('workloads', (workload) => isAdmitted(workload) && hostsOf(workload).length > 0),
      (workload, world, { pick = 0 }) => {
        const [hosts, spares] = [hostsOf(workload), freeHosts(world)];
        if (spares.length === 0) return false;
        const moved = hosts.with(pick % hosts.length, spares[pick % spares.length]);
        const admission = admissionOn(moved, world.kueue.jobOf(workload));
        world.kueue.store(withStatus(workload, { admission }));
      },
    ),
  },
  'change a Slice': {
    weight: 6,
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
    draw: (random) => ({ ms: random.of(undefined, 100, 5000) }),
    run: onOne(nodesAtStake, (node, { server, clock, fleet }, { ms }) => {
      server.remove('nodes', node);
      if (ms) clock.after(ms, () => server.create('nodes', fleet.nodeFor(node.metadata.name)));
    }),
  },
  'relabel a Node': {
    weight: 3,
    draw: (random) => ({
      to: random.of('UNHEALTHY', 'unlabelled'),
      ms: random.of(undefined, 100, 5000),
    }),
    run: onOne(nodesAtStake, ({ metadata: { name } }, world, { to, ms }) => {
      relabel(name, to, world);
      if (ms) world.clock.after(ms, () => relabel(name, 'HEALTHY', world));
    }),
  },
  'untaint a Node': {
    weight: 1,
    run: onOne(those('nodes', isTainted), (node, { server }) => {
      const taints = node.spec.taints.filter(({ key }) => key !== OUR_TAINT);
      server.update('nodes', { ...node, spec: { taints } });
    }),
  },
  'end a pod': {
    weight: 2,
    run: onOne(
      ({ pods }) => pods.live,
      (pod, { pods }) => pods.end(pod, true),
    ),
  },
  'flip an option': {
    weight: 2,
    draw: (random) => ({
      option: random.of('reuseSlices', 'quarantineAfter', 'reportAnnotations', 'gkeSideRetry'),
      ms: random.of(undefined, 2000),
    }),
    run(world, { option, ms = 0 }) {
      if (!world.replicas.leader) return false;
      const was = world.policy[option];
      const flipped = typeof was === 'number' ? Number(!was) : !was;
      world.replicas.restart(ms, { ...world.policy, [option]: flipped });
      return true;
    },
  },
};

function relabel(host, health, { server, fleet }) {
  const node = server.get('nodes', host);
  if (!node) return;
  const labels = fleet.labelsOf(host, health);
  if (node.metadata.labels[OUR_TAINT]) labels[OUR_TAINT] = node.metadata.labels[OUR_TAINT];
  server.updateMetadata('nodes', node, { labels });
}
