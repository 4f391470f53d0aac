import type { Policy } from '../../config/policy.js';
import { type GoverningPolicy, governingPolicy } from '../check-policy.js';
import type { Index } from '../../kube/store.js';
import { idOf, keyOf, type KubeObject } from '../../kube/types.js';
import { BLOCK_LABEL, hostnameOf, partitionIdOf, partitionsOfNode } from '../../node/labels.js';
import type { TrimmedNode } from '../../node/trim.js';
import { ownerOf } from '../../slice/ownership.js';
import { isTerminating } from '../../slice/phase.js';
import type { PartitionShape } from '../../slice/shape.js';
import { partitionsOfSlice, type Slice } from '../../slice/slice.js';
import { assignedHostnames } from '../../workload/assignment.js';
import type { JobFacts } from '../../workload/batch-job.js';
import { stageOf } from '../../workload/lifecycle.js';
import { isBound, type Pod, workloadNameOf } from '../../workload/pod.js';
import { type AdmissionCheck, CONTROLLER_NAME, type Workload } from '../../workload/workload.js';
import type { QueueObjects } from '../../workload/queues.js';
import { isBystander } from '../decide/bystander.js';
import { partitionsTakenBy } from '../decide/replicas/record.js';
import type { ClusterIndex, NodeUsage, Snapshot } from '../decide/snapshot.js';
import type { Stores } from './caches.js';

export function isOurCheck(check: AdmissionCheck | undefined): boolean {
  return check?.spec.controllerName === CONTROLLER_NAME;
}

export function ownerKeyOf(slice: Slice): string | undefined {
  const owner = ownerOf(slice);
  return owner && keyOf(owner);
}

const present = (value: string | undefined): string[] => (value ? [value] : []);

function placeOf(node: TrimmedNode | undefined): string | undefined {
  return node && `${node.metadata.labels?.[BLOCK_LABEL]} ${partitionsOfNode(node).join()}`;
}

function workloadKeysOf(pod: Pod): string[] {
  const name = workloadNameOf(pod);
  return present(name && keyOf({ namespace: pod.metadata.namespace, name }));
}

/** The indexes that let one Workload be observed without a look at any other. */
export class ClusterView implements ClusterIndex {
  /** Partition to Slice name, for creates whose outcome is not in the store yet. */
  readonly creating = new Map<string, string>();
  /** The Jobs that were last read, by UID. */
  readonly jobs = new Map<string, JobFacts | 'unreadable'>();
  /** What was last read of the Nodes that a repair has considered, by name. */
  readonly usage = new Map<string, NodeUsage>();
  private readonly nodesByHostname: Index<TrimmedNode>;
  private readonly nodesByPartition: Index<TrimmedNode>;
  private readonly slicesByOwner: Index<Slice>;
  private readonly slicesByPartition: Index<Slice>;
  private readonly podsByNode: Index<Pod>;
  private readonly podsByWorkload: Index<Pod>;
  private readonly terminatingPodsByWorkload: Index<Pod>;
  private readonly workloadsByHostname: Index<Workload>;
  private readonly workloadsByRepairedPartition: Index<Workload>;
  private readonly workloadsByInvolvement: Index<Workload>;
  /** Each Slice of a wide Workload asks the same, so the answer is kept until a pod or Node changes. */
  private readonly offPartitions = new Map<string, Pod[]>();
  private readonly blocks = new Map<PartitionShape, Map<string, string[]>>();

  /** `queueObjects` are by `kind/name`, as last read. A command gives none, and finds each unreadable. */
  constructor(
    readonly stores: Stores,
    readonly queueObjects?: Map<string, KubeObject | 'unreadable'>,
  ) {
    const { nodes, slices, pods, workloads } = stores;
    for (const store of [nodes, pods]) store.onChange(() => this.offPartitions.clear());
    this.nodesByHostname = nodes.index((node) => present(hostnameOf(node)));
    this.nodesByPartition = nodes.index(partitionsOfNode);
    this.slicesByOwner = slices.index((slice) => present(ownerKeyOf(slice)));
    this.slicesByPartition = slices.index((slice) => partitionsOfSlice(slice.spec));
    this.podsByNode = pods.index((pod) =>
      pod.usesTpus && isBound(pod) ? present(pod.spec?.nodeName) : [],
    );
    this.podsByWorkload = pods.index(workloadKeysOf);
    this.terminatingPodsByWorkload = pods.index((pod) =>
      pod.usesTpus && isTerminating(pod) && pod.state !== 'succeeded' ? workloadKeysOf(pod) : [],
    );
    this.workloadsByHostname = workloads.index((workload) =>
      stageOf(workload) === 'reserved' ? assignedHostnames(workload) : [],
    );
    this.workloadsByRepairedPartition = workloads.index(partitionsTakenBy);
    this.workloadsByInvolvement = workloads.index((workload) =>
      isBystander(workload) ? [] : ['involved'],
    );
    nodes.onChange((before, after) => {
      if (placeOf(before) !== placeOf(after)) this.blocks.clear();
      if (!after) this.usage.delete(before!.metadata.name);
    });
  }

  /** `key` is a Workload's `namespace/name`. */
  observe(key: string, now: number): Snapshot {
    const workload = this.stores.workloads.get(key);
    const checks =
      workload?.status?.admissionChecks?.filter(({ name }) =>
        isOurCheck(this.stores.checks.get(name)),
      ) ?? [];
    const { namespace = '', name } = idOf(key);
    return {
      now,
      namespace,
      name,
      workload,
      checks,
      slices: this.slicesOf(key),
      cluster: this,
    };
  }

  /** The policy that these checks put in force, on top of the controller's flags. */
  policyOf(checks: { name: string }[], flags: Policy): GoverningPolicy {
    return governingPolicy(
      checks.flatMap(({ name }) => this.stores.checks.get(name) ?? []),
      flags,
    );
  }

  slicesOf(workloadKey: string): Slice[] {
    return this.slicesByOwner.get(workloadKey);
  }

  /** Every Workload that is not a bystander. */
  involvedWorkloads(): Workload[] {
    return this.workloadsByInvolvement.get('involved');
  }

  /** Workloads that hold a reservation on the host. */
  workloadsOn(hostname: string): Workload[] {
    return this.workloadsByHostname.get(hostname);
  }

  /** A tenant can edit what a Workload stores, so that counts only where its assignment agrees. */
  workloadsRepairingOn(partition: string): Workload[] {
    return this.workloadsByRepairedPartition
      .get(partition)
      .filter((workload) =>
        this.nodesIn(partition).every((node) =>
          this.workloadsOn(hostnameOf(node) ?? '').includes(workload),
        ),
      );
  }

  hasRepairedPartitions(): boolean {
    return !this.workloadsByRepairedPartition.isEmpty;
  }

  queueObject<Kind extends keyof QueueObjects>(
    kind: Kind,
    name: string,
  ): QueueObjects[Kind] | 'unreadable' | undefined {
    const { queueObjects } = this;
    return queueObjects ? queueObjects.get(`${kind}/${name}`) : 'unreadable';
  }

  partitionsByBlock(shape: PartitionShape): Map<string, string[]> {
    const known = this.blocks.get(shape);
    if (known) return known;
    const found = new Map<string, Set<string>>();
    for (const node of this.stores.nodes.list()) {
      const [block, id] = [node.metadata.labels?.[BLOCK_LABEL], partitionIdOf(node, shape)];
      if (block && id) found.set(block, (found.get(block) ?? new Set<string>()).add(id));
    }
    const sorted = new Map([...found].map(([block, ids]) => [block, [...ids].sort()]));
    this.blocks.set(shape, sorted);
    return sorted;
  }

  usageOf(nodeName: string): NodeUsage | undefined {
    return this.usage.get(nodeName);
  }

  /** While a Node is replaced, two may carry one hostname; the pick must not depend on their order. */
  nodeByHostname(hostname: string): TrimmedNode | undefined {
    const nodes = this.nodesByHostname.get(hostname);
    if (nodes.length < 2) return nodes[0];
    return (
      nodes.find(({ metadata }) => metadata.name === hostname) ??
      nodes.reduce((a, b) => (a.metadata.name < b.metadata.name ? a : b))
    );
  }

  nodeByName(name: string): TrimmedNode | undefined {
    return this.stores.nodes.get(name);
  }

  nodesIn(partition: string): TrimmedNode[] {
    return this.nodesByPartition.get(partition);
  }

  sliceByName(name: string): Slice | undefined {
    return this.stores.slices.get(name);
  }

  slicesOn(partition: string): Slice[] {
    return this.slicesByPartition.get(partition);
  }

  creatingOn(partition: string): string | undefined {
    return this.creating.get(partition);
  }

  podsOn(nodeName: string): Pod[] {
    return this.podsByNode.get(nodeName);
  }

  podsOf(workloadKey: string): Pod[] {
    return this.allPodsOf(workloadKey).filter((pod) => pod.usesTpus);
  }

  terminatingPodsOf(workloadKey: string): Pod[] {
    return this.terminatingPodsByWorkload.get(workloadKey);
  }

  jobOf({ controller }: Pod): JobFacts | 'unreadable' | undefined {
    return controller && this.jobs.get(controller.uid);
  }

  podsOffPartitions(workloadKey: string, shape: PartitionShape): Pod[] {
    const key = `${shape} ${workloadKey}`;
    const pods =
      this.offPartitions.get(key) ??
      this.podsOf(workloadKey).filter((pod) => {
        const node = this.nodeByName(pod.spec?.nodeName ?? '');
        return isBound(pod) && !(node && partitionIdOf(node, shape));
      });
    this.offPartitions.set(key, pods);
    return pods;
  }

  /** Its pods in any state but Failed, with TPUs or without. */
  allPodsOf(workloadKey: string): Pod[] {
    return this.podsByWorkload.get(workloadKey);
  }
}
