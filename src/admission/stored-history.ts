import { resource } from '../kube/resources.js';
import type { KubeObject } from '../kube/types.js';
import {
  type Failure,
  type History,
  NO_HISTORY,
  type PastQuarantine,
} from './decide/hardware/history.js';

export interface ConfigMap extends KubeObject {
  data?: Record<string, string>;
}

export const CONFIG_MAPS = resource<ConfigMap>('v1', 'ConfigMap', 'configmaps');
const KEY = 'history.json';

export interface StoredHistory extends History {
  /** `--failure-window`, so that a command leaves out what has expired though no controller runs. */
  windowMs?: number;
}

export function historyData(history: StoredHistory): Record<string, string> {
  return { [KEY]: JSON.stringify(history) };
}

/** Undefined if it is not JSON. An entry that was damaged by hand is left out, and the rest kept. */
export function readHistory(configMap: ConfigMap | undefined): StoredHistory | undefined {
  let stored: Partial<StoredHistory> | null;
  try {
    stored = JSON.parse(configMap?.data?.[KEY] ?? 'null') as typeof stored;
  } catch {
    return undefined;
  }
  if (!stored) return NO_HISTORY;
  return {
    windowMs: isTime(stored.windowMs) ? stored.windowMs : undefined,
    failures: listOf(stored.failures).filter(isFailure),
    quarantines: listOf(stored.quarantines).filter(isQuarantine),
    formed: Object.fromEntries(Object.entries(stored.formed ?? {}).filter(([, at]) => isTime(at))),
  };
}

function isFailure(failure: Failure): boolean {
  const { at, when, slice, uid, message, workload = '', cube = '', partitions, blame } = failure;
  return (
    isTime(at) &&
    areTexts([when, slice, uid, message, workload, cube]) &&
    areTexts(partitions) &&
    (!blame || (areTexts(blame.partitions) && areTexts([blame.evidence])))
  );
}

function isQuarantine({ partition, at, until, cause, failure }: PastQuarantine): boolean {
  return isTime(at) && isTime(until) && areTexts([partition, cause, failure]);
}

function listOf<T>(list: T[] | undefined): T[] {
  return Array.isArray(list) ? list.filter(Boolean) : [];
}

function isTime(value: unknown): boolean {
  return typeof value === 'number' && !Number.isNaN(new Date(value).getTime());
}

function areTexts(list: unknown): boolean {
  return Array.isArray(list) && list.every((item) => typeof item === 'string');
}
