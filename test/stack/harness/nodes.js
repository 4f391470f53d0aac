import { isConflict } from '../../../src/kube/errors.js';
import { NODES } from '../../../src/kube/resources.js';
import { PARTITION_NODES, partitionLabel } from '../../../src/sandbox/labels.js';

/** Changes Nodes as GKE, a kubelet or an operator would. `names` is a list of Node names. */
export class Nodes {
  #cluster;

  constructor(cluster) {
    this.#cluster = cluster;
  }

  /** A value of null removes a label. */
  label(names, labels) {
    return this.#patch(names, { metadata: { labels } });
  }

  /** Takes a cube or a smaller partition, and a state such as `UNHEALTHY`. */
  setHealth({ nodes }, state) {
    const [shape] = Object.entries(PARTITION_NODES).find(([, size]) => size === nodes.length);
    return this.label(nodes, { [partitionLabel(shape, 'state')]: state });
  }

  /** `agoMs` dates the transition back, which spares a case the wait for a grace. */
  setReady(names, isReady, { agoMs = 0 } = {}) {
    const ready = {
      type: 'Ready',
      status: isReady ? 'True' : 'False',
      reason: isReady ? 'KubeletReady' : 'KubeletNotReady',
      lastHeartbeatTime: new Date().toISOString(),
      lastTransitionTime: new Date(Date.now() - agoMs).toISOString(),
    };
    return this.#patch(names, { status: { conditions: [ready] } }, 'status');
  }

  cordon(names, unschedulable = true) {
    return this.#patch(names, { spec: { unschedulable } });
  }

  taint(names, taint) {
    return this.#changeTaints(names, (taints) => [...taints, taint]);
  }

  untaint(names, key) {
    return this.#changeTaints(names, (taints) => taints.filter((taint) => taint.key !== key));
  }

  async remove(names) {
    await Promise.all(names.map((name) => this.#cluster.api.remove(NODES, { name })));
  }

  async #changeTaints(names, change) {
    const changeOne = async (name) => {
      const { metadata, spec } = await this.#cluster.api.get(NODES, { name });
      await this.#patch([name], {
        metadata: { resourceVersion: metadata.resourceVersion },
        spec: { taints: change(spec.taints ?? []) },
      }).catch((error) => (isConflict(error) ? changeOne(name) : Promise.reject(error)));
    };
    await Promise.all(names.map(changeOne));
  }

  async #patch(names, body, subresource) {
    await Promise.all(
      names.map((name) => this.#cluster.mergePatch(NODES, { name }, body, subresource)),
    );
  }
}
