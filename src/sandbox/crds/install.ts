import type { KubeClient } from '../../kube/client.js';
import { isConflict, isNotServed } from '../../kube/errors.js';
import { resource } from '../../kube/resources.js';
import { qualifiedName } from '../../kube/types.js';
import { CRDS, CUSTOM, type CustomKind } from '../kinds.js';
import { waitUntilUp } from '../wait.js';
import { type Crd, ownCrd } from './own.js';
import { publishedCrds } from './published.js';

export const ALL_KINDS = Object.keys(CUSTOM) as CustomKind[];

/**
 * Installs the kinds, and waits until they are served. Each comes from `folder` when that has it,
 * and is our own small CRD otherwise; pass `''` for ours alone. An installed kind is left as it is.
 */
export async function installCrds(
  api: KubeClient,
  kinds: CustomKind[] = ALL_KINDS,
  folder = process.env.SLICEGATE_CRD_DIR,
): Promise<void> {
  const names = kinds.map((kind) => qualifiedName(CUSTOM[kind]));
  const published = folder ? publishedCrds(folder, names) : undefined;
  await Promise.all(
    kinds.map((kind, index) => installCrd(api, published?.get(names[index]!) ?? ownCrd(kind))),
  );
}

export async function installCrd(api: KubeClient, crd: Crd): Promise<void> {
  const { group, names, versions } = crd.spec;
  await api.create(CRDS, crd).catch((error: unknown) => {
    if (!isConflict(error)) throw error;
  });
  const served = resource(`${group}/${versions[0]!.name}`, names.kind, names.plural);
  await waitUntilUp(
    `the CRD ${crd.metadata.name}`,
    async () => (await api.listPage(served, {})) && isDiscoverable(api, crd),
  );
}

interface Discovery {
  items: { metadata: { name: string }; versions: { resources?: { resource: string }[] }[] }[];
}

/** kubectl finds a kind by discovery, which learns of it some time after it is served. */
async function isDiscoverable(api: KubeClient, { spec }: Crd): Promise<boolean> {
  const accept = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
  const { items } = await api.request<Discovery>({ method: 'GET', path: '/apis', accept });
  const versions = items.find(({ metadata }) => metadata.name === spec.group)?.versions ?? [];
  return versions.some(({ resources }) =>
    resources?.some(({ resource }) => resource === spec.names.plural),
  );
}

/** Deletes the kind with its objects, whose finalizers hold it up, and waits until it is gone. */
export async function deleteCrd(api: KubeClient, kind: CustomKind): Promise<void> {
  const id = { name: qualifiedName(CUSTOM[kind]) };
  await api.remove(CRDS, id);
  await waitUntilUp(
    `the deletion of ${id.name}`,
    async () =>
      !(await api.get(CRDS, id)) && api.listPage(CUSTOM[kind], {}).then(() => false, isNotServed),
  );
}
