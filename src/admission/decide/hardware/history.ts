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
  /** GKE's maintenance caused it, so it counts against no partition. */
  maintenance?: true;
  /** The partitions that it may yet take out of service, such as suspects that await their turn. */
  pending?: string[];
}

export interface Blame {
  partitions: string[];
  evidence: string;
  /** The kind of evidence. Earlier releases did not store it. */
  basis?: 'message' | 'probe' | 'unhealthy' | 'incomplete' | 'not-ready' | 'history';
}

export interface PastQuarantine {
  partition: string;
  at: number;
  until: number;
  cause: string;
  /** The UID of the Slice whose failure began it. */
  failure: string;
}

/** An operator's hold, which is kept here so that it outlasts the cube's Nodes. */
export interface Hold {
  cube: string;
  at: number;
  reason: string;
  /** Digests of the UIDs of the Nodes that the hold has reached. Any other Node is a new one. */
  nodes: string[];
}

/** A time in which any of a cube's Nodes was out of service. */
export interface Downtime {
  cube: string;
  at: number;
  /** It is absent while the time lasts. */
  until?: number;
}

/** The lists are in order of time. */
export interface History {
  failures: Failure[];
  quarantines: PastQuarantine[];
  /** When a Slice first formed on a partition after its latest failure. */
  formed: Record<string, number>;
  holds: Hold[];
  downtimes: Downtime[];
}

export const NO_HISTORY: History = {
  failures: [],
  quarantines: [],
  formed: {},
  holds: [],
  downtimes: [],
};

/** Each partition keeps at least this many failures to form, and as many under jobs. */
export const FAILURES_PER_PARTITION = 20;
/** These lists together fill under two thirds of what a ConfigMap can hold. */
const MOST_FAILURE_BYTES = 384 * 1024;
const MOST_QUARANTINE_BYTES = 128 * 1024;
const MOST_DOWNTIME_BYTES = 96 * 1024;

/** Neither a list nor an entry ever changes, so what is derived from one is kept beside it. */
const byPartition = new WeakMap<Failure[], Map<string, Failure[]>>();
const sizes = new WeakMap<object, number>();

export function parsePartitionKey(partition: string): { shape: string; id: string } {
  const slash = partition.indexOf('/');
  return { shape: partition.slice(0, slash), id: partition.slice(slash + 1) };
}

export function failuresOf({ failures }: History, partition: string): Failure[] {
  let index = byPartition.get(failures);
  if (!index) {
    byPartition.set(failures, (index = new Map<string, Failure[]>()));
    for (const failure of failures)
      for (const key of failure.partitions)
        if (!index.get(key)?.push(failure)) index.set(key, [failure]);
  }
  return index.get(partition) ?? [];
}

/** It says nothing against any hardware. */
export function isExcused({ fleetWide, maintenance }: Failure): boolean {
  return fleetWide ?? maintenance ?? false;
}

/** The partition was alone in the Slice, or the evidence points at it. */
export function isFaultOf(failure: Failure, partition: string): boolean {
  const culprits = failure.partitions.length === 1 ? failure : failure.blame;
  return !isExcused(failure) && (culprits?.partitions.includes(partition) ?? false);
}

/** A cube is also INCOMPLETE for a moment while a Node is replaced, so that label proves too little. */
export function isProvenFaultOf(failure: Failure, partition: string): boolean {
  return isFaultOf(failure, partition) && failure.blame?.basis !== 'incomplete';
}

/** It rests on another failure, and so does not show that the Slice's other partitions are sound. */
export function isInferred(blame: Blame | undefined): boolean {
  return blame?.basis === 'probe' || blame?.basis === 'history';
}

export function isUnexplained(failure: Failure): boolean {
  return failure.partitions.length > 1 && !failure.blame && !isExcused(failure);
}

/** A failure that is unexplained counts against each of its partitions. */
export function countsAgainst(failure: Failure, partition: string): boolean {
  return isFaultOf(failure, partition) || isUnexplained(failure);
}

/** Those that count towards a quarantine: all under jobs, or those to form since a Slice last formed. */
export function failuresAgainst(
  history: History,
  partition: string,
  when: Failure['when'],
): Failure[] {
  const formedAt = history.formed[partition] ?? -Infinity;
  return failuresOf(history, partition).filter(
    (failure) =>
      countsAgainst(failure, partition) &&
      (when === 'running'
        ? failure.when === 'running'
        : failure.when !== 'running' && failure.at > formedAt),
  );
}

export function hasFormedSinceFailure(history: History, partition: string): boolean {
  const latest = failuresOf(history, partition).at(-1);
  return latest !== undefined && (history.formed[partition] ?? -Infinity) > latest.at;
}

/** The failure that began the quarantine, if that has turned out not to be the partition's fault. */
export function acquittalOf(history: History, past: PastQuarantine): Failure | undefined {
  return failuresOf(history, past.partition).find(
    (failure) => failure.uid === past.failure && !countsAgainst(failure, past.partition),
  );
}

/** The history with these fields laid over some of its failures. It is the same object if none is. */
export function amended(
  history: History,
  fieldsFor: (failure: Failure) => Partial<Failure> | false | undefined,
): History {
  const failures = history.failures.map((failure) => {
    const fields = fieldsFor(failure);
    return fields ? { ...failure, ...fields } : failure;
  });
  const isSame = failures.every((failure, at) => failure === history.failures[at]);
  return isSame ? history : { ...history, failures };
}

/** Adds it, or replaces the one of the same partition and failure. */
export function withPastQuarantine(history: History, past: PastQuarantine): History {
  const others = history.quarantines.filter((one) => quarantineId(one) !== quarantineId(past));
  return { ...history, quarantines: [...others, past].sort((a, b) => a.at - b.at) };
}

/**
 * What is stored, with the changes that led from `base` to `ours`. `base` is what was stored when
 * we last looked, so an entry that someone has edited or deleted since then stays that way.
 */
export function rebased(stored: History, base: History, ours: History): History {
  const list = <T extends { at: number }>(
    pick: (history: History) => T[],
    idOf: (entry: T) => string,
  ): T[] => {
    const byId = (history: History): Map<string, T> =>
      new Map(pick(history).map((entry) => [idOf(entry), entry]));
    const [result, before, after] = [byId(stored), byId(base), byId(ours)];
    for (const id of before.keys()) if (!after.has(id)) result.delete(id);
    for (const [id, entry] of after) {
      const isKept = !before.has(id) || (result.has(id) && entry !== before.get(id));
      if (isKept) result.set(id, { ...result.get(id), ...entry });
    }
    return [...result.values()].sort((a, b) => a.at - b.at);
  };
  const formed = { ...stored.formed };
  for (const [partition, at] of Object.entries(ours.formed))
    formed[partition] = Math.max(at, formed[partition] ?? at);
  return {
    failures: list(
      ({ failures }) => failures,
      ({ uid }) => uid,
    ),
    quarantines: list(({ quarantines }) => quarantines, quarantineId),
    formed,
    holds: list(
      ({ holds }) => holds,
      ({ cube }) => cube,
    ),
    downtimes: list(
      ({ downtimes }) => downtimes,
      ({ cube, at }) => `${cube} ${at}`,
    ),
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
  const over = history.downtimes.filter(({ until }) => until !== undefined && until > expiredAt);
  const kept = new Set(newestWithin(over, MOST_DOWNTIME_BYTES));
  return {
    holds: history.holds,
    downtimes: history.downtimes.filter((one) => one.until === undefined || kept.has(one)),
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

function quarantineId({ partition, failure }: PastQuarantine): string {
  return `${partition} ${failure}`;
}

function newestWithin<T extends object>(entries: T[], mostBytes: number): T[] {
  let bytes = 0;
  const newestLeftOut = entries.findLastIndex((entry) => {
    if (!sizes.has(entry)) sizes.set(entry, Buffer.byteLength(JSON.stringify(entry)));
    return (bytes += sizes.get(entry)!) > mostBytes;
  });
  return entries.slice(newestLeftOut + 1);
}
