import { createdAt } from '../../../slice/phase.js';
import { partitionsOfSlice, type Slice } from '../../../slice/slice.js';
import type { ClusterIndex } from '../snapshot.js';
import { amended, type Failure, failuresOf, type History, parsePartitionKey } from './history.js';

/** The fleet at the moment of a failure. The Slices that have failed are in neither count. */
export interface Fleet {
  at: number;
  cluster: Pick<ClusterIndex, 'nodesIn'>;
  readySlices: number;
  formingSlices: number;
  /** When a Slice last formed anywhere. */
  lastFormedAt: number;
}

type Fresh = { when: Failure['when']; slice: Slice };

const SPAN_MS = 60_000;
const FEWEST_RUNNING = 3;
/** The cubes that are free tend to be the bad ones, so failures to form prove less. */
const FEWEST_FORMING = 4;
/** Bad cubes that are the only ones tried would otherwise be excused for ever. */
const LONGEST_EXCUSE_MS = 10 * 60_000;
const MOST_EXCUSES = 10;

/** Marks the failures that make up a fault of the whole fleet, if the fresh ones are part of one. */
export function withFleetFault(history: History, fresh: Fresh[], fleet: Fleet): History {
  const running = fresh.filter(({ when }) => when === 'running');
  const unformed = fresh.filter(
    ({ when, slice }) => when !== 'running' && !hasOutlastedExcuse(history, slice, fleet.at),
  );
  const together = new Set([
    ...(running.length > 0 ? stoppedTogether(history, oldestOf(running), fleet) : []),
    ...(unformed.length > 0 ? unformedTogether(history, oldestOf(unformed), fleet) : []),
  ]);
  // A probe that failed with the rest of the fleet accounts for no other failure after all.
  const probed = new Set(
    [...together].flatMap(({ when, partitions }) => (when === 'probe' ? partitions : [])),
  );
  return amended(history, (failure) => {
    const { fleetWide, blame } = failure;
    if (together.has(failure)) return !fleetWide && { fleetWide: true };
    return blame?.basis === 'probe' && probed.has(blame.partitions[0]!) && { blame: undefined };
  });
}

function oldestOf(fresh: Fresh[]): number {
  return fresh.reduce((oldest, { slice }) => Math.min(oldest, createdAt(slice)), Infinity);
}

/** Several running Slices failed within a minute, on separate cubes, and fewer stayed up. */
function stoppedTogether({ failures }: History, created: number, fleet: Fleet): Failure[] {
  const since = Math.max(fleet.at - SPAN_MS, created);
  const together = failures.filter(({ when, at }) => when === 'running' && at >= since);
  if (together.length <= fleet.readySlices || !areSeparate(together, FEWEST_RUNNING)) return [];
  // The first jobs to fail may have failed to form again before the fault showed its extent.
  const first = Math.max(together[0]!.at, fleet.lastFormedAt);
  return [...together, ...failures.filter(({ when, at }) => when !== 'running' && at >= first)];
}

/**
 * Slices failed to form while none formed: either during a fault of the whole fleet, or on so many
 * separate cubes that they outnumber those which may still form.
 */
function unformedTogether({ failures }: History, created: number, fleet: Fleet): Failure[] {
  const since = Math.max(fleet.at - SPAN_MS, fleet.lastFormedAt);
  // A cube whose Nodes have gone explains its own failure.
  const witnesses = failures.filter(
    ({ at, partitions }) =>
      at >= Math.min(since, created) && fleet.cluster.nodesIn(partitions[0] ?? '').length > 0,
  );
  const together = witnesses.filter(({ when, at }) => when !== 'running' && at >= since);
  const isFault =
    witnesses.some(({ fleetWide }) => fleetWide) ||
    (together.length > fleet.formingSlices && areSeparate(together, FEWEST_FORMING));
  return isFault ? together : [];
}

/** One of its partitions has been excused for too long, or too often, since a Slice formed there. */
function hasOutlastedExcuse(history: History, { spec }: Slice, now: number): boolean {
  return partitionsOfSlice(spec).some((partition) => {
    const formedAt = history.formed[partition] ?? -Infinity;
    const excused = failuresOf(history, partition).filter(
      ({ at, when, fleetWide }) => fleetWide && when !== 'running' && at > formedAt,
    );
    return excused.length >= MOST_EXCUSES || now > (excused[0]?.at ?? now) + LONGEST_EXCUSE_MS;
  });
}

/** Whether this many of the failures have no cube in common with a narrower or earlier one. */
function areSeparate(failures: Failure[], fewest: number): boolean {
  const seen = new Set<string>();
  let separate = 0;
  const narrowestFirst = failures.toSorted((a, b) => a.partitions.length - b.partitions.length);
  return narrowestFirst.some(({ partitions, cube }) => {
    const cubes = cube ? [cube] : partitions.map((partition) => parsePartitionKey(partition).id);
    if (!cubes.some((id) => seen.has(id))) separate++;
    for (const id of cubes) seen.add(id);
    return separate >= fewest;
  });
}
