import * as z from 'zod/mini';
import { isAdmitted, reservedAt, stageOf } from '../../../workload/lifecycle.js';
import { withAnnotation, type Workload } from '../../../workload/workload.js';

/** On a running Workload: what has happened to its replicas, which no other object shows. */
export const RECORD_ANNOTATION = 'slicegate.dev/replicas';

/** Each step of a repair, in words that follow "slicegate is". */
export const REPAIR_STEPS = {
  Dismantling: 'dismantling the failed Slice',
  WaitingForNodes: 'waiting for usable nodes',
  Moving: 'moving it to spare partitions',
  Forming: 'forming a new Slice',
  RestartingPods: 'waiting for its pods to be replaced',
} as const;
export type RepairStep = keyof typeof REPAIR_STEPS;

const texts = z.array(z.string());
/** Whoever may edit the Workload can write any number, and one that is no date must not be printed. */
const time = z.number().check(z.gte(0), z.lte(1e14));
const repair = z.object({
  /** The digest of the replica's hosts in the assignment. */
  hosts: z.string(),
  /** The name of the Slice that was lost, and what happened to it. */
  slice: z.string(),
  cause: z.string(),
  /** A finished replica was restarted, and needs its Slice back. Nothing has failed. */
  isRestart: z.optional(z.boolean()),
  step: z.enum(Object.keys(REPAIR_STEPS) as [RepairStep]),
  /** Times are milliseconds since the epoch. Only a repair that has succeeded has an end. */
  startedAt: time,
  endedAt: z.optional(time),
  /** The replica's consecutive failures, which may span several repairs, and the last one's time. */
  failures: z.number(),
  failedAt: time,
  /** The UIDs of the last Slice that was given up, and of the last new one that was seen ready. */
  failedUid: z.optional(z.string()),
  formedUid: z.optional(z.string()),
  /** That Slice was given up though GKE had not failed it, so its pods may be training. */
  wasWorking: z.optional(z.boolean()),
  /** Its name, if GKE blamed one of its partitions, whose label is then awaited. */
  blamed: z.optional(z.string()),
  /** Since when the replica has had no nodes to go to. */
  nodelessSince: z.optional(time),
  /** A move whose assignment is not rewritten yet. `to` gives a partition id for some positions. */
  move: z.optional(
    z.object({ hosts: z.string(), to: z.record(z.string(), z.string()), at: z.optional(time) }),
  ),
  /** The `at` of its last move that was made, which is when that was announced. */
  movedAt: z.optional(time),
  /** The keys of the partitions that the replica holds though Kueue may think them free. */
  taken: texts,
  /** The digests of the hosts that it has left, and the ids of partitions that kept failing. */
  formerHosts: texts,
  suspects: texts,
  /** How many pods must come back. It is set once the old ones have been deleted. */
  awaitedPods: z.optional(z.number()),
  /** Since when some of them have been missing with no old pod left, in a pod set whose repairs take turns. */
  podsDueSince: z.optional(time),
  /** How often pods were deleted again because Kueue had sent them to the wrong hosts. */
  misplacements: z.optional(z.number()),
});
const record = z.object({
  /** A record of another reservation counts as empty. */
  reservedAt: z.number(),
  /** The digests of the hosts of replicas whose pods have all succeeded. */
  finished: texts,
  repairs: z.array(repair),
});

export type Repair = z.infer<typeof repair>;
export type ReplicaRecord = Omit<z.infer<typeof record>, 'reservedAt'>;

export const EMPTY_RECORD: ReplicaRecord = { finished: [], repairs: [] };

/** A cached Workload never changes, and one decision asks for its record many times. */
const parsed = new WeakMap<Workload, ReplicaRecord>();

/** The record of the present reservation. One that cannot be read counts as empty. */
export function recordOf(workload: Workload): ReplicaRecord {
  const text = workload.metadata.annotations?.[RECORD_ANNOTATION];
  if (text === undefined) return EMPTY_RECORD;
  if (!parsed.has(workload)) parsed.set(workload, parse(text, workload));
  return parsed.get(workload)!;
}

function parse(text: string, workload: Workload): ReplicaRecord {
  try {
    const { reservedAt: stamp, ...stored } = z.parse(record, JSON.parse(text));
    return stamp === reservedAt(workload) ? stored : EMPTY_RECORD;
  } catch {
    return EMPTY_RECORD;
  }
}

/** The annotation's value. The schema puts the fields in one order, so equal records read the same. */
export function textOf(
  workload: Workload,
  { finished, repairs }: ReplicaRecord,
): string | undefined {
  if (finished.length === 0 && repairs.length === 0) return undefined;
  return JSON.stringify(z.parse(record, { reservedAt: reservedAt(workload), finished, repairs }));
}

export function storesRecord(workload: Workload, wanted: ReplicaRecord): boolean {
  return workload.metadata.annotations?.[RECORD_ANNOTATION] === textOf(workload, wanted);
}

export function withRecord(workload: Workload, wanted: ReplicaRecord): Workload {
  return withAnnotation(workload, RECORD_ANNOTATION, textOf(workload, wanted));
}

export function isOpen({ endedAt }: Repair): boolean {
  return endedAt === undefined;
}

export function hasMoved({ formerHosts }: Repair): boolean {
  return formerHosts.length > 0;
}

/** By their digest, since when a replica has had the hosts of a move. An older record has only its last failure. */
export function moveTimesIn({ repairs }: ReplicaRecord): Map<string | undefined, number> {
  const times = new Map<string | undefined, number>();
  for (const repair of repairs) {
    const { hosts, move, movedAt, failedAt } = repair;
    if (hasMoved(repair)) times.set(hosts, movedAt ?? failedAt);
    if (move) times.set(move.hosts, move.at ?? failedAt);
  }
  return times;
}

/** The repairs of a running Workload: those under way, and each other replica's last one. */
export function repairsOf(workload: Workload): Repair[] {
  const isRunning =
    workload.metadata.annotations?.[RECORD_ANNOTATION] &&
    stageOf(workload) === 'reserved' &&
    isAdmitted(workload);
  return isRunning ? recordOf(workload).repairs : [];
}

/** It is the Workload's own word, and counts only for partitions that its assignment has too. */
export function partitionsTakenBy(workload: Workload): string[] {
  return repairsOf(workload).flatMap(({ taken }) => taken);
}

/** Every digest of hosts that the record explains, whether or not a replica is on them now. */
export function knownHosts({ finished, repairs }: ReplicaRecord): Set<string | undefined> {
  return new Set([
    ...finished,
    ...repairs.flatMap(({ hosts, move, formerHosts }) => [
      hosts,
      move?.hosts ?? hosts,
      ...formerHosts,
    ]),
  ]);
}

export function describeRepair({ slice, cause, step }: Repair): string {
  return `Repairing ${slice} (${cause}): slicegate is ${REPAIR_STEPS[step]}`;
}
