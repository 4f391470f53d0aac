import { afterAll, beforeAll, expect } from '@jest/globals';
import { listAll } from '../../src/kube/api.js';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import { startCluster } from '../support/cluster.js';
import { startController } from '../support/controller.js';
import { hostsOf } from '../support/scene.js';
import { startTap } from '../support/tap.js';
import { until } from '../support/until.js';
import { createCheck, podSet, submit } from '../support/workloads.js';
import { History } from './history.js';

/** For tests that start dozens of processes or make thousands of connections on a busy machine. */
export const CEILING_MS = 400_000;
export const RAN = ['Pending', 'Ready'];
export const FAILED = [...RAN, 'Retry'];

/**
 * Gives a test file one cluster, and returns `trial(body)`, which makes a test of `body(trial)`.
 * After the body, every job is ended and judged by the recorded history.
 */
export function useTrials() {
  const shared = {};
  let count = 0;
  beforeAll(async () => {
    const cluster = (shared.cluster = await startCluster());
    shared.gke = await cluster.startGke({ labelNodes: false, retryMs: 600_000 });
    shared.history = new History(cluster.api);
    cluster.onStop(() => shared.history.stop());
    await Promise.all([shared.history.start(), createCheck(cluster.api)]);
  });
  afterAll(() => shared.cluster?.stop());
  return (body) =>
    async (...args) => {
      const trial = new Trial(shared, await shared.cluster.addNamespace(`trial${count++}`));
      try {
        trial.tap = await trial.addTap();
        await body(trial, ...args);
        await trial.judge();
      } finally {
        await trial.stop();
      }
    };
}

/** One test's namespace, hardware, controllers and jobs. */
class Trial {
  /** Whether its controllers see only its own Workloads and Slices, so that trials can overlap. */
  isolated = true;
  controllers = [];
  stopped = false;
  #jobs = [];
  #count = 0;

  constructor({ cluster, gke, history }, namespace) {
    Object.assign(this, { cluster, gke, history, namespace, api: cluster.api });
  }

  get leaderFlags() {
    return ['--leader-elect', `--leader-election-namespace=${this.namespace}`];
  }

  async addTap() {
    const tap = await startTap(this.cluster, { tls: true });
    tap.intercept((request) => {
      if (this.isolated) request.path = this.#confined(request);
    });
    return tap;
  }

  async startController(args = [], options) {
    const { kubeconfig } = this.tap;
    const controller = await startController(this.cluster, args, { kubeconfig, ...options });
    this.controllers.push(controller);
    return controller;
  }

  async cubes(cubes = 1) {
    const prefix = `${this.namespace}-${this.#count++}`;
    return (await this.cluster.addFleet({ prefix, cubes, wholeCubeNodes: true })).cubes;
  }

  /** A job of one Slice a replica, whose check must go through exactly `states`. */
  async job(states, replicas = 1) {
    const job = await submit(this.api, {
      name: `job-${this.#count++}`,
      namespace: this.namespace,
      podSets: [podSet({ shape: '4x4x4', tpus: 64, count: replicas, subGroupCount: replicas })],
    });
    this.#jobs.push(job);
    return Object.assign(job, { states, violations: [] });
  }

  /** An admitted job on a new cube. `slice` is its Slice's name. */
  async running(states = RAN) {
    const [cube] = await this.cubes();
    const job = await (await this.job(states)).run(cube.nodes);
    return Object.assign(job, { slice: (await this.sliceOn(cube)).metadata.name });
  }

  async sliceOn({ id }) {
    return (await listAll(this.api, CUSTOM.Slice)).find(({ spec }) => spec.partitionIds[0] === id);
  }

  /** Two Slices form; one fails, and one drains; the job runs again, partly elsewhere, and ends. */
  async lifeCycle() {
    const [failing, healthy, spare] = await this.cubes(3);
    const job = await this.job([...FAILED, ...RAN], 2);
    const proceed = this.gke.holdForming(failing.id);
    await job.reserve(hostsOf([failing, healthy]));
    await job.until('Pending', /Slice/);
    proceed();
    await job.until('Ready');
    await job.admit();
    await job.startPod(healthy.nodes[0]);
    await until('the placement is on record', async () => {
      return (await job.annotations())['slicegate.dev/current-revision'];
    });

    await this.gke.failSlice((await this.sliceOn(failing)).metadata.name, 'a host was lost');
    await job.until('Retry', /a host was lost/);
    await job.untilSlices(1);
    await job.requeue();
    const draining = await until('the healthy Slice drains', async () => {
      const { metadata } = await this.sliceOn(healthy);
      return metadata.annotations['slicegate.dev/draining-since'] && metadata;
    });
    expect(draining.deletionTimestamp).toBeUndefined();
    await job.endPods();
    await job.untilReleased();

    await job.run(hostsOf([healthy, spare]));
    await job.finish();
    await job.untilReleased();
  }

  /** Ends every job, and checks each verdict that was ever stored, and that nothing is left. */
  async judge() {
    for (const job of this.#jobs) if (await job.get()) await job.finish();
    for (const job of this.#jobs) {
      await job.untilReleased();
      await this.history.catchUp(job);
      expect(this.history.statesOf(job)).toEqual(job.states);
      expect(this.history.violationsOf(job)).toEqual(job.violations);
    }
    await until('no Slice is left', async () =>
      (await listAll(this.api, CUSTOM.Slice)).every(
        ({ spec }) => !spec.partitionIds[0].startsWith(`${this.namespace}-`),
      ),
    );
    expect(this.gke.collisions).toEqual([]);
    for (const controller of this.controllers) {
      expect(controller.stderr).not.toMatch(/Error|MaxListeners/);
      expect(controller.logs.filter(({ level }) => level === 'error')).toEqual([]);
    }
  }

  async stop() {
    this.stopped = true;
    await Promise.all(this.controllers.map((controller) => controller.kill()));
  }

  #confined({ method, path, kind, name }) {
    if (name || !['GET', 'WATCH'].includes(method)) return path;
    if (kind === 'workloads')
      return path.replace('/workloads', `/namespaces/${this.namespace}/workloads`);
    if (kind !== 'slices' || path.includes('labelSelector')) return path;
    const selector = `kueue.gke.io/tpu-slice-used-by-namespace=${this.namespace}`;
    return `${path}&labelSelector=${encodeURIComponent(selector)}`;
  }
}

export const isVerdict = ({ kind, body }, state) =>
  kind === 'workloads/status' &&
  body.some(({ path, value }) => /state$/.test(path) && value === state);

export const isCreate = ({ method, kind }) => method === 'POST' && kind === 'slices';

/** A page of a list of every object. Reads of the server's version are not among them. */
export const isList = ({ method, name, path }) =>
  method === 'GET' && !name && !/limit=1\b|used-by-workload/.test(path);

export const untilLogged = (controller, pattern, options) =>
  until(
    `a log line matches ${pattern}`,
    () => controller.output.some((line) => pattern.test(line)),
    options,
  );
