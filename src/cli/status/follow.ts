import { type Source, SOURCES } from '../../admission/observe/caches.js';
import { ClusterView } from '../../admission/observe/view.js';
import { Cache } from '../../kube/cache.js';
import type { KubeClient } from '../../kube/client.js';
import { hasCode, messageOf } from '../../kube/errors.js';
import { type KubeObject, qualifiedName } from '../../kube/types.js';
import { LEASES } from '../../runtime/lease.js';
import { type Controller, type Leader, readController } from '../inspect/controller.js';
import { type Gap, gapFor, Reader } from '../inspect/reader.js';
import { type StatusSnapshot, statusReport, type StatusReport } from './report.js';

/**
 * How often the Lease is read again: it goes stale with no event. Kinds that the user may list but
 * not watch are listed again as often.
 */
const REREAD_MS = 5000;

interface Followed {
  cache: Pick<Cache<KubeObject>, 'state' | 'resource' | 'catchUp' | 'stop'>;
  namespace?: string;
  isFilled: boolean;
  /** Resolves once the first list has succeeded or failed. */
  tried: Promise<void>;
}

/** The status of a cluster, kept current by watches. */
export class Follower {
  private readonly followed: Followed[] = [];
  private readonly view: ClusterView;
  private lease: Leadership = { leader: UNKNOWN, gaps: [] };
  private timer?: NodeJS.Timeout;
  private isStopped = false;

  constructor(
    private readonly api: KubeClient,
    private readonly scope: { namespace: string | undefined; controllerNamespace: string },
    private readonly onChange: () => void,
  ) {
    this.view = new ClusterView({
      workloads: this.follow(SOURCES.workloads, scope.namespace),
      checks: this.follow(SOURCES.checks),
      slices: this.follow(SOURCES.slices),
      nodes: this.follow(SOURCES.nodes),
      pods: this.follow(SOURCES.pods, scope.namespace),
    });
  }

  /** Resolves when there is a first report. Rejects if the server cannot be reached at all. */
  async start(): Promise<void> {
    this.lease = await readLeader(this.api, this.scope.controllerNamespace);
    await Promise.all(this.followed.map(({ tried }) => tried));
    this.rereadLater();
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    clearTimeout(this.timer);
    await Promise.all(this.followed.map(({ cache }) => cache.stop()));
  }

  report(now: number): StatusReport {
    const { leader, options } = this.lease;
    const gaps = [...this.lease.gaps];
    const outdated: Gap[] = [];
    for (const { cache, namespace, isFilled } of this.followed) {
      const { state, resource } = cache;
      if (!('error' in state)) continue;
      // A right can be taken away in mid-watch, and RBAC's refusal names the verb.
      const isListed = isFilled && !messageOf(state.error).includes('cannot list');
      const gap = gapFor(state.error, isListed ? 'watch' : 'list', resource, namespace);
      if (!isListed || gap.cause === 'not-served') gaps.push(gap);
      else if (gap.cause === 'forbidden')
        outdated.push({ ...gap, message: `${gap.message}, so they are listed every few seconds` });
      else outdated.push({ ...gap, message: `${gap.message}. What is shown may be out of date` });
    }
    const snapshot: StatusSnapshot = {
      view: this.view,
      namespace: this.scope.namespace,
      leader,
      options,
      gaps,
    };
    const report = statusReport(snapshot, now);
    return { ...report, unreadable: [...report.unreadable, ...outdated] };
  }

  private follow<T extends KubeObject>(source: Source<T>, namespace?: string): Cache<T> {
    let onTried = (): void => undefined;
    const tried = new Promise<void>((resolve) => (onTried = resolve));
    const cache = new Cache(this.api, source.resource, {
      selection: { ...source.selection, namespace },
      trim: source.trim,
      onState: (state) => {
        if ('error' in state) onTried();
        this.onChange();
      },
    });
    const followed: Followed = { cache, namespace, isFilled: false, tried };
    this.followed.push(followed);
    cache.onChange(this.onChange);
    void cache.start().then(() => {
      followed.isFilled = true;
      onTried();
    });
    return cache;
  }

  private rereadLater(): void {
    if (!this.isStopped) this.timer = setTimeout(() => void this.reread(), REREAD_MS);
  }

  private async reread(): Promise<void> {
    for (const { cache, isFilled } of this.followed)
      if (isFilled && 'error' in cache.state && hasCode(cache.state.error, 403))
        void cache.catchUp();
    this.lease = await readLeader(this.api, this.scope.controllerNamespace).catch(
      (error: unknown) => ({ leader: UNKNOWN, gaps: [gapFor(error, 'get', LEASES)] }),
    );
    this.onChange();
    this.rereadLater();
  }
}

const UNKNOWN: Leader = { state: 'unknown', instance: null, renewedAt: null };

type Leadership = Pick<Controller, 'leader' | 'options'> & { gaps: Gap[] };

/** `status` works without the Deployment, so the user need not hear that it was unreadable. */
export async function readLeader(
  api: KubeClient,
  controllerNamespace: string,
): Promise<Leadership> {
  const reader = new Reader(api);
  const { leader, options } = await readController(reader, controllerNamespace);
  const gaps = reader.gaps.filter(({ resource }) => resource === qualifiedName(LEASES));
  return { leader, options, gaps };
}
