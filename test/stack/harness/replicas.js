// For cases in which one replica of a job loses its Slice.
import { expect } from '@jest/globals';
import { conditionOf } from '../../../src/sandbox/conditions.js';
import { uidsOf } from './site.js';

export const hostsOf = (pods) => pods.map(({ spec }) => spec.nodeName).sort();

/** Submits a job, and once it runs resolves to `replicaIn` of it. */
export async function running(site, manifest, replica = 0) {
  const set = await site.submit(manifest);
  await site.runs(set);
  return replicaIn(site, set, replica);
}

/** The Slice and pods of one replica, by its index or a test of its pods, and the job's other pods. */
export function replicaIn(site, set, replica) {
  const pods = site.pods(set);
  const lost = typeof replica === 'number' ? site.pods(set, replica) : pods.filter(replica);
  const others = pods.filter((pod) => !lost.includes(pod));
  const slice = site.sliceUnder(lost[0]);
  const place = site.partitionOf(slice);
  return { set, lost, others, slice, name: slice.metadata.name, place, host: place.nodes[0] };
}

/** Waits until the replica runs again, with no eviction, and resolves to its new pods. */
export async function repaired(site, { set, lost, others }) {
  const pods = await site.runs(set, { replacing: lost });
  expect(uidsOf(pods)).toEqual(expect.arrayContaining(uidsOf(others)));
  await reaches(site, set, 'Repaired');
  return pods.filter(({ metadata }) => !uidsOf(others).includes(metadata.uid));
}

export function reaches(site, set, reason) {
  const has = (workload) => conditionOf(workload, 'TPUSliceRepair')?.reason === reason;
  return site.until(`the repair is ${reason}`, () => site.workloads(set).some(has));
}
