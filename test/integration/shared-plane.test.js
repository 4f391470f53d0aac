import { existsSync } from 'node:fs';
import { afterEach, expect, test } from '@jest/globals';
import { listAll } from '../../src/kube/api.js';
import { NODES } from '../../src/kube/resources.js';
import { CUSTOM, NAMESPACES } from '../../src/sandbox/kinds.js';
import { startCluster, USUAL_CRDS } from '../support/cluster.js';
import { podSet, submit } from '../support/workloads.js';

let cluster;
afterEach(() => cluster?.stop());

test('the next file gets the same control plane, with nothing of the last one', async () => {
  cluster = await startCluster({ crds: [...USUAL_CRDS, 'RayJob'] });
  const { server } = cluster;
  const namespace = await cluster.addNamespace('left');
  const metadata = { finalizers: ['example.com/hold'] };
  await submit(cluster.api, { name: 'left', namespace, podSets: [podSet({})], metadata });
  await cluster.addFleet();
  const file = cluster.writeFile('left', '');
  await cluster.stop();

  cluster = await startCluster();
  const { api } = cluster;
  expect([cluster.server, existsSync(file)]).toEqual([server, false]);
  expect([await listAll(api, CUSTOM.Workload), await listAll(api, NODES)]).toEqual([[], []]);
  expect(await api.get(NAMESPACES, { name: namespace })).toBeUndefined();
  await expect(api.listPage(CUSTOM.RayJob, {})).rejects.toMatchObject({ code: 404 });
});
