import { isDeepStrictEqual } from 'node:util';
import type { Policy } from '../../../config/policy.js';
import { holdReasonOf, isHeld, markOf } from '../../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../../node/trim.js';
import { CUBE, partitionKey } from '../../../slice/shape.js';
import { hashOfSet } from '../../../slice/slice.js';
import { cutToBytes } from '../../../text/wording.js';
import { earliest } from '../plan.js';
import type { Downtime, Hold } from './history.js';
import type { HardwareSnapshot, Marking, Steps } from './plan.js';

/** These keep what does not expire within a third of the ConfigMap. */
const MOST_HOLDS = 256;
const MOST_REASON_BYTES = 256;
const MOST_OPEN_DOWNTIMES = 2000;
const DIGEST_LENGTH = 8;
/** The Nodes of a new cube do not all appear at once. */
const SHORTEST_DOWNTIME_MS = 1000;

/** Remembers each hold, and puts it on the Nodes that join its cube later. */
export function carryHolds(snapshot: HardwareSnapshot): Steps {
  const { history, cluster, now } = snapshot;
  if (!snapshot.isHistoryLoaded) return {};
  const stored = new Map(history.holds.map((hold) => [hold.cube, hold]));
  const holds: Hold[] = [];
  const markings: Marking[] = [];
  for (const cube of new Set([...stored.keys(), ...snapshot.troubledCubes])) {
    const nodes = cluster.nodesIn(partitionKey(CUBE, cube));
    const hold = stored.get(cube);
    const held = nodes.filter(isHeld);
    if (!hold && held.length === 0) continue;
    const reached = nodes.filter(
      (node) => !hold || isHeld(node) || hold.nodes.includes(digestOf(node)),
    );
    // Nodes that were held and are not any more have been released.
    if ((held.length === 0 && reached.length > 0) || holds.length >= MOST_HOLDS) continue;
    // A Node that joined later never had the reason, so its lack of one changes nothing.
    const giver = held.find((node) => holdReasonOf(node) || markOf(node) !== 'held');
    const reason = (giver && holdReasonOf(giver)) ?? hold?.reason ?? '';
    const current = {
      cube,
      at: hold?.at ?? now,
      reason: cutToBytes(reason, MOST_REASON_BYTES),
      nodes: reached.map(digestOf).sort(),
    };
    holds.push(isDeepStrictEqual(hold, current) ? hold! : current);
    for (const node of nodes.filter((one) => !reached.includes(one)))
      markings.push({ node, mark: 'held', cause: `cube ${cube} was held before this Node joined` });
  }
  return { markings, history: isSame(holds, history.holds) ? history : { ...history, holds } };
}

/** Notes when each cube goes out of service, and when it is back. */
export function recordDowntime(snapshot: HardwareSnapshot, policy: Policy): Steps {
  const { history, cluster, now } = snapshot;
  if (!snapshot.isHistoryLoaded) return {};
  const unrecorded = new Set(snapshot.troubledCubes);
  const held = new Set(history.holds.map(({ cube }) => cube));
  const isGone = (cube: string): boolean => cluster.nodesIn(partitionKey(CUBE, cube)).length === 0;
  const forgetAt: number[] = [];
  const downtimes = history.downtimes.flatMap((one): Downtime[] => {
    const { cube, at, until } = one;
    if (until !== undefined) return [one];
    if (unrecorded.delete(cube) || (held.has(cube) && isGone(cube))) return [one];
    if (!isGone(cube)) return now < at + SHORTEST_DOWNTIME_MS ? [] : [{ cube, at, until: now }];
    // A cube whose Nodes stay away may have left the fleet for good.
    if (now >= at + policy.failureWindowMs) return [];
    forgetAt.push(at + policy.failureWindowMs);
    return [one];
  });
  const room = MOST_OPEN_DOWNTIMES - downtimes.filter(({ until }) => until === undefined).length;
  for (const cube of [...unrecorded].slice(0, Math.max(0, room))) downtimes.push({ cube, at: now });
  return {
    history: isSame(downtimes, history.downtimes) ? history : { ...history, downtimes },
    wakeAt: earliest(forgetAt),
  };
}

function digestOf({ metadata }: TrimmedNode): string {
  return hashOfSet([metadata.uid]).slice(0, DIGEST_LENGTH);
}

function isSame<T>(a: T[], b: T[]): boolean {
  return a.length === b.length && a.every((entry, at) => entry === b[at]);
}
