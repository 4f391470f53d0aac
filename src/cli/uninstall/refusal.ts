import { setTimeout as sleep } from 'node:timers/promises';
import { counted } from '../../text/wording.js';
import type { KubeClient } from '../../kube/client.js';
import { readController } from '../inspect/controller.js';
import type { Kubectl } from '../inspect/options.js';
import { Reader } from '../inspect/reader.js';
import { DEPLOYMENT_NAME } from '../../config/installation.js';

/** Longer than a leader takes between two renewals, be it slicegate or Google's controller. */
const RENEWAL_MS = 4000;

/** Why nothing may be taken back now: a running controller would write it all again. */
export async function refusalOf(
  api: KubeClient,
  namespace: string,
  kubectl: Kubectl,
): Promise<string | undefined> {
  const reader = new Reader(api);
  const { leader, deployment } = await readController(reader, namespace);
  const scale = kubectl('scale', `deployment/${DEPLOYMENT_NAME}`, '-n', namespace, '--replicas=0');
  const stop = `Stop it first${deployment ? `: ${scale}` : '.'}`;
  if (leader.state === 'unknown')
    return `cannot tell whether a controller runs. ${reader.gaps.map(({ message }) => `${message}.`).join(' ')}`;

  // A Lease also looks stale when this machine's clock is ahead, but then it keeps changing.
  const isRenewed = async (): Promise<boolean> => {
    await sleep(RENEWAL_MS);
    const later = (await readController(reader, namespace)).leader;
    return !['none', 'released'].includes(later.state) && later.renewedAt !== leader.renewedAt;
  };
  if (leader.state === 'held' || (leader.state === 'stale' && (await isRenewed())))
    return `the controller ${leader.instance} holds the Lease, and would write everything again. ${stop}`;
  const ready = deployment?.status?.readyReplicas;
  return ready
    ? `the controller still has ${counted(ready, 'ready pod')}, and would write everything again. ${stop}`
    : undefined;
}
