import { isForeign } from '../models/objects.js';

const DEAD_HOST_RETURNS_MS = 400_000;

/**
 * Disarms the faults, and mends what would rightly keep some job retrying for ever. All else stays
 * as it is, since a change would wake a controller that had missed an earlier one: Slices that are
 * stuck stay so, most lost Nodes stay lost, and pods take their time.
 */
export function stopFaults(world) {
  const { network, gke, kueue, server, ledger, fleet, hosts, clock } = world;
  network.traps = [];
  gke.defects.clear();
  // A dead host stays away for longer than any deadline, and for good unless a pod still waits for it.
  for (const host of hosts.deaths.keys())
    clock.after(DEAD_HOST_RETURNS_MS, () => world.pods.on([host]).length > 0 && hosts.revive(host));
  for (const slice of server.list('slices').filter(isForeign)) server.remove('slices', slice);
  // A job whose pods have succeeded does finish, and until then may hold nodes that Kueue has freed.
  for (const workload of world.setup.freesFinished ? server.list('workloads') : [])
    if (world.pods.succeeded.some(({ job }) => job === kueue.jobOf(workload)))
      kueue.store(workload, { Finished: ['True', 'Succeeded'] });
  // In these two cases a job keeps its Slices, even on nodes that Kueue has given to another.
  for (const { name, replacements } of [...ledger.reservations.values()]) {
    if (replacements.length > 0) kueue.restoreCheck(server.get('workloads', name));
    for (const host of replacements.filter((replacement) => ledger.isLost(replacement))) {
      if (server.get('nodes', host)) hosts.relabel(host, 'HEALTHY');
      else server.create('nodes', fleet.nodeFor(host));
    }
  }
}
