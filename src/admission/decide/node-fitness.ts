import type { Policy } from '../../config/policy.js';
import { type Constraints, type Unfitness, unfitnessOf } from '../../node/fitness.js';
import { whyVacate } from '../../node/maintenance.js';
import type { TrimmedNode } from '../../node/trim.js';
import { CHIPS_ON_A_HOST } from '../../slice/shape.js';
import { assignmentOf } from '../../workload/assignment.js';
import type { Demand } from '../../workload/demands.js';
import { tpusPerPod } from '../../workload/pod-template.js';
import type { PodSet, Workload } from '../../workload/workload.js';
import { deadlineAfter, type Read } from './plan.js';
import { hostnamesOf, type Replica } from './replicas/replica.js';
import type { WorkloadSnapshot } from './snapshot.js';
import { type NodeFinding, wantedBy } from './wanted.js';

/** Forming may restart a node, so NotReady counts only after this long. */
const NOT_READY_GRACE_MS = 30_000;

export interface UnfitNode extends NodeFinding {
  cause: Unfitness['cause'];
  /** Until then the Node may be passing through the state. */
  countsFrom: number;
}

function flavorsOf(workload: Workload, podSet: PodSet): string[] {
  return [...new Set(Object.values(assignmentOf(workload, podSet.name)?.flavors ?? {}))];
}

/** The read that tells what the flavors add to these pod sets' pods. */
export function flavorRead(workload: Workload, podSets: PodSet[]): Read & { names: string[] } {
  const names = podSets.flatMap((podSet) => flavorsOf(workload, podSet));
  return { kind: 'queue-objects', of: 'flavor', names: [...new Set(names)] };
}

/**
 * What the scheduler will hold against a Node for these pods, with the tolerations that flavors and
 * admission checks add. A flavor that is still unread adds none, so a taint that it tolerates shows
 * as a finding until `flavorRead` has been made. `otherFlavor` stands in for the assigned ones.
 */
export function constraintsOf(
  { workload, cluster }: WorkloadSnapshot,
  podSet: PodSet,
  otherFlavor?: string,
): Constraints & { flavorLabels: Record<string, string> } {
  const names = otherFlavor ? [otherFlavor] : flavorsOf(workload, podSet);
  const flavors = names.map((name) => cluster.queueObject('flavor', name));
  const specs = flavors.flatMap((flavor) => (typeof flavor === 'object' && flavor.spec) || []);
  const updates = (workload.status?.admissionChecks ?? [])
    .flatMap(({ podSetUpdates }) => podSetUpdates ?? [])
    .filter(({ name }) => name === podSet.name);
  const { nodeSelector, affinity, tolerations = [] } = podSet.template?.spec ?? {};
  return {
    nodeSelector,
    affinity,
    chips: tpusPerPod(podSet.template?.spec) > 0 ? CHIPS_ON_A_HOST : 0,
    tolerations: [
      ...tolerations,
      ...[...specs, ...updates].flatMap((added) => added.tolerations ?? []),
    ],
    hasUnknownTolerations: flavors.includes('unreadable'),
    flavorLabels: Object.fromEntries(
      specs.flatMap(({ nodeLabels = {} }) => Object.entries(nodeLabels)),
    ),
  };
}

/** In a group of a leader and its workers, nearly every host is a worker's. */
export function workersOf({ members }: Demand): PodSet {
  return members.at(-1)!.podSet;
}

export function findingOn(
  hostname: string,
  node: TrimmedNode,
  constraints: Constraints,
): UnfitNode | undefined {
  const { cause, detail } = unfitnessOf(node, constraints) ?? {};
  if (!cause) return undefined;
  const countsFrom =
    cause === 'not-ready' ? deadlineAfter(node.notReadySince!, NOT_READY_GRACE_MS) : 0;
  return { message: `Node ${hostname} ${detail}`, hostnames: [hostname], cause, countsFrom };
}

/** The Nodes under these replicas that cannot take their pods. One that is gone is not listed. */
export function unfitNodes(snapshot: WorkloadSnapshot, replicas: Replica[]): UnfitNode[] {
  const demands = new Set(replicas.map(({ demand }) => demand));
  const constraints = new Map(
    [...demands].map((demand) => [demand, constraintsOf(snapshot, workersOf(demand))]),
  );
  const unfit: UnfitNode[] = [];
  for (const { demand, placement } of replicas) {
    for (const hostname of hostnamesOf(placement)) {
      const node = snapshot.cluster.nodeByHostname(hostname);
      const finding = node && findingOn(hostname, node, constraints.get(demand)!);
      if (finding) unfit.push(finding);
    }
  }
  return unfit;
}

/** One real finding is enough for a Retry. Reading more at once only saves rounds when the cache lags. */
export const MOST_FINDINGS_CONFIRMED = 64;

/** The live reads that show these findings to be true. */
export function evidenceFor(
  findings: (NodeFinding & { cause?: string })[],
  workload: Workload,
): Read[] {
  const hostnames = findings.slice(0, MOST_FINDINGS_CONFIRMED).flatMap((one) => one.hostnames);
  const dependsOnFlavor = findings.some(({ cause }) => cause === 'taint');
  return [
    { kind: 'nodes', hostnames },
    ...(dependsOnFlavor ? [flavorRead(workload, workload.spec.podSets)] : []),
  ];
}

/** A Node can be found wanting in several ways, and counts once. */
export function describeFindings([first, ...rest]: NodeFinding[]): string {
  const others = new Set(rest.map(({ hostnames, message }) => hostnames.join() || message));
  others.delete(first!.hostnames.join() || first!.message);
  return first!.message + (others.size > 0 ? ` (and ${others.size} more like it)` : '');
}

/** Kueue would not put the replica on its own nodes again. */
export function needsOtherNodes(snapshot: WorkloadSnapshot, replica: Replica): boolean {
  return (
    wantedBy(replica, snapshot.cluster).broken.length + unfitNodes(snapshot, [replica]).length > 0
  );
}

/** The Nodes under these replicas that are being drained, or are under maintenance. */
export function vacatedNodes(
  { cluster }: WorkloadSnapshot,
  policy: Policy,
  replicas: Replica[],
): NodeFinding[] {
  const findings: NodeFinding[] = [];
  for (const { placement } of replicas) {
    for (const { hostname } of placement) {
      const node = cluster.nodeByHostname(hostname);
      const why = node && whyVacate(node, policy);
      if (why) findings.push({ message: `Node ${hostname} ${why}`, hostnames: [hostname] });
    }
  }
  return findings;
}
