import { CONFIG_MAPS, type ConfigMap } from '../../admission/stored-history.js';
import { HISTORY_CONFIG_MAP_NAME } from '../../config/installation.js';
import { NAMESPACES } from '../../kube/resources.js';
import { Reader } from './reader.js';

/**
 * Null if there is none, and undefined if it could not be read. Where no controller is installed,
 * one that runs outside the cluster keeps it in the context's namespace.
 */
export async function readHistoryConfigMap(
  reader: Reader,
  namespace: string,
): Promise<ConfigMap | null | undefined> {
  const name = HISTORY_CONFIG_MAP_NAME;
  const installed = await reader.get(CONFIG_MAPS, { namespace, name });
  if (installed !== null) return installed;
  const isInstalled = (await new Reader(reader.api).get(NAMESPACES, { name: namespace })) !== null;
  return isInstalled ? null : reader.get(CONFIG_MAPS, { namespace: reader.api.namespace, name });
}
