import { unusableLabelOf } from '../../admission/decide/hardware/blame.js';
import { type Failure, type History, isFaultOf } from '../../admission/decide/hardware/history.js';
import { timestamp } from '../../conditions/conditions.js';
import { BLOCK_LABEL, partitionsOfNode } from '../../node/labels.js';
import {
  hasQuarantineMarks,
  isHeld,
  isSuspect,
  quarantinedUntil,
} from '../../node/quarantine-marks.js';
import { CUBE, partitionKey } from '../../slice/shape.js';
import { counted } from '../../text/wording.js';
import { stampOf } from '../inspect/time.js';
import type { CubeNode, Survey } from './survey.js';

// These types are the output of `cubes -o json`: see docs/cubes.md.

/** Worst first. */
const STATES = ['quarantined', 'unhealthy', 'probing', 'held', 'missing', 'in-service'] as const;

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
  fault: 'this-cube' | 'unknown' | 'another-cube' | 'fleet';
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

const NODES_IN_A_CUBE = 16;

export function cubesNeedingAttention(survey: Survey): CubeRow[] {
  return [...survey.cubes.keys()]
    .map((id) => cubeRow(id, survey))
    .filter((row) => row.lastFailure || !['in-service', 'missing'].includes(row.state))
    .sort(
      (a, b) =>
        STATES.indexOf(a.state) - STATES.indexOf(b.state) ||
        b.failures - a.failures ||
        b.sharedFailures - a.sharedFailures ||
        a.id.localeCompare(b.id, 'en', { numeric: true }),
    );
}

export function cubeRow(id: string, { cubes, history }: Survey): CubeRow {
  const nodes = cubes.get(id)!;
  const against = failureRows(id, history).filter(({ fault }) =>
    ['this-cube', 'unknown'].includes(fault),
  );
  const own = against.filter(({ fault }) => fault === 'this-cube');
  const findings = findingsOn(nodes);
  const ends = nodes.flatMap((node) => quarantinedUntil(node) ?? []);
  return {
    id,
    block: nodes[0]?.metadata.labels?.[BLOCK_LABEL] ?? null,
    state: findings[0]?.state ?? 'in-service',
    reasons: findings.map(({ reason }) => reason),
    until: stampOf(ends.length > 0 ? Math.max(...ends) : undefined),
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
  if (isFaultOf(failure, partition)) return 'this-cube';
  return failure.blame ? 'another-cube' : 'unknown';
}

/** Worst first. */
function findingsOn(nodes: CubeNode[]): { state: CubeRow['state']; reason: string }[] {
  if (nodes.length === 0)
    return [{ state: 'missing', reason: 'none of its nodes is in the cluster' }];
  const some = (fits: (node: CubeNode) => unknown, what: string): string | undefined => {
    const count = nodes.filter(fits).length;
    return count > 0 ? `${counted(count, 'node')} ${what}` : undefined;
  };
  const label = nodes.map(unusableLabelOf).find(Boolean);
  // A cube that has no smaller partitions may be a test cluster's, on any number of nodes.
  const lacking = partitionsOfNode(nodes[0]!).length > 1 ? NODES_IN_A_CUBE - nodes.length : 0;
  const why = nodes.find(isHeld)?.holdReason;
  const findings: [CubeRow['state'], string | undefined][] = [
    ['quarantined', some((node) => hasQuarantineMarks(node) && !isSuspect(node), 'in quarantine')],
    ['unhealthy', label && `GKE labels ${label}`],
    ['unhealthy', some((node) => node.notReadySince !== undefined, 'NotReady')],
    ['unhealthy', lacking > 0 ? `${counted(lacking, 'node')} missing` : undefined],
    ['probing', some(isSuspect, 'held for a probe')],
    ['held', some(isHeld, why ? `held: ${why}` : 'held')],
    ['held', some((node) => node.spec?.unschedulable, 'cordoned')],
  ];
  return findings.flatMap(([state, reason]) => (reason ? [{ state, reason }] : []));
}
