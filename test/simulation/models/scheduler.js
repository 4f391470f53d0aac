import { holds, hostsOf, isTainted } from './objects.js';

/** Healthy, untainted hosts that no Workload has quota on. Kueue knows nothing of Slices. */
export function freeHosts({ server, fleet }) {
  const taken = server
    .list('workloads')
    .filter((workload) => workload.spec.active && !holds(workload, 'Finished'))
    .flatMap(hostsOf);
  return fleet.hosts.filter((host) => {
    const node = server.get('nodes', host);
    return fleet.healthOf(node) === 'HEALTHY' && !isTainted(node) && !taken.includes(host);
  });
}

/** The hosts for a job in rank order, or undefined if it does not fit. */
export function place(job, world) {
  if (job.sort === 'cpu') return [];
  const free = freeHosts(world);
  const partitions = world.fleet.partitionsFor(job.shape);
  if (job.sort === 'straddling' && job.placements === 0 && free.length > job.pods)
    return free.slice(1, job.pods + 1);
  const start = (job.first + job.drift * job.placements) % partitions.length;
  const hosts = [...partitions.slice(start), ...partitions.slice(0, start)]
    .filter((partition) => partition.every((host) => free.includes(host)))
    .flat();
  return hosts.length >= job.pods ? hosts.slice(0, job.pods) : undefined;
}
