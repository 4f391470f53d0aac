import { isForeign } from '../models/objects.js';
import { relabel } from './workload-steps.js';

/**
 * Disarms the faults, and mends what would rightly keep some job retrying for ever. All else stays
 * as it is, since a change would wake a controller that had missed an earlier one: Slices that are
 * stuck stay so, most lost Nodes stay lost, and pods take their time.
 */
export function stopFaults(world) {
  const { network, gke, kueue, server, ledger, fleet } = world;
  network.traps = [];
  gke.defects.clear();
  for (const slice of server.list('slices').filter(isForeign)) server.remove('slices', slice);
  // A job whose pods have succeeded does finish, and until then may hold nodes that Kueue has freed.
  for (const workload of world.setup.freesFinished ? server.list('workloads') : [])
    if (world.pods.succeeded.some(({ job }) => job === kueue.jobOf(workload)))
      kueue.store(workload, { Finished: ['True', 'Succeeded'] });
  // In these two cases a job keeps its Slices, even on nodes that Kueue has given to another.
  for (const { name, replacements } of [...ledger.reservations.values()]) {
    if (replacements.length > 0) kueue.restoreCheck(server.get('workloads', name));
    for (const host of replacements.filter((replacement) => ledger.isLost(replacement))) {
      if (server.get('nodes', host)) relabel(host, 'HEALTHY', world);
      else server.create('nodes', fleet.nodeFor(host));
    }
  }
}
