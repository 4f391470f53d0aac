import { resource } from '../kube/resources.js';
import type { KubeObject } from '../kube/types.js';
import {
  type Downtime,
  type Failure,
  type History,
  type Hold,
  NO_HISTORY,
  type PastQuarantine,
} from './decide/hardware/history.js';

export interface ConfigMap extends KubeObject {
  data?: Record<string, string>;
}

export const CONFIG_MAPS = resource<ConfigMap>('v1', 'ConfigMap', 'configmaps');
const KEY = 'history.json';
/** The order of a leader's entries is kept though its clock was this far ahead. */
const LARGEST_SKEW_MS = 10_000;

export interface StoredHistory extends History {
  /** `--failure-window`, so that a command leaves out what has expired though no controller runs. */
  windowMs?: number;
}

export function historyData(history: StoredHistory): Record<string, string> {
  return { [KEY]: JSON.stringify(history) };
}

/**
 * Undefined if it is not JSON. An entry that was damaged by hand is left out, and the rest kept. A
 * date in the future becomes `now`, or it would never expire and every later entry would follow it.
 */
export function readHistory(
  configMap: ConfigMap | undefined,
  now = Date.now(),
  longestQuarantineMs = Infinity,
): StoredHistory | undefined {
  let stored: Partial<StoredHistory> | null;
  try {
    stored = JSON.parse(configMap?.data?.[KEY] ?? 'null') as typeof stored;
  } catch {
    return undefined;
  }
  if (!stored) return NO_HISTORY;
  const clamped = (at: number, aheadMs = 0): number =>
    at > now + aheadMs + LARGEST_SKEW_MS ? now + aheadMs : at;
  const entries = <T extends { at: number; until?: number }>(
    list: T[] | undefined,
    isSound: (entry: T) => boolean,
    longestMs = 0,
  ): T[] =>
    (Array.isArray(list) ? list : [])
      .filter((entry) => entry && isTime(entry.at) && isSound(entry))
      .map((entry) => ({
        ...entry,
        at: clamped(entry.at),
        ...(isTime(entry.until) && { until: clamped(entry.until!, longestMs) }),
      }));
  const formed = Object.entries(stored.formed ?? {}).filter(([, at]) => isTime(at));
  return {
    windowMs: isTime(stored.windowMs) ? stored.windowMs : undefined,
    failures: entries(stored.failures, isFailure),
    quarantines: entries(stored.quarantines, isQuarantine, longestQuarantineMs),
    formed: Object.fromEntries(formed.map(([partition, at]) => [partition, clamped(at)])),
    holds: entries(stored.holds, isHold),
    downtimes: entries(stored.downtimes, isDowntime),
  };
}

function isFailure(failure: Failure): boolean {
  const { when, slice, uid, message, workload = '', cube = '', partitions, blame } = failure;
  return (
    areTexts(failure.pending ?? []) &&
    areTexts([when, slice, uid, message, workload, cube]) &&
    areTexts(partitions) &&
    (!blame || (areTexts(blame.partitions) && areTexts([blame.evidence])))
  );
}

function isQuarantine({ partition, until, cause, failure }: PastQuarantine): boolean {
  return isTime(until) && areTexts([partition, cause, failure]);
}

function isHold({ cube, reason, nodes }: Hold): boolean {
  return areTexts([cube, reason]) && areTexts(nodes);
}

function isDowntime({ cube, at, until = at }: Downtime): boolean {
  return isTime(until) && areTexts([cube]);
}

function isTime(value: unknown): boolean {
  return typeof value === 'number' && !Number.isNaN(new Date(value).getTime());
}

function areTexts(list: unknown): boolean {
  return Array.isArray(list) && list.every((item) => typeof item === 'string');
}
