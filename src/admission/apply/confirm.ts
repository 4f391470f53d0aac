import type { Selection } from '../../kube/api.js';
import { versionOf } from '../../kube/cache.js';
import { isNotServed, isRefusal, messageOf } from '../../kube/errors.js';
import { idOf, type KubeObject } from '../../kube/types.js';
import { HOSTNAME_LABEL } from '../../node/labels.js';
import { labelValue, usedByLabels } from '../../slice/ownership.js';
import { BATCH_JOBS, factsOfJob } from '../../workload/batch-job.js';
import { stageOf } from '../../workload/lifecycle.js';
import { KUEUE_PODS, LIVE_KUEUE_PODS, type Pod, podSelectorFor } from '../../workload/pod.js';
import { QUEUE_RESOURCES, type QueueObjects } from '../../workload/queues.js';
import type { Context } from '../context.js';
import type { Read } from '../decide/plan.js';
import { readRequestsOn } from '../observe/node-usage.js';

/** Up to here, reading objects one by one is cheaper than making the server filter a list. */
const MOST_SINGLE_READS = 16;
/** The pods of more nodes than this are found by one list of the whole cluster's. */
const MOST_NODES_READ_SINGLY = 1024;
const HOSTNAMES_PER_LIST = 100;
/** A Job that is forgotten is only read again. */
const MOST_JOBS_KEPT = 8192;

/** The live reads of one reconcile over one Workload. Their results go into the caches. */
export class Confirmation {
  private readonly done = new Set<string>();
  /** For each list of pods, the look at which cached ones it lacks, and the reads that it answered. */
  private readonly podLists = new Map<() => Pod[], string[]>();
  private version?: string;

  constructor(
    private readonly context: Pick<Context, 'clock' | 'api' | 'caches' | 'view' | 'log'>,
    private readonly key: string,
  ) {}

  /** Starts those of `reads` that this reconcile has not made yet. Undefined if there are none. */
  start(reads: Read[]): Promise<unknown> | undefined {
    const version = this.context.caches.workloads.get(this.key)?.metadata.resourceVersion;
    // When the Workload changes, its reads are made again, since they may predate a new reservation.
    if (version !== this.version) this.done.clear();
    this.version = version;
    this.doubtPodLists();
    const started = reads.flatMap((read) => this.startOne(read) ?? []);
    return started.length > 0 ? Promise.all(started) : undefined;
  }

  private startOne(read: Read): Promise<unknown> | undefined {
    const { workloads, pods } = this.context.caches;
    if (read.kind === 'slices')
      return this.readEach(read, read.names, (names) => this.readSlices(names));
    if (read.kind === 'nodes')
      return this.readEach(read, read.hostnames, (names) => this.readNodes(names));
    if (read.kind === 'pods-on')
      return this.readEach(read, read.nodeNames, (names) => this.readPodsOn(names));
    if (read.kind === 'other-workloads')
      return this.readEach(read, read.keys, (keys) =>
        Promise.all(keys.map((key) => workloads.refresh(idOf(key)))),
      );
    if (read.kind === 'queue-objects')
      return this.readEach({ kind: read.of }, read.names, (names) =>
        Promise.all(names.map((name) => this.readQueueObject(read.of, name))),
      );
    if (read.kind === 'usage')
      return this.readEach(read, read.nodeNames, (names) =>
        Promise.all(names.map((name) => this.readUsage(name))),
      );
    if (read.kind === 'jobs') {
      const byJob = new Map(read.pods.map((pod) => [pod.controller!.uid, pod]));
      return this.readEach(read, [...byJob.keys()], (uids) =>
        Promise.all(uids.map((uid) => this.readJobOf(byJob.get(uid)!))),
      );
    }
    if (!this.isFirst(read.kind)) return undefined;
    if (read.kind === 'own-pods') return this.readOwnPods();
    if (read.kind === 'workload') return workloads.refresh(idOf(this.key));
    if (read.kind === 'owned-slices')
      return this.readOwnedSlices([]).catch((error: unknown) => this.forgiveMissingApi(error));
    return pods.refreshMatching({
      namespace: idOf(this.key).namespace,
      fieldSelector: LIVE_KUEUE_PODS.fieldSelector,
      labelSelector: podSelectorFor(workloads.get(this.key)),
    });
  }

  /** With no Slice API there is nothing to release. That is never a reason to evict a job, though. */
  private forgiveMissingApi(error: unknown): void {
    const workload = this.context.caches.workloads.get(this.key);
    if (!isNotServed(error) || !workload || stageOf(workload) === 'reserved') throw error;
  }

  private readEach(
    { kind }: { kind: string },
    names: string[],
    read: (unread: string[]) => Promise<unknown>,
  ): Promise<unknown> | undefined {
    const unread = names.filter((name) => this.isFirst(`${kind}/${name}`));
    return unread.length > 0 ? read(unread) : undefined;
  }

  private isFirst(read: string): boolean {
    return !this.done.has(read) && Boolean(this.done.add(read));
  }

  private readSlices(names: string[]): Promise<unknown> {
    if (names.length > MOST_SINGLE_READS) return this.readOwnedSlices(names);
    return Promise.all(names.map((name) => this.context.caches.slices.refresh({ name })));
  }

  /** Lists by label, then reads by name what that missed: Slices that are gone, or are Google's. */
  private async readOwnedSlices(alsoNamed: string[]): Promise<void> {
    const { caches, view } = this.context;
    const { namespace = '', name } = idOf(this.key);
    const labelSelector = Object.entries(usedByLabels({ namespace, name }))
      .map((pair) => pair.join('='))
      .join();
    const { items: listed } = await caches.slices.refreshMatching({ labelSelector });
    const missed = new Set([
      ...alsoNamed,
      ...view.slicesOf(this.key).map(({ metadata }) => metadata.name),
    ]);
    for (const { metadata } of listed) missed.delete(metadata.name);
    await Promise.all([...missed].map((name) => caches.slices.refresh({ name })));
  }

  /**
   * The rules do without an object that they may not read. A flavor that merely failed to load is
   * read again, because without it no spare would be found. A queue is not worth holding up a Retry.
   */
  private async readQueueObject(kind: keyof QueueObjects, name: string): Promise<void> {
    const { api, view, log } = this.context;
    const object = await api
      .get<KubeObject>(QUEUE_RESOURCES[kind], { name })
      .catch((error: unknown) => {
        if (kind === 'flavor' && !isRefusal(error)) throw error;
        log.debug({ kind, name, cause: messageOf(error) }, 'deciding without an object');
      });
    view.queueObjects?.set(`${kind}/${name}`, object ?? 'unreadable');
  }

  /** The roles of earlier releases do not allow this read, so the rules must do without it then. */
  private async readJobOf({ metadata, controller }: Pod): Promise<void> {
    const { api, view } = this.context;
    const { name, uid } = controller!;
    const facts = await api.get(BATCH_JOBS, { namespace: metadata.namespace, name }).then(
      (job) => factsOfJob(job, uid),
      (error: unknown) => {
        if (isRefusal(error)) return 'unreadable' as const;
        throw error;
      },
    );
    view.jobs.delete(uid);
    view.jobs.set(uid, facts);
    if (view.jobs.size > MOST_JOBS_KEPT) view.jobs.delete(view.jobs.keys().next().value!);
  }

  private async readUsage(nodeName: string): Promise<void> {
    const { api, view, clock } = this.context;
    const requests = await readRequestsOn(api, nodeName);
    view.usage.set(nodeName, { requests, readAt: clock.now() });
  }

  private async readOwnPods(): Promise<void> {
    const { caches, view } = this.context;
    const { namespace } = idOf(this.key);
    const labelSelector = podSelectorFor(caches.workloads.get(this.key));
    const cached = (): Pod[] => view.podsOf(this.key);
    let unlisted = await this.listPods({ namespace, labelSelector }, cached);
    // A pod that lacks its job's label is missed by that list, and must not be taken for gone.
    if (unlisted().length > 0) unlisted = await this.listPods({ namespace }, cached);
    this.forget(unlisted, ['own-pods']);
  }

  private async readPodsOn(nodeNames: string[]): Promise<void> {
    const read = async (selection: Selection, names: string[]): Promise<void> => {
      const cached = (): Pod[] => names.flatMap((name) => this.context.view.podsOn(name));
      const reads = names.map((name) => `pods-on/${name}`);
      this.forget(await this.listPods(selection, cached), reads);
    };
    if (nodeNames.length > MOST_NODES_READ_SINGLY) return read({}, nodeNames);
    await Promise.all(
      nodeNames.map((name) =>
        read({ fieldSelector: `${KUEUE_PODS.fieldSelector},spec.nodeName=${name}` }, [name]),
      ),
    );
  }

  /** Lists pods into the cache. The result tells which `cached` ones the list lacks though they are older. */
  private async listPods(selection: Selection, cached: () => Pod[]): Promise<() => Pod[]> {
    const { items, resourceVersion } = await this.context.caches.pods.refreshMatching(selection);
    const uids = new Set(items.map(({ metadata }) => metadata.uid));
    return () =>
      cached().filter(
        (pod) => !uids.has(pod.metadata.uid) && versionOf(pod) <= BigInt(resourceVersion),
      );
  }

  private forget(unlisted: () => Pod[], reads: string[]): void {
    for (const pod of unlisted()) this.context.caches.pods.learnGone(pod);
    this.podLists.set(unlisted, reads);
  }

  /** A watch that lags can bring a pod into the cache after a list has shown it to be gone. */
  private doubtPodLists(): void {
    for (const [unlisted, reads] of this.podLists) {
      if (unlisted().length === 0) continue;
      for (const read of reads) this.done.delete(read);
      this.podLists.delete(unlisted);
    }
  }

  private async readNodes(hostnames: string[]): Promise<void> {
    const { caches, view } = this.context;
    const cachedNames = new Set(
      hostnames.flatMap((hostname) => view.nodeByHostname(hostname)?.metadata.name ?? []),
    );
    const searchFor = async (wanted: string[]): Promise<void> => {
      // No Node can carry an invalid label value, and one would change the selector's meaning.
      const valid = wanted.filter((hostname) => labelValue(hostname) === hostname);
      for (let at = 0; at < valid.length; at += HOSTNAMES_PER_LIST) {
        const labelSelector = `${HOSTNAME_LABEL} in (${valid.slice(at, at + HOSTNAMES_PER_LIST).join()})`;
        const { items } = await caches.nodes.refreshMatching({ labelSelector });
        for (const { metadata } of items) cachedNames.delete(metadata.name);
      }
    };
    const isMany = cachedNames.size > MOST_SINGLE_READS;
    if (isMany) await searchFor(hostnames);
    await Promise.all([...cachedNames].map((name) => caches.nodes.refresh({ name })));
    if (!isMany) await searchFor(hostnames.filter((hostname) => !view.nodeByHostname(hostname)));
  }
}

/** The live reads kept changing the plan, so the reconcile gave up for now. */
export class UnsettledError extends Error {}
