import { listSome } from '../text/wording.js';
import { describePermission, missingPermissions, type Permission } from '../kube/access.js';
import { pathOf } from '../kube/client.js';
import { isNotServed, SetupError } from '../kube/errors.js';
import { usesPodIdentity } from '../kube/kubeconfig.js';
import { NAMESPACES } from '../kube/resources.js';
import { qualifiedName } from '../kube/types.js';
import { ADMISSION_CHECKS, WORKLOADS } from '../workload/workload.js';
import { WEBHOOK_CONFIGURATIONS } from '../runtime/certificates/resources.js';
import { NAMESPACE, WEBHOOK_CONFIGURATION_NAME } from '../config/installation.js';
import { installedNamespace } from './installed-namespace.js';
import type { Parts } from './parts.js';
import { permissionsFor } from './permissions.js';

const MOST_NAMED = 4;

type Connected = Pick<Parts, 'options' | 'log' | 'upkeepClient' | 'retry'>;

/**
 * Where the Lease and the Secret are: the pod's namespace. Outside a pod it is the installed
 * controller's, so that the two share a Lease, or the context's where none is installed.
 */
export async function ownNamespace(parts: Connected): Promise<string> {
  const { options, upkeepClient: client, retry } = parts;
  if (usesPodIdentity(options.cluster)) return client.namespace;
  const mayGet = async (resource: Permission['resource'], name: string): Promise<boolean> =>
    (await lacking(parts, [{ resource, verb: 'get', name }])).length === 0;
  if (await mayGet(WEBHOOK_CONFIGURATIONS, WEBHOOK_CONFIGURATION_NAME)) {
    const namespace = await retry(() => installedNamespace(client));
    if (namespace) return namespace;
  }
  if (!(await mayGet(NAMESPACES, NAMESPACE))) return NAMESPACE;
  const installed = await retry(() => client.get(NAMESPACES, { name: NAMESPACE }));
  return installed ? NAMESPACE : client.namespace;
}

/**
 * Throws for what waiting would not cure. A missing Slice API is not among that: the controller
 * reports it on the AdmissionCheck, where Kueue's users look.
 */
export async function preflight(parts: Connected, namespace: string): Promise<void> {
  const { options, log, upkeepClient: client, retry } = parts;
  const { required, optional } = permissionsFor(options, namespace);
  const missing = await lacking(parts, required);
  if (missing.length > 0) {
    throw new SetupError(
      `no permission to ${listSome(missing.map(describePermission), MOST_NAMED, ', ')}. Grant what is missing; the roles in deploy/ have all that the controller needs.`,
    );
  }
  for (const kind of options.webhooksOnly ? [] : [WORKLOADS, ADMISSION_CHECKS]) {
    const path = `${pathOf(kind, {})}?limit=1`;
    await retry(() => client.request({ method: 'GET', path, resource: kind.plural })).catch(
      (error: unknown) => {
        if (!isNotServed(error)) throw error;
        throw new SetupError(
          `the cluster does not serve ${qualifiedName(kind)} at ${kind.apiVersion}. Install Kueue v0.15 or later, with its CRDs.`,
        );
      },
    );
  }
  const forgone = (await lacking(parts, optional)).map(describePermission);
  if (forgone.length > 0)
    log.warn({ missing: forgone }, 'running without some permissions; apply deploy/ to grant them');
}

/** One at a time, over one connection, so that each is retried by itself. */
async function lacking(
  { upkeepClient: client, retry }: Connected,
  wanted: Permission[],
): Promise<Permission[]> {
  const missing: Permission[] = [];
  for (const permission of wanted)
    missing.push(...(await retry(() => missingPermissions(client, [permission]))));
  return missing;
}
