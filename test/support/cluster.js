import { startControlPlane } from '../../src/sandbox/control-plane.js';
import { deleteCrd, installCrds } from '../../src/sandbox/crds/install.js';
import { createFleet } from '../../src/sandbox/fleet.js';
import { startGke } from '../../src/sandbox/gke/gke.js';
import { NAMESPACES } from '../../src/sandbox/kinds.js';
import { apply, mergePatch } from '../../src/sandbox/writes.js';
import { borrowPlane } from './shared-plane.js';
import { showOnTimeout } from './until.js';

export const USUAL_CRDS = ['Workload', 'AdmissionCheck', 'Slice'];

/**
 * An empty cluster of a real etcd and kube-apiserver on loopback, for the tests of one file:
 *
 *     let cluster;
 *     beforeAll(async () => (cluster = await startCluster()));
 *     afterAll(() => cluster?.stop());
 *
 * Options: `crds`, the kinds to install (keys of `CUSTOM` in src/sandbox/kinds.ts; name only those
 * that you need, as the published ones are slow); `crdDir: ''` to ignore SLICEGATE_CRD_DIR; and
 * `apiServerArgs` and `savesCpu: false`. With all of `USUAL_CRDS` and no other option, it is the
 * control plane that this worker's last file used, which saves several seconds.
 *
 * It resolves to a `ControlPlane` (src/sandbox/control-plane.ts: `api`, `kubeconfig`, `server`,
 * `directory`, `kubectl`, `writeKubeconfig`, `serviceAccountToken`, `killApiServer`,
 * `startApiServer`, `certificateFile`, `keyFile`, `caBundle`) with the methods below added.
 */
export async function startCluster(options = {}) {
  const { crds = USUAL_CRDS, crdDir } = options;
  const { plane, giveBack } = await planeFor({ ...options, crds });
  const { api } = plane;
  const cleanUps = [giveBack];
  const cluster = Object.assign(plane, {
    installCrds: (kinds) => installCrds(api, kinds, crdDir),
    deleteCrd: (kind) => deleteCrd(api, kind),

    /** Resolves to `{ cubes, nodes }`: see src/sandbox/fleet.ts. A `prefix` makes it private. */
    addFleet: (fleetOptions) => createFleet(api, fleetOptions),

    async addNamespace(name) {
      await apply(api, NAMESPACES, { metadata: { name } });
      return name;
    },

    /** `mergePatch(NODES, { name }, { metadata: { labels: { key: null } } })`; `'status'` may follow. */
    mergePatch: (...args) => mergePatch(api, ...args),

    /** The GKE stand-in (src/sandbox/gke/gke.ts), with no delays unless they are given. */
    startGke: async (gkeOptions) => cluster.adopt(await startGke(api, gkeOptions)),

    /** Stops a stand-in with the cluster, and shows its last error when a wait fails. */
    adopt(standIn) {
      cluster.onStop(showOnTimeout(() => standIn.loop.lastError?.stack ?? ''));
      cluster.onStop(() => standIn.stop());
      return standIn;
    },

    /** Has `stop` call this, before whatever was started earlier. */
    onStop: (cleanUp) => void cleanUps.push(cleanUp),

    async stop() {
      while (cleanUps.length > 0) await cleanUps.pop()();
    },
  });
  await cluster.installCrds(crds).catch(async (error) => {
    await cluster.stop();
    throw error;
  });
  return cluster;
}

async function planeFor({ crds, crdDir, apiServerArgs, savesCpu = true }) {
  const start = () => startControlPlane({ apiServerArgs, savesCpu });
  if (
    crdDir === undefined &&
    !apiServerArgs &&
    savesCpu &&
    USUAL_CRDS.every((kind) => crds.includes(kind))
  ) {
    return borrowPlane(async () => {
      const plane = await start();
      await installCrds(plane.api, USUAL_CRDS);
      return plane;
    });
  }
  const plane = await start();
  return { plane, giveBack: plane.stop.bind(plane) };
}
