import { afterAll, afterEach, beforeAll } from '@jest/globals';
import { NODES } from '../../src/kube/resources.js';
import { CUSTOM, PODS } from '../../src/sandbox/kinds.js';
import { startCluster } from './cluster.js';
import { startController } from './controller.js';
import { startTap } from './tap.js';
import { until } from './until.js';
import { createCheck, podSet, submit } from './workloads.js';

/**
 * Sets a test file up with a cluster, the GKE stand-in, our AdmissionCheck, and a controller behind
 * a tap. Tests get hardware and Workloads of their own from it, so they can share the rest.
 */
export function useScene(defaultArgs = []) {
  const scene = new Scene(defaultArgs);
  beforeAll(() => scene.start());
  afterEach(() => scene.undos.splice(0).forEach((undo) => undo()));
  afterAll(() => scene.cluster?.stop());
  return scene;
}

class Scene {
  undos = [];
  #count = 0;

  constructor(defaultArgs) {
    this.defaultArgs = defaultArgs;
  }

  async start() {
    this.cluster = await startCluster();
    this.api = this.cluster.api;
    this.gke = await this.cluster.startGke({ labelNodes: false, retryMs: 600_000 });
    this.tap = await startTap(this.cluster);
    await createCheck(this.api);
    await this.restart();
  }

  /** Kills the controller, does `meanwhile`, and starts one with these further flags. */
  async restart(args = [], meanwhile) {
    await this.controller?.kill();
    await meanwhile?.();
    this.args = args;
    const flags = ['--log-level=debug', ...this.defaultArgs, ...args];
    this.controller = await startController(this.cluster, flags, {
      kubeconfig: this.tap.kubeconfig,
    });
  }

  /** Makes sure that the controller runs with these further flags. */
  async use(...args) {
    if (args.join() !== this.args.join()) await this.restart(args);
  }

  /** Has an injected fault undone after the test at the latest, and returns the undo. */
  during(undo) {
    this.undos.push(undo);
    return undo;
  }

  /** New cubes of one Node each, unless `real` asks for 16 Nodes and sub-slice partitions. */
  async cubes(cubes = 1, { real = false, ...options } = {}) {
    const prefix = `f${this.#count++}x`;
    return (await this.cluster.addFleet({ prefix, cubes, wholeCubeNodes: !real, ...options }))
      .cubes;
  }

  /** A Workload of one pod set, or of several. By default a pod takes a whole cube. */
  job(podSets = {}, options = {}) {
    const sets = [podSets].flat().map((set) => podSet({ shape: '4x4x4', tpus: 64, ...set }));
    return submit(this.api, { name: `job-${this.#count++}`, podSets: sets, ...options });
  }

  /** An admitted Workload with one ready Slice on each of `count` new cubes. */
  async running(count = 1, options) {
    const cubes = await this.cubes(count);
    const job = await this.job({ count, subGroupCount: count }, options);
    await job.run(hostsOf(cubes));
    const owned = await job.slices();
    const slices = cubes.map(({ id }) => owned.find(({ spec }) => spec.partitionIds[0] === id));
    return { job, cubes, slices, cube: cubes[0], slice: slices[0], name: slices[0].metadata.name };
  }

  /** An admitted Workload with a pod on each of these cubes. `slices` and `pods` are in their order. */
  async training(cubes, podSetOptions) {
    const count = cubes.length;
    const job = await this.job({ count, subGroupCount: count, ...podSetOptions });
    await job.run(hostsOf(cubes));
    const owned = await job.slices();
    const slices = cubes.map(({ id }) => owned.find(({ spec }) => spec.partitionIds[0] === id));
    const pods = await Promise.all(
      cubes.map(({ nodes }, replica) => job.startPod(nodes[0], { tpus: 64, replica })),
    );
    return { job, slices, pods, name: slices[0].metadata.name };
  }

  /** Takes a cube of one Node. */
  patchNode({ nodes: [name] }, patch) {
    return this.cluster.mergePatch(NODES, { name }, patch, patch.status && 'status');
  }

  setHealth(cube, state) {
    const labels = { 'cloud.google.com/gke-tpu-partition-4x4x4-state': state };
    return this.patchNode(cube, { metadata: { labels } });
  }

  /** No kubelet confirms a deletion here, so a deleted pod stays terminating. */
  async isDeleted({ metadata }) {
    const pod = await this.api.get(PODS, metadata);
    return !pod || pod.metadata.deletionTimestamp !== undefined;
  }

  /** Answers 403 to each of the controller's requests that passes `test`, until the test ends. */
  forbid(test) {
    const status = { kind: 'Status', code: 403, reason: 'Forbidden', message: 'not allowed' };
    return this.during(this.tap.intercept((request) => (test(request) ? status : undefined)));
  }

  slice(name) {
    return this.api.get(CUSTOM.Slice, { name });
  }

  untilGone(name) {
    return until(`Slice ${name} is gone`, async () => !(await this.slice(name)));
  }

  /** Creates a Slice that the controller did not, and waits until it is `ACTIVE`. */
  async formSlice(name, topology, partitionIds, metadata) {
    await this.api.create(CUSTOM.Slice, {
      metadata: { name, ...metadata },
      spec: { type: 'tpu7x', topology, partitionIds },
    });
    return this.untilActive(name);
  }

  untilActive(name) {
    return until(`Slice ${name} is ACTIVE`, async () => {
      const slice = await this.slice(name);
      return slice.status?.conditions?.some(({ reason }) => reason === 'ACTIVE') && slice;
    });
  }

  /** Waits until the controller's latest pass over the Workload took this rule and had nothing to do. */
  rests(job, rule) {
    const latest = () =>
      this.controller.logs.findLast((log) => log.message === 'decided' && log.workload === job.key);
    return until(
      `${job.name} rests on the rule ${rule}`,
      () => latest()?.rule === rule && latest().actions === 0,
      { show: latest },
    );
  }

  /**
   * Takes a new Workload through every watch and both lanes of deferred writes. Whatever the
   * controller was going to do about earlier changes is done by then. Resolves to that Workload.
   */
  async quiesce() {
    const [cube] = await this.cubes();
    const sentinel = await this.job();
    const proceed = this.gke.holdForming(cube.id);
    await sentinel.reserve(cube.nodes);
    await sentinel.until('Pending', /Slice/);
    proceed();
    await sentinel.until('Ready');
    await until('the background lane is through', async () => {
      const isPromoted =
        this.args.includes('--report-workload-annotations=false') ||
        (await sentinel.annotations())['slicegate.dev/current-revision'];
      return isPromoted && (await sentinel.events()).some(({ reason }) => reason === 'SlicesReady');
    });
    return sentinel;
  }
}

export const hostsOf = (cubes) => cubes.flatMap(({ nodes }) => nodes);

/** The marks that Google's open-source controller puts on a Slice. */
export const googleMarks = (job, podSetName = 'main') => ({
  annotations: {
    'accelerator.gke.io/owner-workload-namespace': job.namespace,
    'accelerator.gke.io/owner-workload-name': job.name,
    'accelerator.gke.io/owner-podset-name': podSetName,
  },
});
