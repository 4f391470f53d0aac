import { listSome } from '../text/wording.js';
import { describePermission, missingPermissions, type Permission } from '../kube/access.js';
import { type KubeClient, pathOf } from '../kube/client.js';
import { isNotServed, SetupError } from '../kube/errors.js';
import { runsInCluster } from '../kube/kubeconfig.js';
import { resource } from '../kube/resources.js';
import { qualifiedName } from '../kube/types.js';
import type { Log } from '../runtime/log.js';
import { withRetry } from '../runtime/retry.js';
import { ADMISSION_CHECKS, WORKLOADS } from '../workload/workload.js';
import { NAMESPACE } from '../config/installation.js';
import type { RunOptions } from '../config/options.js';
import { permissionsFor } from './permissions.js';

const NAMESPACES = resource('v1', 'Namespace', 'namespaces');
const MOST_NAMED = 4;

/**
 * Where the Lease and the Secret are: the pod's namespace. Outside a pod it is the installed
 * controller's, so that the two share a Lease, or the context's where none is installed.
 */
export async function ownNamespace(client: KubeClient, options: RunOptions): Promise<string> {
  if (runsInCluster() && !options.cluster.kubeconfig && !process.env.KUBECONFIG)
    return client.namespace;
  const look = { resource: NAMESPACES, verb: 'get', name: NAMESPACE };
  if ((await lacking(client, [look])).length > 0) return NAMESPACE;
  const installed = await withRetry(() => client.get(NAMESPACES, { name: NAMESPACE }));
  return installed ? NAMESPACE : client.namespace;
}

/**
 * Throws for what waiting would not cure. A missing Slice API is not among that: the controller
 * reports it on the AdmissionCheck, where Kueue's users look.
 */
export async function preflight(
  client: KubeClient,
  options: RunOptions,
  namespace: string,
  log: Log,
): Promise<void> {
  const { required, optional } = permissionsFor(options, namespace);
  const missing = await lacking(client, required);
  if (missing.length > 0) {
    throw new SetupError(
      `no permission to ${listSome(missing.map(describePermission), MOST_NAMED, ', ')}. Grant what is missing; the roles in deploy/ have all that the controller needs.`,
    );
  }
  for (const kind of [WORKLOADS, ADMISSION_CHECKS]) {
    const path = `${pathOf(kind, {})}?limit=1`;
    await withRetry(() => client.request({ method: 'GET', path, resource: kind.plural })).catch(
      (error: unknown) => {
        if (!isNotServed(error)) throw error;
        throw new SetupError(
          `the cluster does not serve ${qualifiedName(kind)} at ${kind.apiVersion}. Install Kueue v0.15 or later, with its CRDs.`,
        );
      },
    );
  }
  const forgone = (await lacking(client, optional)).map(describePermission);
  if (forgone.length > 0)
    log.warn({ missing: forgone }, 'running without some permissions; apply deploy/ to grant them');
}

/** One at a time, over one connection, so that each is retried by itself. */
async function lacking(client: KubeClient, wanted: Permission[]): Promise<Permission[]> {
  const missing: Permission[] = [];
  for (const permission of wanted)
    missing.push(...(await withRetry(() => missingPermissions(client, [permission]))));
  return missing;
}
