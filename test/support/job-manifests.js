// Jobs as a user writes them, before any webhook. Each is valid for the published CRDs.

export const SHAPE = 'cloud.google.com/gke-tpu-slice-topology';
export const ACCELERATOR = 'cloud.google.com/gke-tpu-accelerator';
export const TOPOLOGY = 'cloud.google.com/gke-tpu-topology';
export const QUEUE = 'kueue.x-k8s.io/queue-name';
export const TPU = 'google.com/tpu';

/** A `shape` or `accelerator` of null leaves it out. */
export function tpuPod(shape = '4x4x4', options = {}) {
  const { tpus = 4, accelerator = 'tpu7x', annotations, selector, spec } = options;
  const { resources = { limits: { [TPU]: tpus } } } = options;
  return {
    metadata: { annotations: { ...(shape !== null && { [SHAPE]: shape }), ...annotations } },
    spec: {
      restartPolicy: 'Never',
      nodeSelector: { ...(accelerator !== null && { [ACCELERATOR]: accelerator }), ...selector },
      containers: [{ name: 'main', image: 'trainer', resources }],
      ...spec,
    },
  };
}

export function cpuPod() {
  return { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'trainer' }] } };
}

function queued(apiVersion, kind, spec) {
  return { apiVersion, kind, metadata: { name: 'train', labels: { [QUEUE]: 'tpus' } }, spec };
}

export function job(template = tpuPod(), parallelism = 16, completions = parallelism) {
  return queued('batch/v1', 'Job', { parallelism, completions, backoffLimit: 1000, template });
}

/** Each entry is `[name, template, parallelism, replicas]`. */
export function jobSet(...entries) {
  return queued('jobset.x-k8s.io/v1alpha2', 'JobSet', {
    replicatedJobs: entries.map(([name, template, parallelism = 1, replicas = 1]) => ({
      name,
      replicas,
      template: { spec: job(template, parallelism).spec },
    })),
  });
}

export function leaderWorkerSet(workerTemplate, size, leaderTemplate) {
  return queued('leaderworkerset.x-k8s.io/v1', 'LeaderWorkerSet', {
    replicas: 2,
    leaderWorkerTemplate: { size, workerTemplate, ...(leaderTemplate && { leaderTemplate }) },
  });
}

export function rayCluster(template, numOfHosts, replicas = 1) {
  return queued('ray.io/v1', 'RayCluster', {
    headGroupSpec: { template: cpuPod() },
    workerGroupSpecs: [{ groupName: 'workers', replicas, numOfHosts, template }],
  });
}

export function rayJob(...workers) {
  return queued('ray.io/v1', 'RayJob', { rayClusterSpec: rayCluster(...workers).spec });
}

/** As LeaderWorkerSet makes it: with its own label, and no queue label. */
export function statefulSet(template = tpuPod()) {
  const labels = { 'leaderworkerset.sigs.k8s.io/name': 'train' };
  return {
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: { name: 'train', labels },
    spec: {
      selector: { matchLabels: { ...labels } },
      template: {
        metadata: { ...template.metadata, labels: { ...labels } },
        spec: { ...template.spec, restartPolicy: 'Always' },
      },
    },
  };
}

export function rayService(...workers) {
  return queued('ray.io/v1', 'RayService', { rayClusterConfig: rayCluster(...workers).spec });
}

export function queuedStatefulSet(template, replicas) {
  return queued('apps/v1', 'StatefulSet', { replicas, ...serving(template) });
}

export function deployment(template, replicas = 3) {
  return queued('apps/v1', 'Deployment', { replicas, ...serving(template) });
}

function serving({ metadata, spec }) {
  return {
    selector: { matchLabels: { app: 'serve' } },
    template: {
      metadata: { ...metadata, labels: { app: 'serve' } },
      spec: { ...spec, restartPolicy: 'Always' },
    },
  };
}

/** With a `total`, the pod is one of a group. */
export function pod({ metadata, spec }, total) {
  const object = queued('v1', 'Pod', spec);
  object.metadata.annotations = { ...metadata?.annotations };
  if (total === undefined) return object;
  object.metadata.labels['kueue.x-k8s.io/pod-group-name'] = 'train';
  object.metadata.annotations['kueue.x-k8s.io/pod-group-total-count'] = String(total);
  return object;
}

/** The template's resources go to the trainer, and the rest into a patch of the runtime. */
export function trainJob({ metadata, spec: { containers, nodeSelector } }, numNodes) {
  const template = { metadata, spec: { nodeSelector } };
  const replicatedJobs = [{ name: 'node', template: { spec: { template } } }];
  return queued('trainer.kubeflow.org/v1alpha1', 'TrainJob', {
    runtimeRef: { name: 'jax' },
    trainer: { numNodes, resourcesPerNode: containers[0].resources },
    runtimePatches: [
      {
        manager: 'example.com/me',
        trainingRuntimeSpec: { template: { spec: { replicatedJobs } } },
      },
    ],
  });
}

export function trainingRuntime(template) {
  return {
    apiVersion: 'trainer.kubeflow.org/v1alpha1',
    kind: 'TrainingRuntime',
    metadata: { name: 'jax' },
    spec: { mlPolicy: { numNodes: 1 }, template: { spec: jobSet(['node', template]).spec } },
  };
}

/** For each queued kind that has whole templates and counts its pods exactly: a job of `pods` pods a Slice, and where their template is. */
export const QUEUED_KINDS = {
  Job: { make: job, templateOf: ({ spec }) => spec.template },
  JobSet: {
    make: (template, pods) => jobSet(['head', cpuPod()], ['workers', template, pods, 2]),
    templateOf: ({ spec }) => spec.replicatedJobs[1].template.spec.template,
  },
  LeaderWorkerSet: {
    make: leaderWorkerSet,
    templateOf: ({ spec }) => spec.leaderWorkerTemplate.workerTemplate,
  },
  RayCluster: { make: rayCluster, templateOf: ({ spec }) => spec.workerGroupSpecs[0].template },
  RayJob: {
    make: rayJob,
    templateOf: ({ spec }) => spec.rayClusterSpec.workerGroupSpecs[0].template,
  },
  RayService: {
    make: rayService,
    templateOf: ({ spec }) => spec.rayClusterConfig.workerGroupSpecs[0].template,
  },
  StatefulSet: { make: queuedStatefulSet, templateOf: ({ spec }) => spec.template },
};
