import { SOURCES } from '../../admission/observe/caches.js';
import { ClusterView, isOurCheck } from '../../admission/observe/view.js';
import type { Policy } from '../../config/policy.js';
import { Store } from '../../kube/store.js';
import type { KubeObject } from '../../kube/types.js';
import type { Flavor } from '../../workload/queues.js';
import { type Controller, readController } from '../inspect/controller.js';
import type { Kubectl } from '../inspect/options.js';
import {
  CLUSTER_QUEUES,
  type ClusterQueue,
  FLAVORS,
  TOPOLOGIES,
  type Topology,
} from '../inspect/queues.js';
import { findPolicy, type FoundPolicy } from '../inspect/policy.js';
import { byName, type Reader } from '../inspect/reader.js';
import { type KueueInstallation, readKueue } from './kueue-installation.js';

/** What the examinations share. A list that could not be read is undefined, and a store is empty. */
export interface Setup extends FoundPolicy {
  reader: Reader;
  kubectl: Kubectl;
  /** Where the dry runs are made. */
  namespace: string;
  now: number;
  /** The versions that are served, by API group. */
  versions: Map<string, string[]>;
  controller: Controller;
  kueue: KueueInstallation | null | undefined;
  /** It has no Pods. */
  view: ClusterView;
  queues?: ClusterQueue[];
  flavors?: Flavor[];
  topologies?: Topology[];
}

interface Discovery {
  groups: { name: string; versions: { version: string }[] }[];
}

export async function readSetup(
  reader: Reader,
  { controllerNamespace, namespace }: { controllerNamespace: string; namespace: string },
  kubectl: Kubectl,
): Promise<Setup> {
  const { groups } = await reader.api.request<Discovery>({ method: 'GET', path: '/apis' });
  // A Workload is older than its Slices, so in this order no new Slice looks orphaned.
  const slices = await reader.load(SOURCES.slices);
  const [workloads, checks, nodes, queues, flavors, topologies, controller, kueue] =
    await Promise.all([
      reader.load(SOURCES.workloads),
      reader.load(SOURCES.checks),
      reader.load(SOURCES.nodes),
      reader.list(CLUSTER_QUEUES),
      reader.list(FLAVORS),
      reader.list(TOPOLOGIES),
      readController(reader, controllerNamespace),
      readKueue(reader),
    ]);
  return {
    reader,
    kubectl,
    namespace,
    kueue,
    now: Date.now(),
    versions: new Map([
      ['', ['v1']],
      ...groups.map(({ name, versions }): [string, string[]] => [
        name,
        versions.map((v) => v.version),
      ]),
    ]),
    controller,
    ...findPolicy(controller.options, checks),
    view: new ClusterView({ workloads, checks, slices, nodes, pods: new Store() }),
    queues: queues?.sort(byName),
    flavors,
    topologies,
  };
}

/** The policy under each of our checks, or that of the flags if there is no check. */
export function policiesInForce({ view, policy }: Setup): Policy[] {
  const checks = view.stores.checks.list().filter(isOurCheck);
  return checks.length > 0
    ? checks.map(({ metadata }) => view.policyOf([metadata], policy).policy)
    : [policy];
}

export function named<T extends KubeObject>(objects: T[] | undefined, name: string): T | undefined {
  return objects?.find(({ metadata }) => metadata.name === name);
}

export function namesOf(objects: KubeObject[]): string[] {
  return objects.toSorted(byName).map(({ metadata }) => metadata.name);
}
