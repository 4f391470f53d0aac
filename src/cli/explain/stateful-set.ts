// `kubectl scale` passes no webhook, so a StatefulSet can get a size that its Workload does not have.
import { resource } from '../../kube/resources.js';
import { counted } from '../../text/wording.js';
import { fillFinding, readDemands } from '../../workload/demands.js';
import { jobOf } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';
import type { Reader } from '../inspect/reader.js';
import { isOutOfSync } from '../inspect/dead-ends.js';
import type { StatefulSet } from './plan.js';
import type { NextStep, NextStepInput } from './step.js';

const STATEFUL_SETS = resource<StatefulSet>('apps/v1', 'StatefulSet', 'statefulsets');

/** The StatefulSet that owns the Workload, if one does and it can be read. */
export async function readStatefulSet(
  reader: Reader,
  workload: Workload,
): Promise<StatefulSet | undefined> {
  const job = jobOf(workload);
  if (job?.kind !== 'StatefulSet') return undefined;
  const id = { namespace: workload.metadata.namespace, name: job.name };
  return (await reader.get(STATEFUL_SETS, id)) ?? undefined;
}

/** What to do for a StatefulSet that was scaled away from its Workload's size. */
export function rescaled({ workload, snapshot, policy }: NextStepInput): NextStep | undefined {
  const [job, [podSet]] = [jobOf(workload), workload.spec.podSets];
  if (job?.kind !== 'StatefulSet' || !podSet || workload.metadata.deletionTimestamp)
    return undefined;
  const { name, namespace = '' } = workload.metadata;
  const { count = 1 } = podSet;
  const replicas = snapshot.statefulSet?.spec?.replicas ?? count;
  const isEnded = isOutOfSync(workload);
  if (replicas === count && !isEnded) return undefined;

  const kubectl = (...args: string[]): string => snapshot.kubectl(...args, '-n', namespace);
  const scale = (size: number): string =>
    kubectl('scale', `statefulset/${job.name}`, `--replicas=${size}`);
  const [demand] = readDemands(workload, policy).demands;
  const [member] = demand?.members ?? [];
  const fits =
    !member ||
    !fillFinding(workload, {
      ...demand!,
      members: [{ ...member, podSet: { ...podSet, count: replicas } }],
    });
  const need = fits
    ? `its Workload was made for ${counted(count, 'replica')}`
    : `${demand!.shape.name} needs ${counted(count, 'replica')}`;
  if (!isEnded) {
    return {
      summary: `The StatefulSet is scaled to ${replicas}, and ${need}. Kueue runs it at that size only`,
      next: 'To run it, scale it back:',
      commands: [scale(count)],
    };
  }
  const size = replicas === count ? '' : `It is scaled to ${replicas}, and ${need}. `;
  return {
    summary: `Stuck: Kueue ended the Workload when the StatefulSet changed its size, and its pods stay gated. ${size}`,
    next: 'Scale it to 0, delete the Workload, and scale it up again once its pods have gone. Kueue then makes a new Workload.',
    commands: [
      scale(0),
      kubectl('delete', 'workload', name),
      kubectl('wait', `statefulset/${job.name}`, '--for=jsonpath={.status.replicas}=0'),
      scale(fits && replicas > 0 ? replicas : count),
    ],
  };
}
