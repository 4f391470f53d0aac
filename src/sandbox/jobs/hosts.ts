import { Cache } from '../../kube/cache.js';
import { type KubeClient, pathOf } from '../../kube/client.js';
import { NODES } from '../../kube/resources.js';
import type { Index } from '../../kube/store.js';
import { conditionOf, putCondition } from '../conditions.js';
import { PODS } from '../kinds.js';
import { suits } from '../kueue/node-fit.js';
import type { Node } from '../kueue/types.js';
import { HOSTNAME } from '../labels.js';
import { edit } from '../loop.js';
import { hasEnded, type Pod } from '../pod-status.js';
import type { PodTemplate } from '../../workload/pod-template.js';

const UNSCHEDULABLE = {
  type: 'PodScheduled',
  status: 'False',
  reason: 'Unschedulable',
  message: 'the node that the pod selects cannot take it',
} as const;

/**
 * Stands in for the scheduler. A pod selects one Node, and stays unschedulable for as long as that
 * Node does not suit it, or a terminating pod still holds its chips.
 */
export class Hosts {
  readonly nodes: Cache<Node>;
  private readonly terminating: Index<Pod>;

  constructor(
    private readonly api: KubeClient,
    private readonly pods: Cache<Pod>,
    /** Hears of each waiting pod whose Node has changed, or has lost a pod. */
    onNodeChange: (pod: Pod) => void,
  ) {
    this.nodes = new Cache<Node>(api, NODES);
    this.terminating = pods.index((pod) =>
      pod.metadata.deletionTimestamp && !hasEnded(pod) ? [hostOf(pod)] : [],
    );
    const waiting = pods.index((pod) => (pod.spec?.nodeName ? [] : [hostOf(pod)]));
    const tell = (host: string): void => waiting.get(host).forEach(onNodeChange);
    this.nodes.onChange((_, after) => after && tell(after.metadata.name));
    pods.onChange((before) => before?.metadata.deletionTimestamp && tell(hostOf(before)));
  }

  /** The spec of a new pod for that Node. It is bound from the start if it can be, to save a write. */
  place<Spec extends PodTemplate['spec']>(spec: Spec, host: string): Spec {
    const placed = { ...spec, nodeSelector: { ...spec?.nodeSelector, [HOSTNAME]: host } };
    return this.fits({ spec: placed }) ? { ...placed, nodeName: host } : placed;
  }

  async schedule(pod: Pod): Promise<void> {
    if (this.fits(pod)) await this.bind(pod);
    else if (!conditionOf(pod, 'PodScheduled'))
      await edit(this.pods, pod, (draft) => putCondition(draft, UNSCHEDULABLE), 'status');
  }

  private fits(template: PodTemplate): boolean {
    const host = hostOf(template);
    const node = this.nodes.get(host);
    return node !== undefined && suits(node, template) && this.terminating.get(host).length === 0;
  }

  private async bind(pod: Pod): Promise<void> {
    const { name, uid } = pod.metadata;
    await this.api.request({
      method: 'POST',
      path: `${pathOf(PODS, pod.metadata)}/binding`,
      body: {
        apiVersion: 'v1',
        kind: 'Binding',
        metadata: { name, uid },
        target: { name: hostOf(pod) },
      },
    });
  }
}

function hostOf({ spec }: PodTemplate): string {
  return spec?.nodeSelector?.[HOSTNAME] ?? '';
}
