// Changes to a site's queues, for cases that need more than one flavor or one ClusterQueue.
import { CUSTOM } from '../../../src/sandbox/kinds.js';
import { partitionLabel } from '../../../src/sandbox/labels.js';

export async function giveEachCubeAFlavor(cluster, { name, cubes }) {
  const { spec: flavor } = await cluster.api.get(CUSTOM.ResourceFlavor, { name });
  const { resourceGroups } = (await cluster.api.get(CUSTOM.ClusterQueue, { name })).spec;
  const quota = resourceGroups[0].flavors.pop();
  for (const [at, { id }] of cubes.entries()) {
    const metadata = { name: `${name}-${at}` };
    const nodeLabels = { ...flavor.nodeLabels, [partitionLabel('4x4x4', 'id')]: id };
    await cluster.api.create(CUSTOM.ResourceFlavor, { metadata, spec: { ...flavor, nodeLabels } });
    resourceGroups[0].flavors.push({ ...quota, ...metadata });
  }
  await cluster.mergePatch(CUSTOM.ClusterQueue, { name }, { spec: { resourceGroups } });
}

/** Adds a queue with no chips of its own to the site's cohort, and resolves to its LocalQueue's name. */
export async function addBorrower(cluster, { name }) {
  const lender = { cohortName: name, preemption: { reclaimWithinCohort: 'Any' } };
  await cluster.mergePatch(CUSTOM.ClusterQueue, { name }, { spec: lender });
  const { spec } = await cluster.api.get(CUSTOM.ClusterQueue, { name });
  spec.resourceGroups[0].flavors.at(-1).resources[0].nominalQuota = 0;
  const clusterQueue = `${name}-borrower`;
  await cluster.api.create(CUSTOM.ClusterQueue, { metadata: { name: clusterQueue }, spec });
  const metadata = { namespace: name, name: 'borrower' };
  await cluster.api.create(CUSTOM.LocalQueue, { metadata, spec: { clusterQueue } });
  return metadata.name;
}
