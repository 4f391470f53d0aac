import { healthOf, holds, hostsOf, idleSinceOf } from './objects.js';

/** Fit hosts that no Workload but `exceptUid` has quota on. Kueue knows nothing of Slices. */
export function freeHosts({ server, fleet, kueue, pods, setup }, exceptUid) {
  const taken = server
    .list('workloads')
    .filter((workload) => workload.spec.active && !holds(workload, 'Finished'))
    .filter(({ metadata }) => metadata.uid !== exceptUid)
    .flatMap((workload) => {
      const job = kueue.jobOf(workload);
      const hasFinished = (_, rank) => pods.finished(job, Math.floor(rank / job.hostsPerSlice));
      return hostsOf(workload).filter(
        (host, rank) =>
          !(setup.freesFinished && holds(workload, 'Admitted') && hasFinished(host, rank)),
      );
    });
  return fleet.hosts.filter(
    (host) => fleet.isFit(server.get('nodes', host)) && !taken.includes(host),
  );
}

/** The hosts for a job in rank order, or undefined if it does not fit. */
export function place(job, world) {
  if (job.sort === 'cpu') return [];
  // Kueue's scheduler decides from a cache, which may not show a move yet.
  if (job.hosts && job.placements === 0) return job.hosts;
  const free = freeHosts(world);
  if (job.sort === 'borrower') return onIdleSlices(job, free, world);
  const partitions = world.fleet.partitionsFor(job.shape);
  if (job.sort === 'straddling' && job.placements === 0 && free.length > job.pods)
    return free.slice(1, job.pods + 1);
  const start = (job.first + job.drift * job.placements) % partitions.length;
  const hosts = [...partitions.slice(start), ...partitions.slice(0, start)]
    .filter((partition) => partition.every((host) => free.includes(host)))
    .flat();
  return hosts.length >= job.pods ? hosts.slice(0, job.pods) : undefined;
}

function onIdleSlices(job, free, { server, fleet }) {
  const hosts = server
    .list('slices')
    .filter(
      (slice) =>
        idleSinceOf(slice) && healthOf(slice) === 'ready' && slice.spec.topology === job.shape,
    )
    .map((slice) => fleet.hostsUnder(slice))
    .filter((under) => under.every((host) => free.includes(host)))
    .flat();
  return hosts.length >= job.pods ? hosts.slice(0, job.pods) : undefined;
}
