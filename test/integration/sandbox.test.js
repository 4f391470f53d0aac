import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { listAll } from '../../src/kube/api.js';
import { connect } from '../../src/kube/client.js';
import { NODES, resource } from '../../src/kube/resources.js';
import { conditionOf, holds } from '../../src/sandbox/conditions.js';
import { ALL_KINDS } from '../../src/sandbox/crds/install.js';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import { startCluster } from '../support/cluster.js';
import { eventually, until } from '../support/until.js';

let cluster, api, gke;
beforeAll(async () => {
  cluster = await startCluster({ crds: ['Slice'] });
  api = cluster.api;
  gke = await cluster.startGke({ retryMs: 50 });
});
afterAll(() => cluster?.stop());

const createSlice = (name, topology, partitionIds, metadata) =>
  api.create(CUSTOM.Slice, {
    metadata: { name, ...metadata },
    spec: { type: 'tpu7x', topology, partitionIds },
  });
const getSlice = (name) => api.get(CUSTOM.Slice, { name });
const reaches = (name, reason) =>
  eventually(async () => {
    const ready = conditionOf(await getSlice(name), 'Ready');
    expect(ready).toMatchObject({ reason });
    return ready;
  });
const nodesIn = (name) =>
  listAll(api, NODES, { labelSelector: `cloud.google.com/gke-tpu-slice=${name}` });

describe('the GKE stand-in', () => {
  test.each([
    ['a'.repeat(50), '4x4x4', ['a'], /name/],
    ['1st', '4x4x4', ['a'], /name/],
    ['a.b', '4x4x4', ['a'], /name/],
    ['s', '4x8x4', ['a', 'b'], /shape/],
    ['s', '1x2x2', ['a'], /shape/],
    ['s', '4x4', ['a'], /shape/],
    ['s', '16x16x40', ['a'], /shape/],
    ['s', '4x4x8', ['a'], /number of partitions/],
    ['s', '2x2x4', ['a', 'b'], /number of partitions/],
    ['s', '4x4x8', ['a', 'a'], /repeated/],
  ])('refuses %s as %s on %j', async (name, topology, ids, message) => {
    await expect(createSlice(name, topology, ids)).rejects.toThrow(message);
  });

  test('forms a Slice, labels its nodes, and takes both back after draining', async () => {
    const { cubes } = await cluster.addFleet({ prefix: 'life', cubes: 2 });
    const form = gke.holdForming('life');
    const drain = gke.holdDraining('life');
    await createSlice('life', '4x4x8', [cubes[0].id, cubes[1].id]);
    expect(await reaches('life', 'ACTIVATING')).toMatchObject({ status: 'False' });
    form();
    await until('its nodes are labelled', async () => holds(await getSlice('life'), 'NodeLabeled'));
    expect(await reaches('life', 'ACTIVE')).toMatchObject({ status: 'True' });
    expect(await nodesIn('life')).toHaveLength(32);
    await expect(
      cluster.mergePatch(CUSTOM.Slice, { name: 'life' }, { spec: { partitionIds: ['x', 'y'] } }),
    ).rejects.toThrow(/cannot be changed/);

    await api.remove(CUSTOM.Slice, { name: 'life' });
    await reaches('life', 'DEACTIVATING');
    drain();
    await until('it is gone', async () => !(await getSlice('life')));
    expect(await nodesIn('life')).toEqual([]);
  });

  test('refuses busy nodes, and tries again only when the Slice asks for it', async () => {
    const [cube] = (await cluster.addFleet({ prefix: 'busy' })).cubes;
    const [first, second] = cube.partitions['2x2x4'];
    await createSlice('holder', '4x4x4', [cube.id]);
    await reaches('holder', 'ACTIVE');
    await createSlice('once', '2x2x4', [first.id]);
    await createSlice('again', '2x2x4', [second.id], {
      annotations: { 'slice.gke.io/retry-on-failure': 'true' },
    });
    expect((await reaches('once', 'SliceCreationFailed')).message).toContain('holder');
    await reaches('again', 'SliceCreationFailed');
    expect(gke.collisions).toContainEqual({ slice: 'once', holder: 'holder' });

    await api.remove(CUSTOM.Slice, { name: 'holder' });
    await reaches('again', 'ACTIVE');
    await reaches('once', 'SliceCreationFailed');
  });

  test('fails Slices on unknown, partial or scattered partitions', async () => {
    const { cubes } = await cluster.addFleet({ prefix: 'far', blocks: 2, wholeCubeNodes: true });
    const [partial] = (await cluster.addFleet({ prefix: 'part' })).cubes;
    await api.remove(NODES, { name: partial.nodes[3] });
    await createSlice('unknown', '4x4x4', ['nowhere']);
    expect((await reaches('unknown', 'SliceCreationFailed')).message).toContain('nowhere');
    await createSlice('partial', '4x4x4', [partial.id]);
    expect((await reaches('partial', 'SliceCreationFailed')).message).toContain('15 of its 16');
    await createSlice('far', '4x4x8', [cubes[0].id, cubes[1].id]);
    expect((await reaches('far', 'SliceCreationFailed')).message).toContain('several blocks');
  });

  test('fails a partition or a live Slice on demand', async () => {
    const { cubes } = await cluster.addFleet({ prefix: 'ill', cubes: 2, wholeCubeNodes: true });
    gke.failForming(cubes[0].id);
    await createSlice('bad', '4x4x4', [cubes[0].id]);
    await createSlice('good', '4x4x4', [cubes[1].id]);
    await reaches('bad', 'FAILED');
    await reaches('good', 'ACTIVE');
    await gke.failSlice('good', 'smoke');
    expect(await reaches('good', 'FAILED')).toMatchObject({ status: 'False', message: 'smoke' });
  });
});

describe('the control plane', () => {
  test('stores padded Nodes of about 8 KB', async () => {
    const { nodes } = await cluster.addFleet({ prefix: 'padded', padded: true });
    const { length } = JSON.stringify(await api.get(NODES, nodes[0].metadata));
    expect(length).toBeGreaterThan(7500);
    expect(length).toBeLessThan(9000);
  });

  test("knows a ServiceAccount's token, and grants it nothing", async () => {
    await api.create(resource('v1', 'ServiceAccount', 'serviceaccounts'), {
      metadata: { namespace: 'default', name: 'nobody' },
    });
    const token = await cluster.serviceAccountToken('default', 'nobody');
    const client = connect({ kubeconfig: cluster.writeKubeconfig({ token }) });
    await expect(client.listPage(NODES, {})).rejects.toThrow(/default:nobody" cannot list/);
    client.close();
  });

  test('serves each kind on demand, and stops serving a deleted one', async () => {
    await cluster.installCrds(ALL_KINDS);
    expect(await cluster.kubectl(['get', 'workloads,rayjobs,slices'])).toContain('ACTIVE');
    await cluster.deleteCrd('RayJob');
    await expect(api.listPage(CUSTOM.RayJob, {})).rejects.toMatchObject({ code: 404 });
  });

  test('keeps its objects when the API server is killed and started again', async () => {
    await cluster.killApiServer();
    await expect(getSlice('good')).rejects.toThrow(/cannot reach/);
    await cluster.startApiServer();
    await reaches('good', 'FAILED');
  });
});
