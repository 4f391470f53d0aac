import type { KubeObject } from '../../../kube/types.js';
import { hostnameOf, partitionIdOf, partitionStateOf } from '../../../node/labels.js';
import type { TrimmedNode } from '../../../node/trim.js';
import { createdAt, describeState, readyCondition } from '../../../slice/phase.js';
import { CUBE, PARTITION_SHAPES } from '../../../slice/shape.js';
import { partitionsOfSlice, type Slice } from '../../../slice/slice.js';
import { printable } from '../../../text/terminal.js';
import { cutToBytes } from '../../../text/wording.js';
import {
  type Blame,
  type Failure,
  failuresAgainst,
  type History,
  isFaultOf,
  isUnexplained,
  parsePartitionKey,
} from './history.js';
import { nodesUnder } from '../occupancy.js';
import type { ClusterIndex } from '../snapshot.js';

/** A Slice's failure, with the cluster as it was at that moment. */
export interface Incident extends Pick<Failure, 'at' | 'when' | 'workload'> {
  slice: Slice;
  cluster: ClusterIndex;
  /** How many Slices in the fleet are still ready. */
  readySlices: number;
}

const UNUSABLE: unknown[] = ['UNHEALTHY', 'INCOMPLETE'];
const MOST_MESSAGE_BYTES = 512;
const FLEET_FAULT_SPAN_MS = 60_000;
const FEWEST_IN_FLEET_FAULT = 3;

/** Adds a failure, with whatever it reveals about itself and about earlier ones. */
export function withFailure(history: History, incident: Incident): History {
  const { at, when, workload, slice, cluster } = incident;
  const { name, uid } = slice.metadata;
  if (history.failures.some((failure) => failure.uid === uid)) return history;
  const partitions = partitionsOfSlice(slice.spec);
  const [node] = partitions[0]?.startsWith(CUBE) ? [] : nodesUnder(cluster, slice.spec);
  const cube = node && partitionIdOf(node, CUBE);
  const message = cutToBytes(printable(describeState(slice)), MOST_MESSAGE_BYTES);
  const failure: Failure = { at, when, slice: name, uid, workload, message, partitions, cube };
  const added = { ...history, failures: [...history.failures, failure] };

  const together = fleetFault(added, incident);
  if (together.length > 0) return amended(added, together, { fleetWide: true });
  const direct = directEvidence(incident);
  if (direct) return amended(added, [failure], { blame: direct });
  const inferred = inferredBlame(added, failure);
  if (!inferred) return added;
  // The culprit also accounts for its earlier failures, which clears the cubes that shared them.
  return inferred.partitions.length > 1
    ? amended(added, [failure], { blame: inferred })
    : amended(added, unexplainedOn(added, inferred.partitions[0]!, when), { blame: inferred });
}

/** Evidence that fits every partition of a Slice, or none, says nothing about which one failed. */
function pointingAt(
  all: string[],
  evidence: string,
  fits: (partition: string) => boolean,
): Blame | undefined {
  const partitions = all.filter(fits);
  return partitions.length > 0 && partitions.length < all.length
    ? { partitions, evidence }
    : undefined;
}

function directEvidence({ slice, cluster }: Incident): Blame | undefined {
  const all = partitionsOfSlice(slice.spec);
  const words = new Set(readyCondition(slice)?.message?.match(/\w(?:[\w.-]*\w)?/g));
  const hasNode = (fits: (node: TrimmedNode) => unknown) => (partition: string) =>
    cluster.nodesIn(partition).some(fits);
  const hasNamedNode = hasNode(
    (node) => words.has(node.metadata.name) || words.has(hostnameOf(node) ?? ''),
  );
  return (
    pointingAt(
      all,
      "GKE's message names it",
      (partition) => words.has(parsePartitionKey(partition).id) || hasNamedNode(partition),
    ) ??
    pointingAt(all, 'GKE labelled it UNHEALTHY or INCOMPLETE', hasNode(unusableLabelOf)) ??
    pointingAt(
      all,
      'one of its nodes was NotReady',
      hasNode(({ notReadySince }) => notReadySince !== undefined),
    )
  );
}

/** The largest of the Node's partitions that GKE calls unusable, as `a 2x2x4 partition UNHEALTHY`. */
export function unusableLabelOf(node: KubeObject): string | undefined {
  const shape = PARTITION_SHAPES.findLast((one) => UNUSABLE.includes(partitionStateOf(node, one)));
  return shape && `a ${shape} partition ${partitionStateOf(node, shape)}`;
}

function inferredBlame(history: History, { when, partitions }: Failure): Blame | undefined {
  if (when === 'probe') return { partitions, evidence: 'it then failed a probe by itself' };
  const against = (partition: string): Failure[] => failuresAgainst(history, partition, when);
  if (when === 'forming')
    return pointingAt(partitions, 'it had already failed to form by itself', (partition) =>
      against(partition).some((earlier) => isFaultOf(earlier, partition)),
    );
  // A cube that fails only under a job passes its probe, so nothing but the count can single it out.
  const counts = new Map(partitions.map((partition) => [partition, against(partition).length]));
  const most = Math.max(...counts.values());
  const blame = pointingAt(
    partitions,
    'it failed under more jobs than the other cubes of the Slice',
    (partition) => counts.get(partition) === most,
  );
  return blame?.partitions.length === 1 ? blame : undefined;
}

/** A failed probe accounts for all since the cube last formed, a failure under a job included. */
function unexplainedOn(history: History, partition: string, when: Failure['when']): Failure[] {
  const formedAt = history.formed[partition] ?? -Infinity;
  const underJobs =
    when === 'probe'
      ? failuresAgainst(history, partition, 'running').filter(({ at }) => at > formedAt)
      : [];
  return [...failuresAgainst(history, partition, when), ...underJobs].filter(isUnexplained);
}

/**
 * The failures of running Slices that make up a fault of the whole fleet, if this one is part of
 * one: several within a minute, on separate cubes, that are more than the Slices that stayed up.
 */
function fleetFault({ failures }: History, { at, when, slice, readySlices }: Incident): Failure[] {
  if (when !== 'running') return [];
  const since = Math.max(at - FLEET_FAULT_SPAN_MS, createdAt(slice));
  const together = failures.filter((one) => one.when === 'running' && one.at >= since);
  const seen = new Set<string>();
  const separate = together.filter(({ partitions, cube }) => {
    const cubes = cube ? [cube] : partitions.map((partition) => parsePartitionKey(partition).id);
    const isSeparate = !cubes.some((id) => seen.has(id));
    for (const id of cubes) seen.add(id);
    return isSeparate;
  });
  return separate.length >= FEWEST_IN_FLEET_FAULT && together.length > readySlices ? together : [];
}

function amended(history: History, which: Failure[], fields: Partial<Failure>): History {
  const failures = history.failures.map((one) =>
    which.includes(one) ? { ...one, ...fields } : one,
  );
  return { ...history, failures };
}
