import type { KubeClient } from '../kube/client.js';
import { isConflict } from '../kube/errors.js';
import { NODES } from '../kube/resources.js';
import type { Taint } from '../kube/types.js';
import { PARTITION_NODES, partitionLabel, TPU } from './labels.js';
import { mergePatch } from './writes.js';

const READINESS = {
  true: { status: 'True', reason: 'KubeletReady' },
  false: { status: 'False', reason: 'KubeletNotReady' },
  Unknown: { status: 'Unknown', reason: 'NodeStatusUnknown' },
};

/** Changes Nodes as GKE, a kubelet or an operator would. `names` is a list of Node names. */
export class Nodes {
  constructor(private readonly api: KubeClient) {}

  /** A value of null removes a label. */
  label(names: string[], labels: Record<string, string | null>): Promise<void> {
    return this.patch(names, { metadata: { labels } });
  }

  /** Takes a cube or a smaller partition, and a state such as `UNHEALTHY`. */
  setHealth({ nodes }: { nodes: string[] }, state: string): Promise<void> {
    const [shape] = Object.entries(PARTITION_NODES).find(([, size]) => size === nodes.length)!;
    return this.label(nodes, { [partitionLabel(shape, 'state')]: state });
  }

  /** `agoMs` dates the transition back, which spares a case the wait for a grace. */
  setReady(names: string[], isReady: boolean | 'Unknown', { agoMs = 0 } = {}): Promise<void> {
    const ready = {
      type: 'Ready',
      ...READINESS[`${isReady}`],
      lastHeartbeatTime: new Date().toISOString(),
      lastTransitionTime: new Date(Date.now() - agoMs).toISOString(),
    };
    return this.patch(names, { status: { conditions: [ready] } }, 'status');
  }

  /** Sets how many chips the device plugin offers. */
  setChips(names: string[], chips: number): Promise<void> {
    return this.patch(names, { status: { allocatable: { [TPU]: String(chips) } } }, 'status');
  }

  cordon(names: string[], unschedulable = true): Promise<void> {
    return this.patch(names, { spec: { unschedulable } });
  }

  taint(names: string[], ...added: Taint[]): Promise<void> {
    const stays = (taint: Taint): boolean =>
      !added.some(({ key, effect }) => key === taint.key && effect === taint.effect);
    return this.changeTaints(names, (taints) => [...taints.filter(stays), ...added]);
  }

  untaint(names: string[], key: string): Promise<void> {
    return this.changeTaints(names, (taints) => taints.filter((taint) => taint.key !== key));
  }

  async remove(names: string[]): Promise<void> {
    await Promise.all(names.map((name) => this.api.remove(NODES, { name })));
  }

  private async changeTaints(names: string[], change: (taints: Taint[]) => Taint[]): Promise<void> {
    const changeOne = async (name: string): Promise<void> => {
      const { metadata, spec } = (await this.api.get(NODES, { name }))!;
      await this.patch([name], {
        metadata: { resourceVersion: metadata.resourceVersion },
        spec: { taints: change(spec?.taints ?? []) },
      }).catch((error: Error) => (isConflict(error) ? changeOne(name) : Promise.reject(error)));
    };
    await Promise.all(names.map(changeOne));
  }

  private async patch(names: string[], body: object, subresource?: 'status'): Promise<void> {
    await Promise.all(
      names.map((name) => mergePatch(this.api, NODES, { name }, body, subresource)),
    );
  }
}
