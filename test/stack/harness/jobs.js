import { resource } from '../../../src/kube/resources.js';
import { example } from '../../e2e/site.js';
import { chipsOf, SHAPE } from './judge.js';

export const resourceOf = ({ apiVersion, kind }) =>
  resource(apiVersion, kind, `${kind.toLowerCase()}s`);

const podsIn = (shape) => shape.split('x').reduce((product, side) => product * side, 1) / 4;

/** examples/job.yaml in another shape. Small shapes keep a case cheap. */
export function job(shape = '2x2x2') {
  const [manifest] = example('job');
  reshape(manifest.spec, shape);
  return manifest;
}

export function jobSet(replicas = 2, shape = '2x2x2') {
  const [manifest] = example('jobset');
  const [workers] = manifest.spec.replicatedJobs;
  workers.replicas = replicas;
  reshape(workers.template.spec, shape);
  return manifest;
}

export function leaderWorkerSet(replicas = 2, shape = '2x2x2') {
  const [manifest] = example('leaderworkerset');
  const group = manifest.spec.leaderWorkerTemplate;
  manifest.spec.replicas = replicas;
  group.size = podsIn(shape);
  group.workerTemplate.metadata.annotations[SHAPE] = shape;
  return manifest;
}

/** Has one worker group for each number in `groups`, with that many replicas. */
export function rayCluster(groups = [1], shape = '2x2x2') {
  const [manifest] = example('raycluster');
  const [group] = manifest.spec.workerGroupSpecs;
  group.template.metadata.annotations[SHAPE] = shape;
  manifest.spec.workerGroupSpecs = groups.map((replicas, index) => ({
    ...group,
    groupName: `workers${index}`,
    replicas,
    minReplicas: replicas,
    maxReplicas: replicas,
    numOfHosts: podsIn(shape),
  }));
  return manifest;
}

function reshape(spec, shape) {
  spec.parallelism = spec.completions = podsIn(shape);
  spec.template.metadata.annotations[SHAPE] = shape;
}

/** How many Slices a manifest asks for. */
export function replicasOf({ kind, spec }) {
  const total = (groups, templateOf) =>
    groups
      .filter((group) => chipsOf(templateOf(group)) > 0)
      .reduce((sum, { replicas = 1 }) => sum + replicas, 0);
  const ray = (spec.rayClusterSpec ?? spec.rayClusterConfig ?? spec).workerGroupSpecs;
  if (ray) return total(ray, ({ template }) => template);
  if (kind === 'JobSet') return total(spec.replicatedJobs, (group) => group.template.spec.template);
  return ['LeaderWorkerSet', 'Deployment'].includes(kind) ? (spec.replicas ?? 1) : 1;
}
