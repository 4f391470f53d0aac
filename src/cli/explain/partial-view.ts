import type { NodeUsage } from '../../admission/decide/snapshot.js';
import { SOURCES } from '../../admission/observe/caches.js';
import { readRequestsOn } from '../../admission/observe/node-usage.js';
import { ClusterView } from '../../admission/observe/view.js';
import type { Selection } from '../../kube/api.js';
import { idOf, keyOf, type KubeObject } from '../../kube/types.js';
import { BATCH_JOBS, factsOfJob, type JobFacts } from '../../workload/batch-job.js';
import { type Pod, PODS, podSelectorFor } from '../../workload/pod.js';
import { QUEUE_RESOURCES, type QueueObjects } from '../../workload/queues.js';
import type { Workload } from '../../workload/workload.js';
import type { Reader } from '../inspect/reader.js';

/** Past this, one list of the fleet's pods costs the API server less than a list for each node. */
const MOST_NODES_READ_SINGLY = 256;
const LISTS_AT_A_TIME = 16;

/**
 * A view that starts with no pods, Jobs, flavors or queues, and notes which it is asked for. An
 * answer that was drawn from it holds once there is nothing more to read.
 */
export class PartialView extends ClusterView {
  private readonly askedNodes = new Set<string>();
  private readonly askedWorkloads = new Set<string>();
  private readonly askedUsages = new Set<string>();
  private readonly askedJobs = new Map<string, Pod>();
  private readonly askedQueueObjects = new Map<
    string,
    { kind: keyof QueueObjects; name: string }
  >();
  private readonly readWorkloads = new Set<string>();
  private readonly listed = new Set<string>();

  override podsOn(nodeName: string): Pod[] {
    this.askedNodes.add(nodeName);
    return super.podsOn(nodeName);
  }

  override allPodsOf(workloadKey: string): Pod[] {
    if (!this.readWorkloads.has(workloadKey)) this.askedWorkloads.add(workloadKey);
    return super.allPodsOf(workloadKey);
  }

  override usageOf(nodeName: string): NodeUsage | undefined {
    if (this.askedUsages.size < MOST_NODES_READ_SINGLY) this.askedUsages.add(nodeName);
    return super.usageOf(nodeName);
  }

  override jobOf(pod: Pod): JobFacts | 'unreadable' | undefined {
    if (pod.controller?.kind === 'Job') this.askedJobs.set(pod.controller.uid, pod);
    return super.jobOf(pod);
  }

  override queueObject<Kind extends keyof QueueObjects>(
    kind: Kind,
    name: string,
  ): QueueObjects[Kind] | 'unreadable' | undefined {
    this.askedQueueObjects.set(`${kind}/${name}`, { kind, name });
    return super.queueObject(kind, name);
  }

  /** Resolves to whether there was anything new to read. */
  async readAskedQueueObjects(reader: Reader): Promise<boolean> {
    const due = [...this.askedQueueObjects].filter(([key]) => !this.queueObjects!.has(key));
    await inBatches(due, async ([key, { kind, name }]) => {
      const object = await reader.get<KubeObject>(QUEUE_RESOURCES[kind], { name });
      this.queueObjects!.set(key, object ?? 'unreadable');
    });
    return due.length > 0;
  }

  /** Resolves to whether there was anything new to read. */
  async readAskedJobs(reader: Reader): Promise<boolean> {
    const due = [...this.askedJobs].filter(([uid]) => !this.jobs.has(uid));
    for (const [uid, { metadata, controller }] of due) {
      const id = { namespace: metadata.namespace, name: controller!.name };
      const job = await reader.get(BATCH_JOBS, id);
      this.jobs.set(uid, job === undefined ? 'unreadable' : factsOfJob(job ?? undefined, uid));
    }
    return due.length > 0;
  }

  /** A repair asks this of spare nodes. Resolves to whether there was anything new to read. */
  async readAskedUsages(reader: Reader): Promise<boolean> {
    const due = [...this.askedUsages].filter((name) => !this.usage.has(name));
    await inBatches(due, async (name) => {
      const requests = await reader.attempt(readRequestsOn(reader.api, name), 'list', PODS);
      this.usage.set(name, { requests: requests ?? {}, readAt: Date.now() });
    });
    return due.length > 0;
  }

  /** It needs rights in the Workloads' namespaces only. `jobSelector` matches all of their pods. */
  async readPodsOf(reader: Reader, workloads: Workload[], jobSelector?: string): Promise<void> {
    for (const { metadata } of workloads) this.readWorkloads.add(keyOf(metadata));
    await this.read(
      reader,
      workloads.map((workload) => ({
        namespace: workload.metadata.namespace,
        labelSelector: [podSelectorFor(workload), jobSelector].filter(Boolean).join(),
      })),
    );
  }

  /** Resolves to whether there was anything new to read. */
  readAskedPods(reader: Reader): Promise<boolean> {
    const ofWorkloads = [...this.askedWorkloads].map((key) => ({
      namespace: idOf(key).namespace,
      labelSelector: podSelectorFor(this.stores.workloads.get(key)),
    }));
    const onNodes = [...this.askedNodes].map((name) => ({
      fieldSelector: `${SOURCES.pods.selection!.fieldSelector},spec.nodeName=${name}`,
    }));
    const isWide = onNodes.length > MOST_NODES_READ_SINGLY;
    return this.read(reader, isWide ? [{}] : [...ofWorkloads, ...onNodes]);
  }

  private async read(reader: Reader, selections: Selection[]): Promise<boolean> {
    const due = selections.filter((selection) => {
      const key = JSON.stringify(selection);
      return !this.listed.has(key) && this.listed.add(key);
    });
    const { selection: kueuePods, trim } = SOURCES.pods;
    await inBatches(due, async (one) => {
      const pods = await reader.list(PODS, { ...kueuePods, ...one }, trim);
      for (const pod of pods ?? []) this.stores.pods.set(pod);
    });
    return due.length > 0;
  }
}

async function inBatches<T>(items: T[], read: (item: T) => Promise<void>): Promise<void> {
  for (let at = 0; at < items.length; at += LISTS_AT_A_TIME)
    await Promise.all(items.slice(at, at + LISTS_AT_A_TIME).map(read));
}
