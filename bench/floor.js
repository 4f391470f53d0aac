// The floor: a client that decides nothing, guards nothing, and makes only the writes that an
// admission, a failure, a repair or a release cannot do without.
import PQueue from 'p-queue';
import { connect } from '../src/kube/client.js';
import { CUSTOM, PODS } from '../src/sandbox/kinds.js';
import { CHECK, CONTROLLER, stamp } from '../test/support/workloads.js';
import { FLOOR_HINT } from './driver.js';
import { inParallel, NAMESPACE } from './world.js';

const api = connect({ kubeconfig: process.env.KUBECONFIG }, { fieldManager: 'floor' });
const queue = new PQueue({ concurrency: 32 });
const OWNER = 'accelerator.gke.io/owner-workload-name';
const jobs = new Map();

async function follow(resource, selection, onEvent) {
  const page = await api.listPage(resource, selection);
  for (const object of page.items) onEvent(object, 'ADDED');
  let { resourceVersion } = page.metadata;
  const { signal } = new AbortController();
  for (;;) {
    await api.watch(resource, {
      ...selection,
      resourceVersion,
      signal,
      onOpen() {},
      onEvent({ type, object }) {
        resourceVersion = object.metadata.resourceVersion;
        if (type !== 'BOOKMARK') onEvent(object, type);
      },
    });
  }
}

function onWorkload({ metadata, status }) {
  if (!status?.admission || jobs.has(metadata.name)) return;
  const { shape, ids, recovery } = JSON.parse(metadata.annotations[FLOOR_HINT]);
  jobs.set(metadata.name, { shape, recovery, forming: ids.length, pods: new Set() });
  void queue.add(async () => {
    await api.patch(CUSTOM.Workload, metadata, [
      { op: 'add', path: '/metadata/finalizers', value: [CONTROLLER] },
    ]);
    await inParallel(ids, (id, at) =>
      api.create(CUSTOM.Slice, {
        metadata: { name: `${metadata.name}-${at}`, annotations: { [OWNER]: metadata.name } },
        spec: { type: 'tpu7x', topology: shape, partitionIds: [id] },
      }),
    );
  });
}

/** A repair must be stored before its first step, and the old Slice gone before the new is made. */
async function repair({ metadata, spec }, name) {
  const record = { op: 'add', path: '/metadata/annotations/repair', value: metadata.uid };
  await api.patch(CUSTOM.Workload, { name, namespace: NAMESPACE }, [record]);
  await api.remove(CUSTOM.Slice, metadata);
  await api.create(CUSTOM.Slice, {
    metadata: { name: metadata.name, annotations: { [OWNER]: name } },
    spec,
  });
}

function onSlice({ metadata, spec, status }, type) {
  const state = { ACTIVE: 'Ready', FAILED: 'Retry' }[status?.conditions[0].reason];
  if (!state || type === 'DELETED') return;
  const name = metadata.annotations[OWNER];
  if (state === 'Ready' && --jobs.get(name).forming !== 0) return;
  if (state === 'Retry' && jobs.get(name).recovery) return void repair({ metadata, spec }, name);
  const podSetUpdates = [
    { name: 'main', nodeSelector: { 'cloud.google.com/gke-tpu-topology': jobs.get(name).shape } },
  ];
  const value = { name: CHECK, state, message: state, lastTransitionTime: stamp(), podSetUpdates };
  void queue.add(() =>
    api.patch(
      CUSTOM.Workload,
      { name, namespace: NAMESPACE },
      [{ op: 'replace', path: '/status/admissionChecks/0', value }],
      'status',
    ),
  );
}

function onPod({ metadata, status }) {
  const name = metadata.annotations['kueue.x-k8s.io/workload'];
  const { pods } = jobs.get(name);
  if (status.phase !== 'Succeeded') return pods.add(metadata.name);
  if (!pods.delete(metadata.name) || pods.size > 0) return;
  void queue.add(async () => {
    await api.listPage(PODS, {
      namespace: NAMESPACE,
      labelSelector: `batch.kubernetes.io/job-name=${name}`,
      fieldSelector: 'status.phase!=Succeeded',
    });
    await api.remove(CUSTOM.Slice, { name: `${name}-0` });
  });
}

await Promise.all([
  follow(CUSTOM.Workload, {}, onWorkload),
  follow(CUSTOM.Slice, {}, onSlice),
  follow(PODS, { namespace: NAMESPACE }, onPod),
]);
