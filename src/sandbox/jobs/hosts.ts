import { Cache } from '../../kube/cache.js';
import { type KubeClient, pathOf } from '../../kube/client.js';
import { NODES } from '../../kube/resources.js';
import { conditionOf, putCondition } from '../conditions.js';
import { PODS } from '../kinds.js';
import { suits } from '../kueue/node-fit.js';
import type { Node } from '../kueue/types.js';
import { HOSTNAME } from '../labels.js';
import { type Pod, reportContainers } from '../pod-status.js';
import { mergePatch } from '../writes.js';
import type { Template } from './job-kinds.js';

const UNSCHEDULABLE = {
  type: 'PodScheduled',
  status: 'False',
  reason: 'Unschedulable',
  message: 'the node that the pod selects cannot take it',
} as const;

/**
 * Stands in for the scheduler and the kubelets. A pod selects one Node, and stays unschedulable for
 * as long as that Node does not suit it. No container is run.
 */
export class Hosts {
  readonly nodes: Cache<Node>;

  constructor(
    private readonly api: KubeClient,
    private readonly pods: Cache<Pod>,
    /** Hears of each waiting pod whose Node has changed. */
    onNodeChange: (pod: Pod) => void,
  ) {
    this.nodes = new Cache<Node>(api, NODES);
    const waiting = pods.index((pod) => (pod.spec?.nodeName ? [] : [hostOf(pod)]));
    this.nodes.onChange(
      (_, after) => after && waiting.get(after.metadata.name).forEach(onNodeChange),
    );
  }

  /** The spec of a new pod for that Node. It is bound from the start if it can be, to save a write. */
  place<Spec extends Template['spec']>(spec: Spec, host: string): Spec {
    const placed = { ...spec, nodeSelector: { ...spec?.nodeSelector, [HOSTNAME]: host } };
    return this.fits({ spec: placed }) ? { ...placed, nodeName: host } : placed;
  }

  async start(pod: Pod): Promise<void> {
    if (!pod.spec?.nodeName && !this.fits(pod)) {
      if (!conditionOf(pod, 'PodScheduled'))
        await this.report(pod, (draft) => putCondition(draft, UNSCHEDULABLE));
      return;
    }
    if (!pod.spec?.nodeName) await this.bind(pod);
    await this.report(pod, (draft) => reportContainers(draft, { is: 'running' }));
  }

  succeed(pod: Pod): Promise<void> {
    return this.report(pod, (draft) => reportContainers(draft, { is: 'ended', exitCode: 0 }));
  }

  private fits(template: Template): boolean {
    const node = this.nodes.get(hostOf(template));
    return node !== undefined && suits(node, template);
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

  private async report(pod: Pod, change: (draft: Pod) => void): Promise<void> {
    const draft = structuredClone(pod);
    change(draft);
    const { status } = draft;
    this.pods.learn(await mergePatch(this.api, PODS, pod.metadata, { status }, 'status'));
  }
}

function hostOf({ spec }: Template): string {
  return spec?.nodeSelector?.[HOSTNAME] ?? '';
}
