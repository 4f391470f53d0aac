// Where each kind keeps its pod templates and its counts.
import { TPU_RESOURCE } from '../../node/resources.js';
import { SHAPE_ANNOTATION } from '../../workload/request.js';
import { annotationPath, type Path, valueAt } from './fields.js';
import { error, warning } from '../findings.js';
import type { Count, Layout } from './layout.js';
import {
  JOBSET_EXCLUSIVE,
  LEADER_WORKER_SET_EXCLUSIVE,
  POD_GROUP_SIZE,
  TRAINJOB_STEP_LABEL,
} from '../keys.js';
import type { Reader } from './reader.js';

/** What Kubeflow's own runtimes call the replicated job that a TrainJob's `spec.trainer` overrides. */
const USUAL_TRAINER_JOB = 'node';
const TRAINER_RESOURCES = ['spec', 'trainer', 'resourcesPerNode'];

function count(job: Reader, path: Path, whenMissing?: number): Count {
  return { path, value: job.count(path, whenMissing), isDefault: !job.has(path) };
}

function neverRepaired(reason: string): Layout['repairFindings'] {
  return (optIn) => [
    error(optIn, `repair deletes pods, and ${reason}; set this annotation to evict`),
  ];
}

export function batchJob(job: Reader, spec: Path, name: string, jobSetSpec?: Path): Layout {
  return {
    name,
    template: [...spec, 'template'],
    size: count(job, [...spec, 'parallelism'], 1),
    atLeast: count(job, [...spec, 'completions'], Infinity),
    batchJob: { spec, name, jobSetSpec },
  };
}

/** `jobSet` is the way to the JobSet's `metadata` and `spec`. */
export function replicatedJobs(job: Reader, jobSet: Path = []): Layout[] {
  const spec = [...jobSet, 'spec'];
  return job.items([...spec, 'replicatedJobs']).map((item) => {
    const mode = [...item, 'template', 'spec', 'completionMode'];
    return {
      ...batchJob(job, [...item, 'template', 'spec'], job.name([...item, 'name']), spec),
      replicas: count(job, [...item, 'replicas'], 1),
      unranked:
        valueAt(job.object, mode) === 'NonIndexed'
          ? { path: mode, fix: 'set it to Indexed' }
          : undefined,
      exclusiveTopology: [
        [...item, 'template'],
        jobSet,
        [...item, 'template', 'spec', 'template'],
      ].map((owner) => annotationPath(owner, JOBSET_EXCLUSIVE)),
    };
  });
}

export function leaderAndWorkers(job: Reader): Layout[] {
  const group = ['spec', 'leaderWorkerTemplate'];
  const leader = [...group, 'leaderTemplate'];
  const subgroups = [...group, 'subGroupPolicy'];
  return [
    {
      name: 'group',
      template: [...group, 'workerTemplate'],
      leaderTemplate: job.has(leader) ? leader : undefined,
      size: count(job, [...group, 'size'], 1),
      replicas: count(job, ['spec', 'replicas'], 1),
      subgroups: job.has(subgroups) ? subgroups : undefined,
      workloadPerReplica: true,
      exclusiveTopology: [annotationPath([], LEADER_WORKER_SET_EXCLUSIVE)],
    },
  ];
}

export function rayGroups(job: Reader, cluster: Path): Layout[] {
  const headGroup = [...cluster, 'headGroupSpec'];
  const head: Layout = {
    name: 'head',
    template: [...headGroup, 'template'],
    repairFindings: neverRepaired('a Ray cluster loses its work with its head'),
  };
  const workers = job.items([...cluster, 'workerGroupSpecs']).map((group): Layout => {
    const hosts = count(job, [...group, 'numOfHosts'], 1);
    return {
      name: job.name([...group, 'groupName']),
      template: [...group, 'template'],
      // Kueue counts 0 hosts as 1.
      size: hosts.value === 0 ? { ...hosts, value: 1 } : hosts,
      replicas: rayReplicas(job, group),
      unranked: { path: [...group, 'replicas'], fix: 'use a worker group for each Slice' },
    };
  });
  return job.has(headGroup) ? [head, ...workers] : workers;
}

/** KubeRay runs `replicas`, raised to `minReplicas` or lowered to `maxReplicas`. */
function rayReplicas(job: Reader, group: Path): Count {
  const replicas = count(job, [...group, 'replicas'], 0);
  const least = count(job, [...group, 'minReplicas'], 0);
  const most = count(job, [...group, 'maxReplicas'], Infinity);
  const bounds = [least.path, most.path];
  if (replicas.value === undefined) return { ...replicas, bounds };
  if (most.value === 0) return { ...most, bounds };
  const value = Math.max(least.value ?? 0, Math.min(replicas.value, most.value ?? Infinity));
  return { ...replicas, value, bounds };
}

export function statefulSet(job: Reader): Layout[] {
  return [
    {
      name: 'main',
      template: ['spec', 'template'],
      size: count(job, ['spec', 'replicas'], 1),
      repeatsSinglePods: true,
    },
  ];
}

/** Kueue makes a Workload for each pod of a Deployment, so each pod needs a Slice of its own. */
export function deployment(job: Reader): Layout[] {
  return [
    {
      name: 'main',
      template: ['spec', 'template'],
      replicas: count(job, ['spec', 'replicas'], 1),
      workloadPerReplica: true,
      repairFindings: neverRepaired("a Deployment's Workload ends with its one pod"),
    },
  ];
}

/**
 * A group's total may include pods of other roles, which we never see together. So it only has to
 * be large enough here, and the controller checks the exact number in the Workload.
 */
export function podOrGroup(job: Reader): Layout[] {
  const path = annotationPath([], POD_GROUP_SIZE);
  const pod: Layout = {
    name: 'main',
    template: [],
    repairFindings: neverRepaired('no controller replaces a plain pod'),
  };
  const total = valueAt(job.object, path);
  if (total === undefined) return [pod];
  const unknown = { path, value: undefined, isDefault: false };
  const value = typeof total === 'string' && /^\d{1,9}$/.test(total) ? Number(total) : undefined;
  return [{ ...pod, size: unknown, atLeast: { ...unknown, value } }];
}

function namesShape(job: Reader, template: Path): boolean {
  return job.has(annotationPath(template, SHAPE_ANNOTATION));
}

/** The label by which Kubeflow Trainer tells the replicated job of a pod template from the others. */
function stepOf(job: Reader, template: Path): unknown {
  return valueAt(job.object, [...template.slice(0, -2), 'metadata', 'labels', TRAINJOB_STEP_LABEL]);
}

/** The name of the trainer's job. The label may be in another object, and then we go by custom. */
function trainerAmong(job: Reader, layouts: Layout[]): string | undefined {
  const stepIs = (step: unknown) => (layout: Layout) => stepOf(job, layout.template) === step;
  const unlabelled = layouts.filter(stepIs(undefined));
  return (
    layouts.find(stepIs('trainer')) ?? unlabelled.find(({ name }) => name === USUAL_TRAINER_JOB)
  )?.name;
}

/** A TrainJob's templates are in its runtime. It holds only patches, and the trainer's size. */
export function runtimePatches(job: Reader): Layout[] {
  const patched = job
    .items(['spec', 'runtimePatches'])
    .flatMap((patch) =>
      job.items([...patch, 'trainingRuntimeSpec', 'template', 'spec', 'replicatedJobs']),
    )
    .map((item) => ({
      name: job.name([...item, 'name']),
      template: [...item, 'template', 'spec', 'template'],
    }));
  const shaped = patched.filter(({ template }) => namesShape(job, template));
  // A trainer with TPUs needs a shape, so the only job that is given one must be the trainer's.
  const hasTpus = ['limits', 'requests'].some((part) =>
    job.has([...TRAINER_RESOURCES, part, TPU_RESOURCE]),
  );
  const only =
    hasTpus && shaped.length === 1 && !stepOf(job, shaped[0]!.template) ? shaped[0] : undefined;
  const trainer = trainerAmong(job, patched) ?? only?.name;
  const nodes = count(job, ['spec', 'trainer', 'numNodes']);
  const message =
    "slicegate cannot see from here whether the job survives the loss of a pod; set backoffLimitPerIndex in the runtime's Job template";
  return shaped.map((layout) => ({
    ...layout,
    partial: { resources: layout.name === trainer ? TRAINER_RESOURCES : undefined },
    size: layout.name === trainer ? nodes : { ...nodes, value: undefined },
    repairFindings: (optIn) => [warning(optIn, message)],
  }));
}

/** Each TrainJob may set the trainer's number of pods and its TPUs, so a runtime need not. */
export function runtimeJobs(job: Reader): Layout[] {
  const layouts = replicatedJobs(job, ['spec', 'template']);
  const trainer = trainerAmong(job, layouts);
  return layouts
    .filter(({ template }) => namesShape(job, template))
    .map((layout) => ({
      ...layout,
      partial: layout.name === trainer ? {} : undefined,
      size: layout.size && { ...layout.size, value: undefined },
      atLeast: undefined,
    }));
}
