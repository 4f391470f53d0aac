// What is remembered of each partition's failures. These types are stored as JSON, so a field may
// be added but never changed. Times are milliseconds since the epoch, and partitions are keys.

/** One Slice that failed. */
export interface Failure {
  at: number;
  /** A probe is a Slice that slicegate formed on one suspect cube. */
  when: 'forming' | 'running' | 'probe';
  slice: string;
  /** The Slice's UID, so that a failure that is reported twice counts once. */
  uid: string;
  /** As `namespace/name`. A probe has none. */
  workload?: string;
  /** GKE's state and message. */
  message: string;
  partitions: string[];
  /** The id of the cube that a sub-slice lies in. */
  cube?: string;
  /** Those of several partitions that were at fault. It is absent while nothing tells. */
  blame?: Blame;
  /** Most of the fleet failed at the same time, so it counts against no partition. */
  fleetWide?: true;
}

export interface Blame {
  partitions: string[];
  evidence: string;
}

export interface PastQuarantine {
  partition: string;
  at: number;
  until: number;
  cause: string;
  /** The UID of the Slice whose failure began it. */
  failure: string;
}

/** The lists are in order of time. */
export interface History {
  failures: Failure[];
  quarantines: PastQuarantine[];
  /** When a Slice first formed on a partition after its latest failure. */
  formed: Record<string, number>;
}

export const NO_HISTORY: History = { failures: [], quarantines: [], formed: {} };

/** Each partition keeps at least this many failures to form, and as many under jobs. */
export const FAILURES_PER_PARTITION = 20;
/** The two lists together fill at most half of what a ConfigMap can hold. */
const MOST_FAILURE_BYTES = 384 * 1024;
const MOST_QUARANTINE_BYTES = 128 * 1024;

export function parsePartitionKey(partition: string): { shape: string; id: string } {
  const slash = partition.indexOf('/');
  return { shape: partition.slice(0, slash), id: partition.slice(slash + 1) };
}

export function failuresOf({ failures }: History, partition: string): Failure[] {
  return failures.filter(({ partitions }) => partitions.includes(partition));
}

/** The partition was alone in the Slice, or the evidence points at it. */
export function isFaultOf(failure: Failure, partition: string): boolean {
  const culprits = failure.partitions.length === 1 ? failure : failure.blame;
  return !failure.fleetWide && (culprits?.partitions.includes(partition) ?? false);
}

export function isUnexplained({ partitions, blame, fleetWide }: Failure): boolean {
  return partitions.length > 1 && !blame && !fleetWide;
}

/**
 * The failures that count towards a quarantine: all under jobs, or those to form since a Slice last
 * formed there. One that is unexplained counts against each of its partitions.
 */
export function failuresAgainst(
  history: History,
  partition: string,
  when: Failure['when'],
): Failure[] {
  const formedAt = history.formed[partition] ?? -Infinity;
  return failuresOf(history, partition).filter(
    (failure) =>
      (isFaultOf(failure, partition) || isUnexplained(failure)) &&
      (when === 'running'
        ? failure.when === 'running'
        : failure.when !== 'running' && failure.at > formedAt),
  );
}

export function hasFormedSinceFailure(history: History, partition: string): boolean {
  const latest = failuresOf(history, partition).at(-1);
  return latest !== undefined && (history.formed[partition] ?? -Infinity) > latest.at;
}

/** The failure that began it has turned out to be part of a fault of the whole fleet. */
export function isExcused({ failures }: History, { failure }: PastQuarantine): boolean {
  return failures.some(({ uid, fleetWide }) => uid === failure && fleetWide);
}

/** The union. Of an entry that both have, `b`'s fields are laid over `a`'s. */
export function merged(a: History, b: History): History {
  const formed = { ...a.formed };
  for (const [partition, at] of Object.entries(b.formed))
    formed[partition] = Math.max(at, formed[partition] ?? at);
  return {
    failures: union([...a.failures, ...b.failures], ({ uid }) => uid),
    quarantines: union(
      [...a.quarantines, ...b.quarantines],
      ({ partition, failure }) => `${partition} ${failure}`,
    ),
    formed,
  };
}

/** Drops what ended at or before `expiredAt`, and then the oldest of what is over a bound. */
export function pruned(
  history: History,
  expiredAt: number,
  perPartition = FAILURES_PER_PARTITION,
): History {
  const newer = new Map<string, number>();
  const isRecent = ({ partitions, when }: Failure): boolean =>
    partitions
      .map((partition) => {
        const key = `${partition} ${when === 'running'}`;
        return newer.set(key, (newer.get(key) ?? 0) + 1).get(key)!;
      })
      .some((count) => count <= perPartition);
  const live = history.failures.filter(({ at }) => at > expiredAt);
  const failures = newestWithin(live.toReversed().filter(isRecent).reverse(), MOST_FAILURE_BYTES);
  const failed = new Set(failures.flatMap(({ partitions }) => partitions));
  return {
    failures,
    quarantines: newestWithin(
      history.quarantines.filter(({ until }) => until > expiredAt),
      MOST_QUARANTINE_BYTES,
    ),
    formed: Object.fromEntries(
      Object.entries(history.formed).filter(([partition]) => failed.has(partition)),
    ),
  };
}

function union<T extends { at: number }>(entries: T[], idOf: (entry: T) => string): T[] {
  const byId = new Map<string, T>();
  for (const entry of entries) byId.set(idOf(entry), { ...byId.get(idOf(entry)), ...entry });
  return [...byId.values()].sort((a, b) => a.at - b.at);
}

function newestWithin<T>(entries: T[], mostBytes: number): T[] {
  let bytes = 0;
  const newestLeftOut = entries.findLastIndex(
    (entry) => (bytes += Buffer.byteLength(JSON.stringify(entry))) > mostBytes,
  );
  return entries.slice(newestLeftOut + 1);
}
