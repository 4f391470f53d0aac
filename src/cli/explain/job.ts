import type { KubeObject } from '../../kube/types.js';
import { QUEUE_LABEL } from '../../webhook/keys.js';
import type { Kubectl } from '../inspect/options.js';
import { jobName } from '../inspect/workload-state.js';
import type { ExplainReport } from './explanation.js';

/** A job that Kueue has made no Workload for. */
export function explainJob(
  { kind, metadata }: KubeObject & { kind: string },
  kubectl: Kubectl,
): ExplainReport['jobWithoutWorkload'] {
  const { name, namespace = '' } = metadata;
  const answer = (summary: string, message: string, ...commands: string[]) =>
    ({ kind, name, namespace, summary, next: { message, commands } }) as const;
  const parent = metadata.ownerReferences?.find(({ controller }) => controller);
  if (parent) {
    return answer(
      `It has no Workload of its own: it is part of ${jobName(parent)}.`,
      `Run slicegate explain on ${jobName(parent)}.`,
    );
  }
  if (!metadata.labels?.[QUEUE_LABEL]) {
    return answer(
      `It has no label ${QUEUE_LABEL}, so Kueue has made no Workload and slicegate forms no Slices for it.`,
      `Add that label, with the name of a LocalQueue, to the manifest. Then delete the ${kind} and apply the manifest again.`,
      kubectl('get', 'localqueues', '-n', namespace),
    );
  }
  return answer(
    'Kueue has made no Workload for it.',
    `That takes a moment at most. If it lasts, see whether Kueue runs and manages the kind ${kind}, and read the job's Events.`,
    kubectl('describe', jobName({ kind, name }), '-n', namespace),
  );
}
