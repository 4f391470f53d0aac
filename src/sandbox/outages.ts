import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode } from '../kube/errors.js';
import { keyOf } from '../kube/types.js';
import { now, putCondition } from './conditions.js';
import { type Gke, PARTITION_FAILED } from './gke/gke.js';
import type { Kubelet } from './kubelet.js';
import { edit } from './loop.js';
import type { Nodes } from './nodes.js';
import type { Pod } from './pod-status.js';
import type { Timings } from './timings.js';

const UNREACHABLE = 'node.kubernetes.io/unreachable';
const NOT_READY = { type: 'Ready', status: 'False', reason: '', message: '' } as const;

export interface Outage {
  /** Resolves once its last sign is in the cluster, or it has been ended. */
  shown: Promise<unknown>;
  /** Mends the hardware, and takes its signs away. A Slice that has failed stays so. */
  end(): Promise<void>;
}

interface Sign {
  afterMs: number;
  show: () => Promise<unknown>;
  hide?: () => Promise<unknown>;
}

/** Breaks hardware. The signs reach the cluster one by one, in the order that they do on GKE. */
export class Outages {
  private readonly open = new Set<Outage>();

  constructor(
    private readonly actors: { gke: Gke; kubelet: Kubelet; nodes: Nodes },
    private readonly timings: Timings,
  ) {}

  /**
   * The host goes silent, and the other pods of its Slice crash or hang. The Slice fails, then the
   * labels change, and the Node turns Unknown last.
   */
  killHost(host: string, { peers = 'hang' }: { peers?: 'crash' | 'hang' } = {}): Outage {
    const { gke, kubelet } = this.actors;
    const { sliceFailsMs, labelLagMs, nodeUnknownMs } = this.timings;
    const crashing = peers === 'crash' ? kubelet.runningOn(gke.hardware.peersOf(host)) : [];
    return this.begin(
      [kubelet.powerOff(host), gke.breakHost(host, sliceFailsMs)],
      [
        ...crashing.map((pod) => ({ afterMs: 0, show: () => kubelet.crash([pod]) })),
        this.unhealthyLabels(host, sliceFailsMs + labelLagMs),
        this.unreachableNode(host, nodeUnknownMs),
      ],
    );
  }

  /** The host lives, but its chips are cut off. Its Slice fails now, and the labels change later. */
  async breakLink(host: string): Promise<Outage> {
    const { gke } = this.actors;
    const { sliceFailsMs, labelLagMs } = this.timings;
    const slice = gke.hardware.holderOf(host);
    const mend = gke.breakHost(host, sliceFailsMs);
    if (slice) await gke.failSlice(slice, PARTITION_FAILED);
    return this.begin([mend], [this.unhealthyLabels(host, labelLagMs)]);
  }

  async endAll(): Promise<void> {
    await Promise.all([...this.open].map((outage) => outage.end()));
  }

  private begin(undos: (() => void)[], signs: Sign[]): Outage {
    const ending = new AbortController();
    const appeared: Sign[] = [];
    const appear = async (sign: Sign): Promise<void> => {
      if (!(await sleep(sign.afterMs, true, { signal: ending.signal }).catch(() => false))) return;
      appeared.push(sign);
      await sign.show();
    };
    const outage = {
      shown: Promise.all(signs.map(appear)),
      end: async (): Promise<void> => {
        if (!this.open.delete(outage)) return;
        ending.abort();
        await outage.shown;
        for (const undo of undos) undo();
        for (const { hide } of appeared) await hide?.();
      },
    };
    // `end` reports a failure, if nobody has waited for `shown`.
    outage.shown.catch(() => {});
    this.open.add(outage);
    return outage;
  }

  private unhealthyLabels(host: string, afterMs: number): Sign {
    const { hardware } = this.actors.gke;
    return {
      afterMs,
      show: () => hardware.labelHealth(host, false),
      hide: () => hardware.labelHealth(host, true),
    };
  }

  /** What the node lifecycle controller does once a kubelet's heartbeats have stopped. */
  private unreachableNode(host: string, afterMs: number): Sign {
    const { nodes, kubelet } = this.actors;
    const show = async (): Promise<void> => {
      const noExecute = { key: UNREACHABLE, effect: 'NoExecute', timeAdded: now() };
      await nodes.setReady([host], 'Unknown');
      await nodes.taint([host], { key: UNREACHABLE, effect: 'NoSchedule' }, noExecute);
      for (const pod of kubelet.runningOn([host])) await this.markNotReady(pod);
    };
    const hide = async (): Promise<void> => {
      await nodes.setReady([host], true);
      await nodes.untaint([host], UNREACHABLE);
    };
    return { afterMs, show, hide };
  }

  private async markNotReady(pod: Pod): Promise<void> {
    const { pods } = this.actors.kubelet;
    try {
      await edit(pods, pod, (draft) => putCondition(draft, NOT_READY), 'status');
    } catch (error) {
      if (!hasCode(error, 404, 409)) throw error;
      await pods.refresh(pod.metadata);
      const newer = pods.get(keyOf(pod.metadata));
      if (newer?.metadata.uid === pod.metadata.uid) await this.markNotReady(newer);
    }
  }
}
