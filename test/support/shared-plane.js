// Starting a control plane costs more than many a test file does, so each worker keeps one, and
// empties it between files. It ends with the worker.
import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { listAll } from '../../src/kube/api.js';
import { isNotServed } from '../../src/kube/errors.js';
import { resource } from '../../src/kube/resources.js';
import { ControlPlane } from '../../src/sandbox/control-plane.js';
import { CRDS } from '../../src/sandbox/kinds.js';
import { until } from './until.js';

/** What the API server writes by itself, and no test touches. */
const HOUSEKEEPING =
  /^\/registry\/(leases\/kube-system|flowschemas|prioritylevelconfigurations|ranges|apiregistration\.k8s\.io)\//;
const CRD_KEYS = '/registry/apiextensions.k8s.io/customresourcedefinitions/';
const MOST_ETCD_OPERATIONS = 128;

/**
 * Resolves to the worker's control plane as `start` first made it, and to `giveBack`, which takes
 * the place of its `stop`.
 */
export async function borrowPlane(start) {
  const kept = globalThis.keptByWorker();
  const last = kept.get('plane');
  kept.delete('plane');
  // Each test file has classes of its own, so only the fields are handed on.
  const plane = last
    ? Object.assign(Object.create(ControlPlane.prototype), last.fields)
    : await start();
  const fresh = last?.fresh ?? {
    versions: await storedVersions(plane),
    files: readdirSync(plane.directory),
  };
  plane.keepProcessAlive(true);

  async function giveBack() {
    const { admin, etcd, apiServer } = plane;
    const mayBeKept = !kept.has('plane') && !etcd.exit && !apiServer.exit;
    if (!mayBeKept || !(await empty(plane, fresh))) return ControlPlane.prototype.stop.call(plane);
    admin?.close();
    plane.keepProcessAlive(false);
    const fields = Object.entries(plane).filter(
      ([name, value]) => name !== 'admin' && typeof value !== 'function',
    );
    kept.set('plane', { fields: Object.fromEntries(fields), fresh });
  }
  return { plane, giveBack };
}

/** Removes all that was added, or resolves to false if something that was there has changed. */
async function empty(plane, fresh) {
  const versions = await storedVersions(plane);
  if ([...fresh.versions].some(([key, version]) => versions.get(key) !== version)) return false;
  const added = [...versions.keys()].filter((key) => !fresh.versions.has(key));

  // Through etcd, no finalizer, webhook or missing namespace controller holds a deletion up.
  const deletions = added
    .filter((key) => !key.startsWith(CRD_KEYS))
    .map((key) => ({ request_delete_range: { key: btoa(key) } }));
  while (deletions.length > 0)
    await askEtcd(plane, 'txn', { success: deletions.splice(0, MOST_ETCD_OPERATIONS) });

  const crds = added.some((key) => key.startsWith(CRD_KEYS)) ? await listAll(plane.api, CRDS) : [];
  await Promise.all(
    crds
      .filter(({ metadata }) => added.includes(CRD_KEYS + metadata.name))
      .map((crd) => removeCrd(plane.api, crd)),
  );
  for (const file of readdirSync(plane.directory).filter((one) => !fresh.files.includes(one)))
    rmSync(join(plane.directory, file), { recursive: true });
  return true;
}

async function removeCrd(api, { metadata, spec: { group, names, versions } }) {
  const served = resource(`${group}/${versions[0].name}`, names.kind, names.plural);
  await api.remove(CRDS, metadata);
  await until(
    `${metadata.name} is gone`,
    async () =>
      !(await api.get(CRDS, metadata)) && api.listPage(served, {}).then(() => false, isNotServed),
  );
}

/** The revision of each object in etcd, by its key. */
async function storedVersions(plane) {
  // '0' is the character after '/', so this is every key with that prefix.
  const range = { key: btoa('/registry/'), range_end: btoa('/registry0'), keys_only: true };
  const { kvs } = await askEtcd(plane, 'range', range);
  return new Map(
    kvs
      .map(({ key, mod_revision: revision }) => [atob(key), revision])
      .filter(([key]) => !HOUSEKEEPING.test(key)),
  );
}

async function askEtcd({ etcdUrl }, verb, request) {
  const body = JSON.stringify(request);
  const response = await fetch(`${etcdUrl}/v3/kv/${verb}`, { method: 'POST', body });
  if (!response.ok) throw new Error(`etcd refused a ${verb}: ${await response.text()}`);
  return response.json();
}
