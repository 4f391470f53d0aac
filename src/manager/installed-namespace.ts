import type { Api } from '../kube/api.js';
import { WEBHOOK_CONFIGURATIONS } from '../runtime/certificates/resources.js';
import { WEBHOOK_CONFIGURATION_NAME } from '../config/installation.js';

/**
 * The namespace that the webhooks are sent to, if they are registered. A cluster has one such
 * configuration, and it belongs to whichever installation was applied last.
 */
export async function installedNamespace(api: Api): Promise<string | undefined> {
  const configuration = await api.get(WEBHOOK_CONFIGURATIONS, { name: WEBHOOK_CONFIGURATION_NAME });
  return configuration?.webhooks?.[0]?.clientConfig.service?.namespace;
}
