import { Confirmation } from '../../admission/apply/confirm.js';
import { unprobedIn } from '../../admission/decide/hardware/suspects.js';
import { type Caches, createCaches, eachCache } from '../../admission/observe/caches.js';
import { FailureHistory } from '../../admission/observe/failure-history.js';
import { ClusterView } from '../../admission/observe/view.js';
import { wakeAllWorkloads, watchWorkloads } from '../../admission/reconcilers/workload-watches.js';
import { readHistory } from '../../admission/stored-history.js';
import { timestamp } from '../../conditions/conditions.js';
import { isQuarantineOn, type Policy } from '../../config/policy.js';
import type { KubeClient } from '../../kube/client.js';
import type { Clock } from '../../kube/clock.js';
import { messageOf, SetupError } from '../../kube/errors.js';
import type { SyncState } from '../../kube/reflector.js';
import type { Store } from '../../kube/store.js';
import { type KubeObject, qualifiedName, type Resource } from '../../kube/types.js';
import { createLog } from '../../runtime/log.js';
import { WorkQueue } from '../../runtime/work-queue.js';
import { counted, cutToBytes } from '../../text/wording.js';
import { findControllerNamespace } from '../inspect/controller.js';
import { readHistoryConfigMap } from '../inspect/history.js';
import { endsEverything, gapFor, Reader } from '../inspect/reader.js';
import { type Unknown, unknownsOfNode, unknownsOfSlice } from '../inspect/unknowns.js';
import { Comparison } from './comparison.js';
import { Ledger } from './ledger.js';
import { isGkeWord, REDACTED, Redaction } from './redaction.js';
import type { News, ShadowReport } from './report.js';
import { Sight } from './sight.js';
import { GkeTimings } from './timings.js';

export interface ShadowOptions {
  api: KubeClient;
  clock: Clock;
  policy: Policy;
  lagMs: number;
  redacts: boolean;
  onNews(this: void, news: News): void;
}

const COMPARISONS_AT_ONCE = 4;
const MOST_UNKNOWNS = 200;
const LONGEST_UNKNOWN_BYTES = 200;

/** The controller's caches, watches and rules, with no writer behind them. */
export class Shadow {
  private readonly caches: Caches;
  private readonly view: ClusterView;
  private readonly sight: Sight;
  private readonly ledger: Ledger;
  private readonly comparison: Comparison;
  private readonly timings: GkeTimings;
  private readonly queue: WorkQueue;
  private readonly unknowns = new Map<string, Unknown & { count: number }>();
  private starting?: { resolve(): void; reject(error: unknown): void };
  private isStopped = false;

  constructor(private readonly options: ShadowOptions) {
    const { api, clock, policy, lagMs, redacts, onNews } = options;
    const caches = (this.caches = createCaches(api, clock, this.onCacheState.bind(this)));
    const view = (this.view = new ClusterView(caches, new Map()));
    const sight = (this.sight = new Sight(clock, () => this.onWake()));
    const isSighted = (): boolean => sight.isClear;
    const context = { api, clock, caches, view, log: createLog('silent') };
    this.ledger = new Ledger(sight, onNews, redacts ? new Redaction() : undefined);
    this.timings = new GkeTimings(view, clock, isSighted);
    this.comparison = new Comparison({
      ...{ view, clock, policy, lagMs, isSighted, ledger: this.ledger },
      readerFor(key) {
        const confirmation = new Confirmation(context, key);
        return (reads) => confirmation.start(reads);
      },
      readUnprobed: () => this.readUnprobed(),
    });
    this.queue = new WorkQueue({
      work: (key) => this.comparison.compare(key),
      onError: (_, error, failures) => {
        if (failures === 1 && isSighted()) this.notice('Could not compare a Workload', error);
      },
      concurrency: COMPARISONS_AT_ONCE,
      clock,
    });
    watchWorkloads({ view, history: new FailureHistory(view, clock, policy) }, (key) => {
      if (isSighted()) this.queue.add(key);
    });
    for (const cache of Object.values(caches))
      cache.onListenerError = (error) => this.notice('Could not follow a change', error);
    this.countUnknowns(caches.slices, unknownsOfSlice);
    this.countUnknowns(caches.nodes, unknownsOfNode);
  }

  /** Resolves once every watch is open, or `signal` aborts. Rejects if a kind cannot be followed. */
  start(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      this.starting = { resolve, reject };
      signal.addEventListener('abort', () => resolve());
      for (const cache of eachCache(this.caches)) void cache.start();
    });
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    this.sight.stop();
    await Promise.all([this.queue.stop(), ...eachCache(this.caches).map((cache) => cache.stop())]);
  }

  report(): Omit<ShadowReport, 'version'> {
    const { clock, policy, lagMs, redacts } = this.options;
    const now = clock.now();
    const { since = now, blindMs } = this.sight;
    return {
      since: timestamp(since),
      seconds: Math.round((now - since) / 1000),
      blindSeconds: Math.round(blindMs / 1000),
      lagSeconds: lagMs / 1000,
      redacted: redacts,
      policy,
      answers: this.comparison.answers,
      unsettled: this.comparison.unsettled,
      ...this.ledger.report(now),
      gke: { timings: this.timings.report(), unknown: [...this.unknowns.values()] },
    };
  }

  private onCacheState(resource: Resource<unknown>, state: SyncState): void {
    if (this.isStopped) return;
    if (eachCache(this.caches).every(({ synced }) => synced)) return this.onSighted();
    if (this.sight.since === undefined) {
      if ('error' in state) this.starting?.reject(startErrorFor(state.error, resource));
    } else if (this.sight.isClear) {
      this.sight.lose();
      this.forgetUnsettled();
      const text = `Lost the watch on ${qualifiedName(resource)}; nothing is compared until it is back`;
      this.notice(text, 'error' in state ? state.error : undefined);
    }
  }

  private onWake(): void {
    this.forgetUnsettled();
    this.notice('This machine was asleep; nothing is compared until the cluster is read again');
    for (const cache of eachCache(this.caches)) void cache.catchUp();
  }

  private forgetUnsettled(): void {
    this.comparison.forgetUnsettled();
    this.timings.forgetOpen();
  }

  private onSighted(): void {
    const { nodes, slices, workloads } = this.caches;
    this.sight.gain();
    this.notice(
      `Watching ${counted(nodes.size, 'Node')}, ${counted(slices.size, 'Slice')} and ${counted(workloads.size, 'Workload')}`,
    );
    wakeAllWorkloads({ view: this.view }, (key) => this.queue.add(key));
    for (const key of this.comparison.keys) this.queue.add(key);
    this.starting?.resolve();
  }

  private notice(what: string, error?: unknown): void {
    const { redacts, onNews } = this.options;
    const cause = error === undefined || redacts ? '' : `: ${messageOf(error)}`;
    if (!this.isStopped) onNews({ kind: 'notice', text: what + cause });
  }

  /** An object counts once for as long as it keeps the word. */
  private countUnknowns<T extends KubeObject>(store: Store<T>, find: (one: T) => Unknown[]): void {
    const idOf = ({ kind, value }: Unknown): string => `${kind} ${value}`;
    store.onChange((before, after) => {
      const found = after ? find(after) : [];
      const seen = new Set(before && found.length > 0 ? find(before).map(idOf) : []);
      for (const one of found) {
        if (seen.has(idOf(one))) continue;
        seen.add(idOf(one));
        const isHidden = this.options.redacts && !isGkeWord(one.value);
        const value = isHidden ? REDACTED : cutToBytes(one.value, LONGEST_UNKNOWN_BYTES);
        const unknown = { kind: one.kind, value };
        const known = this.unknowns.get(idOf(unknown));
        if (known) known.count++;
        else if (this.unknowns.size < MOST_UNKNOWNS) {
          this.unknowns.set(idOf(unknown), { ...unknown, count: 1 });
          this.options.onNews({ kind: 'unknown', unknown });
        }
      }
    });
  }

  private async readUnprobed(): Promise<ReadonlySet<string> | undefined> {
    const { api, policy } = this.options;
    if (policy.maxProbes === 0 || !isQuarantineOn(policy)) return undefined;
    const stored = await readHistoryConfigMap(new Reader(api), await findControllerNamespace(api));
    const history = stored && readHistory(stored);
    return history ? unprobedIn(history) : undefined;
  }
}

function startErrorFor(error: unknown, resource: Resource<unknown>): unknown {
  if (endsEverything(error)) return error;
  const { message, cause } = gapFor(error, 'list and watch', resource);
  const advice = cause === 'forbidden' ? ' Bind the roles of deploy/reader.yaml cluster-wide.' : '';
  return new SetupError(`${message}.${advice}`);
}
