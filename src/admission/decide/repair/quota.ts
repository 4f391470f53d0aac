import { unfitnessOf } from '../../../node/fitness.js';
import { hostnameOf } from '../../../node/labels.js';
import { parseQuantity } from '../../../node/quantity.js';
import { TPU_RESOURCE } from '../../../node/resources.js';
import { partitionKey } from '../../../slice/shape.js';
import { assignedPods, assignmentOf } from '../../../workload/assignment.js';
import type { Demand } from '../../../workload/demands.js';
import { priorityOf, reservedAt } from '../../../workload/lifecycle.js';
import { requestOf, tpusPerPod } from '../../../workload/pod-template.js';
import {
  flavorQuotasOf,
  nominalChipsOf,
  type QueueSpec,
  type ResourceQuota,
  resourceQuotasOf,
} from '../../../workload/queues.js';
import type { Workload } from '../../../workload/workload.js';
import { constraintsOf, workersOf } from '../node-fitness.js';
import type { Read } from '../plan.js';
import type { WorkloadSnapshot } from '../snapshot.js';

// What its ClusterQueue would give a job that was evicted now. Only the use of chips is counted.

/** A flavor that Kueue could give a pod set, and the jobs that it could preempt to make room there. */
export interface Offer {
  /** Undefined for the flavor that the pod set has. */
  flavor?: string;
  yields: (holder: Workload) => boolean;
}

/** The job's own flavor comes first. `chips` is what the whole pod set needs. */
export function offersFor(snapshot: WorkloadSnapshot, demand: Demand, chips: number): Offer[] {
  const { workload } = snapshot;
  const queue = queueOf(workload, snapshot);
  if (isStopped(queue)) return [];
  const isLesser = (other: Workload): boolean =>
    (queue.preemption?.withinClusterQueue ?? 'Never') !== 'Never' &&
    queueNameOf(other) === queueNameOf(workload) &&
    priorityOf(other) < priorityOf(workload);
  const own = tpuFlavorOf(workload, workersOf(demand).name);
  const others = otherFlavorsOf(snapshot, demand).filter((name) => suits(name, demand, snapshot));
  if (others.length === 0 && !reclaims(queue)) return [{ yields: isLesser }];

  const holders = holdersOf(snapshot, demand);
  const isOfQueue = (other: Workload): boolean => queueNameOf(other) === queueNameOf(workload);
  return [own, ...others].flatMap((name): Offer[] => {
    const borrowers = reclaimable(name, holders, snapshot);
    const yields = (other: Workload): boolean => isLesser(other) || borrowers.has(other);
    const staying = holders.filter((one) => !yields(one));
    const nominal = nominalChipsOf(queue, name);
    if (name === own)
      return [{ yields: chipsOn(name, staying.filter(isOfQueue)) <= nominal ? yields : isLesser }];
    // A cohort may have borrowed what the queue does not use itself.
    const users = queue.cohortName ? staying : staying.filter(isOfQueue);
    return chipsOn(name, users) + chips <= nominal ? [{ flavor: name, yields }] : [];
  });
}

/** The reads that `offersFor` rests on. Some are known only once the job's own queue has been read. */
export function offerReads(snapshot: WorkloadSnapshot, demand: Demand): Read[] {
  const { workload } = snapshot;
  const queue = queueOf(workload, snapshot);
  const holders = reclaims(queue) ? holdersOf(snapshot, demand) : [];
  const queues = new Set([workload, ...holders].map(queueNameOf));
  return [
    { kind: 'queue-objects', of: 'queue', names: [...queues] },
    { kind: 'queue-objects', of: 'flavor', names: otherFlavorsOf(snapshot, demand) },
  ];
}

/** Whether the offers can change though no partition comes free, which no watch would tell. */
export function offersMayChange(snapshot: WorkloadSnapshot, demand: Demand): boolean {
  const queue = queueOf(snapshot.workload, snapshot);
  return isStopped(queue) || reclaims(queue) || otherFlavorsOf(snapshot, demand).length > 0;
}

/** The read that tells whom the Workload may preempt. */
export function queueRead(workload: Workload): Read & { names: string[] } {
  return { kind: 'queue-objects', of: 'queue', names: [queueNameOf(workload)] };
}

function isStopped({ stopPolicy = 'None' }: QueueSpec): boolean {
  return stopPolicy !== 'None';
}

function reclaims({ cohortName, preemption }: QueueSpec): boolean {
  return Boolean(cohortName) && (preemption?.reclaimWithinCohort ?? 'Never') !== 'Never';
}

/** Kueue takes the least and the newest jobs from each queue of the cohort, for as long as that borrows. */
function reclaimable(
  flavor: string,
  holders: Workload[],
  snapshot: WorkloadSnapshot,
): Set<Workload> {
  const { workload } = snapshot;
  const queue = queueOf(workload, snapshot);
  const taken = new Set<Workload>();
  if (!reclaims(queue)) return taken;
  const candidates = holders
    .filter((one) => queueNameOf(one) !== queueNameOf(workload) && chipsOn(flavor, [one]) > 0)
    .filter((one) => queueOf(one, snapshot).cohortName === queue.cohortName)
    .sort((a, b) => priorityOf(a) - priorityOf(b) || reservedAt(b) - reservedAt(a));
  const usage = new Map<string, number>();
  for (const one of candidates.toReversed()) {
    const used = (usage.get(queueNameOf(one)) ?? 0) + chipsOn(flavor, [one]);
    usage.set(queueNameOf(one), used);
    const isOutranked =
      queue.preemption?.reclaimWithinCohort === 'Any' || priorityOf(one) < priorityOf(workload);
    if (isOutranked && used > nominalChipsOf(queueOf(one, snapshot), flavor)) taken.add(one);
  }
  return taken;
}

function suits(name: string, demand: Demand, snapshot: WorkloadSnapshot): boolean {
  const flavor = snapshot.cluster.queueObject('flavor', name);
  if (typeof flavor !== 'object' || !flavor.spec?.topologyName) return false;
  const tainted = { metadata: flavor.metadata, spec: { taints: flavor.spec.nodeTaints } };
  const quotas = resourceQuotasOf(queueOf(snapshot.workload, snapshot), name);
  return demand.members.every(({ podSet }) => {
    const { tolerations } = constraintsOf(snapshot, podSet, name);
    const coversRequest = ({ name, nominalQuota }: ResourceQuota): boolean =>
      parseQuantity(nominalQuota) >= (podSet.count ?? 1) * requestOf(podSet.template?.spec, name);
    return quotas.every(coversRequest) && !unfitnessOf(tainted, { tolerations });
  });
}

function holdersOf({ cluster }: WorkloadSnapshot, { shape }: Demand): Workload[] {
  const holders = new Set<Workload>();
  for (const id of [...cluster.partitionsByBlock(shape.partitionShape).values()].flat())
    for (const node of cluster.nodesIn(partitionKey(shape.partitionShape, id)))
      for (const holder of cluster.workloadsOn(hostnameOf(node) ?? '')) holders.add(holder);
  return [...holders];
}

function chipsOn(flavor: string, workloads: Workload[]): number {
  let chips = 0;
  for (const workload of workloads)
    for (const podSet of workload.spec.podSets)
      if (tpuFlavorOf(workload, podSet.name) === flavor)
        chips += assignedPods(workload, podSet) * tpusPerPod(podSet.template?.spec);
  return chips;
}

function otherFlavorsOf(snapshot: WorkloadSnapshot, demand: Demand): string[] {
  const queue = queueOf(snapshot.workload, snapshot);
  const own = tpuFlavorOf(snapshot.workload, workersOf(demand).name);
  return flavorQuotasOf(queue)
    .map(({ name }) => name)
    .filter((name) => name !== own && nominalChipsOf(queue, name) > 0);
}

/** It is empty while the queue is unread, or if it may not be read. */
function queueOf(workload: Workload, { cluster }: WorkloadSnapshot): QueueSpec {
  const queue = cluster.queueObject('queue', queueNameOf(workload));
  return (typeof queue === 'object' && queue.spec) || {};
}

function queueNameOf({ status }: Workload): string {
  return status?.admission?.clusterQueue ?? '';
}

function tpuFlavorOf(workload: Workload, podSet: string): string {
  return assignmentOf(workload, podSet)?.flavors?.[TPU_RESOURCE] ?? '';
}
