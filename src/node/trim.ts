import { type Condition, findCondition, objectsIn, timeOf } from '../conditions/conditions.js';
import type { Node } from '../kube/types.js';
import { NODE_RESOURCES } from './resources.js';
import { parseQuantity, type Quantity } from './quantity.js';
import { partitionsOfNode } from './labels.js';
import { HOLD_KEY, QUARANTINED_UNTIL } from './quarantine-marks.js';

/** A Node as the caches hold it. Nothing in it changes with a heartbeat but the version. */
export interface TrimmedNode extends Node {
  /** When its Ready condition stopped being True. Undefined while it is, or if it has none. */
  notReadySince?: number;
  /** Its kubelet has stopped reporting. One that reports NotReady is alive, and is not silent. */
  isSilent?: boolean;
  /** How much it offers of each of `NODE_RESOURCES`. Undefined if it reports nothing. */
  allocatable?: Readonly<Record<string, number>>;
  /** From its labels. To build these keys on each look-up would be half the cost of a wide decision. */
  partitions?: readonly string[];
}

type WholeNode = Node & {
  status?: { conditions?: Condition[]; allocatable?: Record<string, Quantity> };
};

/** Neighbours in a list share most values, so a small pool finds nearly every repeat. */
const LARGEST_POOL = 4096;
const pool = new Map<string, unknown>();

function shared<T>(key: string, value: T): T {
  if (pool.size >= LARGEST_POOL) pool.clear();
  if (!pool.has(key)) pool.set(key, value);
  return pool.get(key) as T;
}

/**
 * Keeps what decides whether a pod may run there. Every label stays, since a pod may select any.
 * The result is too thin to patch from: read the Node whole first.
 */
export function trimNode({ metadata, spec, status }: WholeNode): TrimmedNode {
  const { name, uid, resourceVersion } = metadata;
  const labels = { ...metadata.labels };
  for (const [key, value] of Object.entries(labels))
    labels[key] = value === name ? name : shared(value, value);
  const scheduling = {
    taints: spec?.taints?.map(({ key, value, effect }) => ({ key, value, effect })),
    unschedulable: spec?.unschedulable,
  };
  const annotations = [QUARANTINED_UNTIL, HOLD_KEY].flatMap((key) => {
    const value = metadata.annotations?.[key];
    return value === undefined ? [] : [[key, value] as const];
  });
  const ready = findCondition(objectsIn(status?.conditions), 'Ready');
  const offered = status?.allocatable;
  const allocatable =
    offered &&
    Object.fromEntries(NODE_RESOURCES.map((name) => [name, parseQuantity(offered[name] ?? 0)]));
  return {
    metadata: {
      name,
      uid,
      resourceVersion,
      labels,
      annotations: annotations.length > 0 ? Object.fromEntries(annotations) : undefined,
    },
    // No label value begins with a brace, so this key cannot be one.
    spec: shared(JSON.stringify(scheduling), scheduling),
    notReadySince:
      ready && ready.status !== 'True' ? (timeOf(ready.lastTransitionTime) ?? 0) : undefined,
    isSilent: ready?.status === 'Unknown' || undefined,
    allocatable: allocatable && shared(JSON.stringify(allocatable), allocatable),
    partitions: partitionsOfNode({ metadata }).map((key) => shared(key, key)),
  };
}
