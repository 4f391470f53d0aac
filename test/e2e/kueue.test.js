import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { isConflict } from '../../src/kube/errors.js';
import { NODES } from '../../src/kube/resources.js';
import { conditionOf, holds, now } from '../../src/sandbox/conditions.js';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import { hostsOf } from '../../src/sandbox/kueue/assignment.js';
import { startCluster } from '../support/cluster.js';
import { eventually, until } from '../support/until.js';
import { addSite, FIRST_CRDS, KUEUE_IN_USE, resourceOf, startSandbox, urgency } from './site.js';

// No controller runs here: the tests play the admission check. The same assertions hold for the
// stand-in and for real Kueue, which is what keeps the stand-in true.

let cluster, sandbox, history;
beforeAll(async () => {
  cluster = await startCluster({ crds: FIRST_CRDS });
  ({ history } = sandbox = await startSandbox(cluster));
});
afterAll(() => cluster?.stop());

function activate(name) {
  const active = { type: 'Active', status: 'True', reason: 'Active', message: '' };
  const status = { conditions: [{ ...active, lastTransitionTime: now() }] };
  return cluster.mergePatch(CUSTOM.AdmissionCheck, { name }, { status }, 'status');
}

async function siteOf(name, options) {
  const site = await addSite(cluster, sandbox, name, { ...options, check: name });
  await activate(name);
  return site;
}

/** What slicegate's webhook would add to examples/job.yaml. */
function onOneCube({ spec }) {
  Object.assign(spec.template.metadata.annotations, {
    'kueue.x-k8s.io/podset-required-topology': 'cloud.google.com/gce-topology-block',
    'kueue.x-k8s.io/podset-slice-required-topology': 'cloud.google.com/gke-tpu-partition-4x4x4-id',
    'kueue.x-k8s.io/podset-slice-size': '16',
  });
}

const isReserved = (workload) =>
  holds(workload, 'QuotaReserved') &&
  !holds(workload, 'Evicted') &&
  workload.status.admissionChecks;
const isQueued = (workload) => conditionOf(workload, 'QuotaReserved')?.status === 'False';
const hostsIn = ({ status }) => hostsOf(status.admission.podSetAssignments[0]);

async function answer(site, job, fields) {
  for (;;) {
    const { metadata, status } = await site.waitFor(job, 'is reserved', isReserved);
    const entry = { ...status.admissionChecks[0], lastTransitionTime: now(), ...fields };
    const patch = {
      metadata: { resourceVersion: metadata.resourceVersion },
      status: { admissionChecks: [entry] },
    };
    try {
      await cluster.mergePatch(CUSTOM.Workload, metadata, patch, 'status');
      return entry;
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
  }
}

/** The distinct stages that the Workload has gone through since its check was first in `state`. */
function stagesSince(job, state) {
  const stages = history
    .versionsOf(job)
    .map((workload) =>
      [
        workload.status?.admissionChecks?.[0].state,
        ...['QuotaReserved', 'Evicted'].filter((type) => holds(workload, type)),
      ].join(' '),
    );
  const since = stages.slice(stages.findIndex((stage) => stage.startsWith(state)));
  return since.filter((stage, index) => stage !== since[index - 1]);
}

describe(`what slicegate assumes of Kueue, on ${KUEUE_IN_USE}`, () => {
  test('an inactive check halts the queue', async () => {
    const site = await addSite(cluster, sandbox, 'halt', { check: 'halt' });
    const job = await site.submit('job', 'a', onOneCube);
    await site.waitFor(job, 'is held', isQueued);
    await eventually(async () => {
      const queue = await cluster.api.get(CUSTOM.ClusterQueue, { name: 'halt' });
      expect(conditionOf(queue, 'Active')).toMatchObject({
        status: 'False',
        reason: 'AdmissionCheckInactive',
      });
    });
    await activate('halt');
    expect(hostsIn(await site.waitFor(job, 'is reserved', isReserved))).toEqual(
      site.cubes[0].nodes,
    );
  });

  test('Retry waits out its delay with quota held, evicts, and places the job again', async () => {
    const site = await siteOf('retry');
    const job = await site.submit('job', 'a', onOneCube);
    const podSetUpdates = [{ name: 'main', nodeSelector: { formed: 'yes' } }];
    await answer(site, job, { state: 'Ready', podSetUpdates });
    await site.runs(job);
    expect((await site.get(job)).spec.template.spec.nodeSelector).toHaveProperty('formed', 'yes');

    const retry = await answer(site, job, { state: 'Retry', requeueAfterSeconds: 2 });
    const again = await site.waitFor(
      job,
      'is reserved again',
      (w) => isReserved(w) && conditionOf(w, 'Evicted'),
    );
    expect(stagesSince(job, 'Retry')).toEqual([
      'Retry QuotaReserved',
      'Pending QuotaReserved Evicted',
      'Pending Evicted',
      'Pending QuotaReserved',
    ]);
    const [check] = again.status.admissionChecks;
    expect(check).toMatchObject({ retryCount: 1, requeueAfterSeconds: 2, podSetUpdates });
    expect(
      Date.parse(check.lastTransitionTime) - Date.parse(retry.lastTransitionTime),
    ).toBeGreaterThanOrEqual(2000);
    expect(conditionOf(again, 'Requeued')).toMatchObject({
      status: 'True',
      reason: 'BackoffFinished',
    });
    const { spec } = await site.get(job);
    expect(spec.suspend).toBe(true);
    expect(spec.template.spec.nodeSelector).not.toHaveProperty('formed');
  });

  test('Rejected deactivates the Workload, and deleting that brings a new one', async () => {
    const site = await siteOf('reject');
    const job = await site.submit('job', 'a', onOneCube);
    await answer(site, job, { state: 'Rejected' });
    const { metadata } = await site.waitFor(
      job,
      'is deactivated',
      (w) => w.spec.active === false && isQueued(w),
    );
    expect(history.statesOf(job)).toEqual(['Pending', 'Rejected', 'Pending']);
    expect(history.evictionsOf(job)).toEqual(['DeactivatedDueToAdmissionCheck']);

    await cluster.api.remove(CUSTOM.Workload, metadata);
    await site.waitFor(
      job,
      'has a new Workload',
      (w) => w.metadata.uid !== metadata.uid && isReserved(w),
    );
  });

  test("a selector that contradicts the job's ends the Workload", async () => {
    const site = await siteOf('clash');
    const job = await site.submit('job', 'a', onOneCube);
    const nodeSelector = { 'cloud.google.com/gke-tpu-accelerator': 'another' };
    await answer(site, job, { state: 'Ready', podSetUpdates: [{ name: 'main', nodeSelector }] });
    const ended = await site.waitFor(job, 'has ended', (w) => holds(w, 'Finished'));
    expect(conditionOf(ended, 'Finished').reason).toBe('FailedToStart');
  });

  test('placement takes the tightest block, and keeps off a tainted node', async () => {
    const site = await siteOf('taint', { blocks: 2, cubes: 2 });
    const taints = [{ key: 'broken', effect: 'NoSchedule' }];
    await cluster.mergePatch(NODES, { name: site.cubes[2].nodes[5] }, { spec: { taints } });
    const job = await site.submit('job', 'a', onOneCube);
    expect(hostsIn(await site.waitFor(job, 'is reserved', isReserved))).toEqual(
      site.cubes[3].nodes,
    );
  });

  test('beside a flavor with no Topology, TPU pods that name no level stay queued', async () => {
    const site = await siteOf('level');
    const nameless = await site.submit('job', 'nameless');
    await site.waitFor(nameless, 'is held', isQueued);
    await site.waitFor(await site.submit('job', 'later', onOneCube), 'is reserved', isReserved);
    expect(history.versionsOf(nameless).filter(isReserved)).toEqual([]);
  });

  test('quota holds a job back until the one before it has finished, or is deleted', async () => {
    const site = await siteOf('quota', { cubes: 2, chips: 64 });
    const first = await site.submit('job', 'first', onOneCube);
    await answer(site, first, { state: 'Ready' });
    const second = await site.submit('job', 'second', onOneCube);
    await site.waitFor(second, 'is held', isQueued);
    await sandbox.runner.finish(first);
    await site.waitFor(second, 'is reserved', isReserved);
    const finished = await site.waitFor(first, 'is let go', (w) => !w.metadata.finalizers?.length);
    expect(conditionOf(finished, 'Finished')).toMatchObject({
      status: 'True',
      reason: 'Succeeded',
    });
    expect(finished.status.admission).toBeDefined();

    const third = await site.submit('job', 'third', onOneCube);
    await site.waitFor(third, 'is held', isQueued);
    await cluster.api.remove(resourceOf(second), second);
    await until('its Workload is gone', () => !history.workloadOf(second));
    await site.waitFor(third, 'is reserved', isReserved);
  });

  test('a higher priority preempts no more than it needs, and resets the check', async () => {
    const urgent = await urgency(cluster);
    const site = await siteOf('preempt', { cubes: 2 });
    const low = [
      await site.submit('job', 'a', onOneCube),
      await site.submit('job', 'b', onOneCube),
    ];
    for (const job of low) await answer(site, job, { state: 'Ready' });
    for (const job of low) await site.runs(job);
    const high = await site.submit('job', 'high', (job) => [onOneCube(job), urgent(job)]);
    await site.waitFor(high, 'is reserved', isReserved);

    expect(low.flatMap((job) => history.evictionsOf(job))).toEqual(['Preempted']);
    const loser = low.find((job) => history.evictionsOf(job).length > 0);
    expect(stagesSince(loser, 'Ready')).toEqual([
      'Ready QuotaReserved',
      'Pending QuotaReserved Evicted',
      'Pending Evicted',
    ]);
  });
});
