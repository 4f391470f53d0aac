import type { Store } from '../../kube/store.js';
import type { PodSetAssignment } from '../../workload/workload.js';
import { HOSTNAME } from '../labels.js';
import { hostsOf, topologyAssignmentOf } from './assignment.js';
import { preferenceFor, suits } from './node-fit.js';
import { place } from './placement.js';
import { amountOf, requestsOf } from './quantities.js';
import type {
  ClusterQueue,
  Flavor,
  Node,
  PodSet,
  ResourceGroup,
  Topology,
  Workload,
} from './types.js';

export interface Inventory {
  nodes: Store<Node>;
  flavors: Store<Flavor>;
  topologies: Store<Topology>;
}

/** Amounts in use, by `queue/flavor/resource` and by `host/resource`. */
class Usage extends Map<string, number> {
  of(...key: string[]): number {
    return this.get(key.join('/')) ?? 0;
  }

  charge(queue: string, podSet: PodSet | undefined, assignment: PodSetAssignment): void {
    const add = (amount: number, ...key: string[]): unknown =>
      this.set(key.join('/'), this.of(...key) + amount);
    for (const [resource, amount] of requestsOf(podSet?.template)) {
      add(amount * (assignment.count ?? 1), queue, assignment.flavors?.[resource] ?? '', resource);
      for (const host of hostsOf(assignment)) add(amount, host, resource);
    }
  }
}

/** The flavors and Nodes that the Workload gets beside `holders`, or why it does not fit. */
export function fit(
  workload: Workload,
  queue: ClusterQueue,
  holders: Workload[],
  inventory: Inventory,
): PodSetAssignment[] | string {
  const usage = new Usage();
  for (const { spec, status } of holders) {
    for (const assignment of status?.admission?.podSetAssignments ?? []) {
      const podSet = spec.podSets.find(({ name }) => name === assignment.name);
      usage.charge(status!.admission!.clusterQueue, podSet, assignment);
    }
  }
  const assignments: PodSetAssignment[] = [];
  for (const podSet of workload.spec.podSets) {
    const assignment = fitPodSet(podSet, queue, usage, inventory);
    if (typeof assignment === 'string') return `pod set ${podSet.name} does not fit: ${assignment}`;
    usage.charge(queue.metadata.name, podSet, assignment);
    assignments.push(assignment);
  }
  return assignments;
}

function fitPodSet(
  podSet: PodSet,
  queue: ClusterQueue,
  usage: Usage,
  inventory: Inventory,
): PodSetAssignment | string {
  const { name, count = 1 } = podSet;
  const requests = requestsOf(podSet.template);
  const flavors: Record<string, string> = {};
  let hosts: string[] = [];
  const { required, preferred, podSetSliceRequiredTopology } = podSet.topologyRequest ?? {};
  const namesLevel = Boolean(required ?? preferred ?? podSetSliceRequiredTopology);

  const obstacleIn = (quota: ResourceGroup['flavors'][number]): string | undefined => {
    for (const { name: resource, nominalQuota } of quota.resources) {
      const unused = amountOf(nominalQuota) - usage.of(queue.metadata.name, quota.name, resource);
      const short = (requests.get(resource) ?? 0) * count - unused;
      if (requests.has(resource) && short > 0)
        return `flavor ${quota.name} lacks quota for ${short} ${resource}`;
    }
    const flavor = inventory.flavors.get(quota.name);
    if (!flavor?.spec?.topologyName)
      return namesLevel ? `flavor ${quota.name} has no Topology` : undefined;
    if (!namesLevel && !placesEverything(queue, inventory))
      return `flavor ${quota.name} takes only pods that ask for a topology`;
    const placed = placeOn(flavor, podSet, usage, inventory);
    if (!placed) return `the free nodes of flavor ${quota.name} cannot hold its ${count} pods`;
    hosts = placed;
    return undefined;
  };

  for (const resource of requests.keys()) {
    if (flavors[resource]) continue;
    const group = queue.spec?.resourceGroups?.find(({ coveredResources }) =>
      coveredResources.includes(resource),
    );
    if (!group) return `the ClusterQueue has no ${resource}`;
    let obstacle: string | undefined = 'the ClusterQueue has no flavor';
    const chosen = group.flavors.find((quota) => !(obstacle = obstacleIn(quota)));
    if (!chosen) return obstacle;
    for (const covered of group.coveredResources)
      if (requests.has(covered)) flavors[covered] = chosen.name;
  }
  return { name, count, flavors, topologyAssignment: topologyAssignmentOf(hosts) };
}

/** Pods that name no level are given Nodes only when every flavor of the queue has a Topology. */
function placesEverything(queue: ClusterQueue, inventory: Inventory): boolean {
  return (queue.spec?.resourceGroups ?? [])
    .flatMap(({ flavors }) => flavors)
    .every(({ name }) => inventory.flavors.get(name)?.spec?.topologyName);
}

function placeOn(
  flavor: Flavor,
  podSet: PodSet,
  usage: Usage,
  inventory: Inventory,
): string[] | undefined {
  const topology = inventory.topologies.get(flavor.spec!.topologyName!);
  const levels = (topology?.spec?.levels ?? []).map(({ nodeLabel }) => nodeLabel);
  if (levels.at(-1) !== HOSTNAME) return undefined;
  const { template = {} } = podSet;
  const requests = [...requestsOf(template)];
  const candidates = inventory.nodes
    .list()
    .filter(
      (node) =>
        levels.every((level) => node.metadata.labels?.[level]) && suits(node, template, flavor),
    )
    .map((node) => {
      const path = levels.map((level) => node.metadata.labels![level]!);
      const rooms = requests.map(([resource, amount]) => {
        const free =
          amountOf(node.status?.allocatable?.[resource]) - usage.of(path.at(-1)!, resource);
        return Math.floor(free / amount);
      });
      return { path, room: Math.min(...rooms), preference: preferenceFor(node, template) };
    });
  return place(podSet, levels, candidates);
}
