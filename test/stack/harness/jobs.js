import { resource } from '../../../src/kube/resources.js';
import { example } from '../../e2e/site.js';
import { chipsOf, SHAPE } from './judge.js';
import { QUICK_TIMINGS } from './settings.js';

export const RECOVERY = 'slicegate.dev/recovery';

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
  scaleDown(group.workerTemplate, shape);
  return manifest;
}

/** Has one worker group for each number in `groups`, with that many replicas. */
export function rayCluster(groups = [1], shape = '2x2x2') {
  const [manifest] = example('raycluster');
  const [group] = manifest.spec.workerGroupSpecs;
  scaleDown(group.template, shape);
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

/** Takes `rayjob` or `rayservice`. */
export function rayExample(file, shape = '2x2x2') {
  const [manifest] = example(file);
  const [group] = (manifest.spec.rayClusterSpec ?? manifest.spec.rayClusterConfig).workerGroupSpecs;
  group.numOfHosts = podsIn(shape);
  scaleDown(group.template, shape);
  return manifest;
}

export function statefulSet(shape = '2x2x2') {
  const [manifest] = example('statefulset');
  manifest.spec.replicas = podsIn(shape);
  scaleDown(manifest.spec.template, shape);
  return manifest;
}

/** examples/repairable-jobset.yaml in another size. */
export function repairable(replicas = 2, shape = '2x2x2', recovery = 'repair') {
  const [manifest] = example('repairable-jobset');
  const [workers] = manifest.spec.replicatedJobs;
  workers.replicas = replicas;
  reshape(workers.template.spec, shape);
  return annotated(manifest, { [RECOVERY]: recovery });
}

/** The pod templates of a manifest of any kind that use TPUs. */
export function templatesOf(value) {
  if (typeof value !== 'object' || value === null) return [];
  if (value.spec?.containers) return chipsOf(value) > 0 ? [value] : [];
  return Object.values(value).flatMap(templatesOf);
}

/** Adds annotations to those templates, and returns the manifest. */
export function annotated(manifest, annotations) {
  for (const { metadata } of templatesOf(manifest))
    Object.assign(metadata.annotations, annotations);
  return manifest;
}

/** Sets those templates' grace, and returns the manifest. */
export function withGrace(manifest, ms = QUICK_TIMINGS.podGraceMs) {
  for (const { spec } of templatesOf(manifest)) spec.terminationGracePeriodSeconds = ms / 1000;
  return manifest;
}

function reshape(spec, shape) {
  spec.parallelism = spec.completions = podsIn(shape);
  scaleDown(spec.template, shape);
}

function scaleDown(template, shape) {
  withGrace(annotated(template, { [SHAPE]: shape }));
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
