import { type Failure, type History, isFaultOf } from '../../admission/decide/hardware/history.js';
import { timestamp } from '../../conditions/conditions.js';
import { BLOCK_LABEL, partitionsOfNode } from '../../node/labels.js';
import { maintenanceScheduledAt } from '../../node/maintenance.js';
import { holdReasonOf, isDrained, quarantinedUntil } from '../../node/quarantine-marks.js';
import {
  type Cause,
  CAUSE_ORDER,
  judgeCube,
  type JudgedCube,
  OUTAGES,
} from '../../node/trouble.js';
import { CUBE, partitionKey } from '../../slice/shape.js';
import { counted } from '../../text/wording.js';
import { stampOf } from '../inspect/time.js';
import type { Survey } from './survey.js';

// These types are the output of `cubes -o json`: see docs/reference/cubes.md.

/** Worst first. */
const STATES = [...OUTAGES, 'missing', 'in-service'] as const;

export interface FailureRow {
  at: string;
  when: Failure['when'];
  slice: string;
  workload: string | null;
  message: string;
  /** The Slice's partition in this cube, as `shape/id`. */
  partition: string;
  /** How many partitions the Slice had. */
  partitions: number;
  fault: 'this-cube' | 'unknown' | 'another-cube' | 'fleet' | 'maintenance';
  evidence: string | null;
}

export interface CubeRow {
  id: string;
  block: string | null;
  state: (typeof STATES)[number];
  /** Each reason why it is out of service. */
  reasons: string[];
  /** When its quarantine ends, or its hold for a probe. */
  until: string | null;
  /** The earliest maintenance that GKE has scheduled on one of its nodes. */
  maintenanceAt: string | null;
  /** For how long of the window any of its nodes was out of service. */
  outOfServiceSeconds: number | null;
  /** Those that it is to blame for. */
  failures: number;
  /** Those in which it is one of several suspects. */
  sharedFailures: number;
  lastFailure: FailureRow | null;
}

export interface QuarantineRow {
  at: string;
  until: string;
  cause: string;
}

/** A cube that is back in service is not listed for less. */
const NOTABLE_DOWNTIME_SECONDS = 300;

export function cubesNeedingAttention(survey: Survey): CubeRow[] {
  return [...survey.cubes.keys()]
    .map((id) => cubeRow(id, survey))
    .filter(
      (row) =>
        !['in-service', 'missing'].includes(row.state) ||
        (row.lastFailure ?? row.maintenanceAt) !== null ||
        (row.outOfServiceSeconds ?? 0) >= NOTABLE_DOWNTIME_SECONDS,
    )
    .sort(
      (a, b) =>
        STATES.indexOf(a.state) - STATES.indexOf(b.state) ||
        b.failures - a.failures ||
        b.sharedFailures - a.sharedFailures ||
        a.id.localeCompare(b.id, 'en', { numeric: true }),
    );
}

export function cubeRow(id: string, survey: Survey): CubeRow {
  const { cubes, history } = survey;
  const nodes = cubes.get(id)!;
  const against = failureRows(id, history).filter(({ fault }) =>
    ['this-cube', 'unknown'].includes(fault),
  );
  const own = against.filter(({ fault }) => fault === 'this-cube');
  const cube = judgeCube(nodes);
  const hold = history.holds.find((one) => one.cube === id);
  const scheduled = nodes.flatMap((node) => maintenanceScheduledAt(node) ?? []);
  const ends = nodes.flatMap((node) => quarantinedUntil(node) ?? []);
  return {
    id,
    block: nodes[0]?.metadata.labels?.[BLOCK_LABEL] ?? null,
    state: nodes.length > 0 ? (cube.outage ?? 'in-service') : hold ? 'held' : 'missing',
    reasons: reasonsFor(cube, hold?.reason),
    until: stampOf(ends.length > 0 ? Math.max(...ends) : undefined),
    maintenanceAt: stampOf(scheduled.length > 0 ? Math.min(...scheduled) : undefined),
    outOfServiceSeconds: secondsOutOfService(id, survey),
    failures: own.length,
    sharedFailures: against.length - own.length,
    lastFailure: own[0] ?? against[0] ?? null,
  };
}

/** Newest first. */
export function failureRows(id: string, history: History): FailureRow[] {
  return history.failures.toReversed().flatMap((failure) => {
    const { at, when, slice, workload = null, message, partitions, cube, blame } = failure;
    const partition =
      cube === id ? partitions[0] : partitions.find((key) => key === partitionKey(CUBE, id));
    if (!partition) return [];
    return {
      at: timestamp(at),
      when,
      slice,
      workload,
      message,
      partition,
      partitions: partitions.length,
      fault: faultIn(failure, partition),
      evidence: blame?.evidence ?? null,
    };
  });
}

/** Newest first. */
export function quarantineRows(id: string, { cubes, history }: Survey): QuarantineRow[] {
  const partitions = new Set([partitionKey(CUBE, id), ...cubes.get(id)!.flatMap(partitionsOfNode)]);
  return history.quarantines
    .filter(({ partition }) => partitions.has(partition))
    .reverse()
    .map(({ at, until, cause }) => ({ at: timestamp(at), until: timestamp(until), cause }));
}

function faultIn(failure: Failure, partition: string): FailureRow['fault'] {
  if (failure.fleetWide) return 'fleet';
  if (failure.maintenance) return 'maintenance';
  if (isFaultOf(failure, partition)) return 'this-cube';
  return failure.blame ? 'another-cube' : 'unknown';
}

function secondsOutOfService(id: string, { history, windowSeconds, now }: Survey): number | null {
  if (windowSeconds === null) return null;
  let [countedTo, ms] = [now - windowSeconds * 1000, 0];
  for (const { cube, at, until = now } of history.downtimes) {
    if (cube !== id) continue;
    ms += Math.max(0, until - Math.max(at, countedTo));
    countedTo = Math.max(countedTo, until);
  }
  return Math.round(ms / 1000);
}

/** Worst first. `storedReason` is that of a hold whose own Nodes may have been replaced. */
function reasonsFor({ nodes, missingNodes }: JudgedCube, storedReason?: string): string[] {
  const why = nodes.map(({ node }) => holdReasonOf(node)).find(Boolean) ?? storedReason;
  const verb = nodes.some(({ node }) => isDrained(node)) ? 'drained' : 'held';
  const held = why ? `${verb}: ${why}` : verb;
  if (nodes.length === 0)
    return ['none of its nodes is in the cluster', ...(storedReason === undefined ? [] : [held])];
  const reasonFor = (cause: Cause): string[] => {
    const found = nodes.flatMap(({ node, troubles }) =>
      troubles.filter((one) => one.cause === cause).map(({ detail }) => ({ node, detail })),
    );
    if (!found[0]) return [];
    const [some, { node, detail }] = [counted(found.length, 'node'), found[0]];
    const reasons: Record<Cause, string> = {
      quarantine: `${some} in quarantine`,
      label: `GKE labels ${detail}`,
      'not-ready': `${some} NotReady`,
      unfit: `${some} unfit for pods: ${node.metadata.name} ${detail}`,
      suspect: `${some} held for a probe`,
      hold: `${some} ${held}`,
      maintenance: `${some} under GKE's maintenance`,
      cordon: `${some} cordoned`,
    };
    return [reasons[cause]];
  };
  const missing = missingNodes > 0 ? [`${counted(missingNodes, 'node')} missing`] : [];
  return CAUSE_ORDER.flatMap((cause) => [
    ...reasonFor(cause),
    ...(cause === 'unfit' ? missing : []),
  ]);
}
