import { type Api, listAll } from '../../kube/api.js';
import { NODE_RESOURCES } from '../../node/resources.js';
import { requestOf } from '../../workload/pod-template.js';
import { PODS } from '../../workload/pod.js';

/** What all the unfinished pods on a Node request, by resource. It counts pods that are not Kueue's too. */
export async function readRequestsOn(api: Api, nodeName: string): Promise<Record<string, number>> {
  const fieldSelector = `spec.nodeName=${nodeName},status.phase!=Succeeded,status.phase!=Failed`;
  const pods = await listAll(api, PODS, { fieldSelector });
  const sumOf = (name: string): number =>
    pods.reduce((sum, { spec }) => sum + requestOf(spec, name), 0);
  return Object.fromEntries(NODE_RESOURCES.map((name) => [name, sumOf(name)]));
}
