// The specification of `decide`. Each row sets a cluster up, and names the rule that must match, the
// check's state and message, and every write that may not wait, in order.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { partitionLabel } from '../../../src/sandbox/labels.js';
import { partitionKey } from '../../../src/slice/shape.js';
import { admittedAt } from '../../../src/workload/lifecycle.js';
import { ROOT } from '../../support/paths.js';
import { CONTROLLER, setCondition, stamp } from '../../support/workloads.js';
import { digestOf, madeBy, MINUTE, NOW, SECOND, terminating, TOPOLOGY, World } from './world.js';

const DELETED = { deletionTimestamp: stamp(NOW) };
const BROKEN = { message: 'Partition is in failed state' };
const REPAIR = { recovery: 'repair' };
const HEALTHY_ONLY = { nodeSelector: { [partitionLabel('2x2x4', 'state')]: 'HEALTHY' } };
const BORROWS = { shape: undefined, nodeSelector: { [TOPOLOGY]: '2x2x4' } };

const check = (w) => w.job.status.admissionChecks[0];
const keyOf = ({ id }) => partitionKey('2x2x4', id);

/** The job waits, and its Slice on `a` is in this state. */
function waitsOn(w, reason, { agoMs, metadata, message, ...options } = {}) {
  w.reserved([w.a], { agoMs, ...options }).metadata.finalizers = [CONTROLLER];
  w.slice(w.a, reason, { agoMs, metadata, message });
}

/** The job ran on `a`, and its pods are gone. */
function ran(w) {
  w.running([w.a]);
  w.dropPods(w.a.nodes);
  return w.job;
}

/** The job runs on `a` and `b`, but one pod of each replica is on the other's Slice. */
function split(w, options) {
  w.running([w.a, w.b], { agoMs: MINUTE, ...options });
  w.pod(w.a.nodes[0], 'ready', { replica: 1 });
  w.pod(w.b.nodes[0], 'ready', { replica: 0 });
}

/** A replacement pod has waited this long for a node whose partition has turned unhealthy. */
function stuck(w, agoMs) {
  w.running([w.a], HEALTHY_ONLY);
  w.health(w.a, 'UNHEALTHY');
  w.pod(w.a.nodes[0], 'unscheduled', { agoMs });
  w.noticed('NodeUnusable', agoMs);
}

/** The job's Slices are ready again, and a pod of its last attempt is still stopping on `host`. */
function returns(w, places, host, metadata) {
  w.reserved(places).metadata.finalizers = [CONTROLLER];
  setCondition(w.job, 'Evicted', 'False');
  for (const place of places) w.slice(place, 'ACTIVE');
  w.pod(host, 'ready', { metadata: { ...terminating(-30 * SECOND), ...metadata } });
}

/** The job runs, but for its first pod. */
function lacksPod(w, state, options) {
  w.running([w.a]);
  if (state) w.pod(w.a.nodes[0], state, { agoMs: 3 * MINUTE, ...options });
  else w.dropPods([w.a.nodes[0]]);
}

/** The job runs on `b`, and the failed Slice of its replica on `a` is gone. */
function repairing(w, repair) {
  w.running([w.a, w.b], REPAIR);
  w.dropSlice(w.a);
  w.repair(w.a, repair);
}

const WITHOUT_A_VERDICT = {
  gone: [
    {
      when: 'the Workload is gone and its Slice is left',
      given: (w) => (ran(w), w.workloads.pop()),
      writes: ['delete a'],
    },
  ],
  'ready-without-quota': [
    {
      when: 'Kueue took the quota and left the check Ready',
      given: (w) => delete ran(w).status.admission,
      state: 'Pending',
      writes: ['Pending'],
    },
  ],
  deleted: [
    {
      when: 'it has a Slice',
      given: (w) => Object.assign(ran(w).metadata, DELETED),
      writes: ['delete a'],
    },
    {
      when: 'its Slice is on its way out',
      given(w) {
        Object.assign(ran(w).metadata, DELETED);
        w.slice(w.a, 'ACTIVE', { metadata: DELETED });
      },
      writes: ['remove finalizer'],
    },
  ],
  finished: [
    {
      when: 'reuse is on',
      policy: { reuseSlices: true },
      given: (w) => setCondition(ran(w), 'Finished', 'True', 'Succeeded'),
      writes: ['idle a'],
    },
    {
      when: 'the job died of a failed Slice before it got Retry',
      given(w) {
        setCondition(ran(w), 'Finished', 'True', 'Failed');
        w.slice(w.a, 'FAILED');
      },
      writes: ['condition', 'blame a', 'delete a'],
    },
  ],
  deactivated: [
    { when: 'it has a Slice', given: (w) => (ran(w).spec.active = false), writes: ['delete a'] },
  ],
  evicted: [
    {
      when: 'its pods are still there',
      given: (w) => setCondition(w.running([w.a]), 'Evicted', 'True'),
      writes: ['start-drain a'],
    },
    {
      when: 'it was being repaired',
      given(w) {
        repairing(w);
        w.dropPods(w.b.nodes);
        setCondition(w.job, 'Evicted', 'True');
      },
      writes: ['delete b', 'record'],
    },
  ],
  queued: [
    {
      when: 'it has no quota',
      given: (w) => delete w.reserved([w.a]).status.admission,
      writes: [],
    },
  ],
  'not-our-check': [
    {
      when: 'our check was taken off a running job',
      given: (w) => (w.running([w.a]).status.admissionChecks = []),
      writes: [],
    },
    {
      when: 'a finished replica of such a job has restarted on its idle Slice',
      given(w) {
        w.policy.reuseSlices = true;
        w.running([w.a, w.b]).status.admissionChecks = [];
        w.slice(w.a, 'ACTIVE', { owner: 'idle' });
      },
      writes: ['claim a'],
      reads: ['workload'],
    },
  ],
  'policy-missing': [
    {
      when: 'its check names a SlicePolicy that cannot be had',
      given(w) {
        w.reserved([w.a]);
        w.memory = { policyObstacle: 'SlicePolicy gone does not exist' };
      },
      state: 'Pending',
      writes: [],
    },
  ],
  'awaiting-eviction': [
    {
      when: 'Retry is stored, and one of two Slices has failed',
      given(w) {
        w.running([w.a, w.b]);
        w.slice(w.a, 'FAILED');
        check(w).state = 'Retry';
      },
      writes: ['delete a'],
    },
  ],
};

const rejected = (message) => ({ state: 'Rejected', message, writes: ['Rejected'] });
const retried = (message, writes = ['Retry']) => ({ state: 'Retry', message, writes });
const pending = (message, writes = []) => ({ state: 'Pending', message, writes });
const ready = (message, writes = []) => ({ state: 'Ready', message, writes });

const BEFORE_THE_JOB_RUNS = {
  'no-shape': [
    {
      when: 'TPU pods on partitioned nodes name no shape',
      given: (w) => w.reserved([w.a], { shape: undefined }),
      ...rejected(/names no shape/),
    },
  ],
  impossible: [
    {
      when: 'the pods do not fill the shape',
      given: (w) => w.reserved([w.a], { shape: '4x4x4' }),
      ...rejected(/4x4x4 needs 16 pods/),
    },
    {
      when: 'the TPUs come by a resource claim',
      given(w) {
        const [{ template }] = w.reserved([w.a], { tpus: 0 }).spec.podSets;
        template.spec.resourceClaims = [{ name: 'tpus' }];
      },
      ...rejected(/claim/),
    },
  ],
  'part-of-idle-slice': [
    {
      when: 'a job that selects a topology was placed on half of an idle Slice',
      policy: { reuseSlices: true },
      given(w) {
        w.reserved([{ nodes: w.a.nodes.slice(0, 2) }], BORROWS);
        w.slice(w.a, 'ACTIVE', { owner: 'idle' });
      },
      ...retried(/part of a Slice/, ['Retry', 'delete a']),
    },
  ],
  'no-slices-needed': [
    {
      when: 'no pod uses TPUs',
      given: (w) => w.reserved([w.a], { shape: undefined, tpus: 0 }),
      ...ready(/No pod set needs/, ['Ready']),
    },
    {
      when: 'a job selects the topology of a Slice that an operator made',
      given(w) {
        w.reserved([w.a], BORROWS);
        w.slice(w.a, 'ACTIVE', { owner: null });
      },
      ...ready(/No pod set needs/, ['Ready']),
    },
  ],
  'slice-failed': [
    {
      when: 'the Slice failed to form',
      given: (w) => waitsOn(w, 'FAILED'),
      ...retried(/is FAILED/, ['blame a', 'Retry', 'delete a']),
    },
    {
      when: 'it has failed as often as --max-retries allows',
      policy: { maxRetries: 2 },
      given: (w) => (waitsOn(w, 'FAILED'), (check(w).retryCount = 2)),
      ...rejected(/Gave up after 3 failures/),
      writes: ['blame a', 'Rejected', 'delete a'],
    },
  ],
  'awaiting-probes': [
    {
      when: 'more cubes of one Slice await a probe than two rounds test',
      fleet: { cubes: 3 },
      policy: { maxProbes: 1 },
      given(w) {
        w.reserved([w.cubes]);
        w.memory.unprobed = new Set(w.cubes.map(({ id }) => `4x4x4/${id}`));
      },
      ...pending(/are being probed/),
      wakesIn: 181 * SECOND,
    },
  ],
  'node-vacated': [
    {
      when: 'GKE has begun maintenance on a node, which has no taint yet',
      policy: { drainOnMaintenance: true },
      given(w) {
        waitsOn(w, 'ACTIVE');
        w.label([w.a.nodes[0]], { 'cloud.google.com/active-node-maintenance': 'ONGOING' });
      },
      ...retried(/^Node t-b0-c0-n00 is under GKE's maintenance/),
    },
  ],
  'node-unusable': Object.entries({
    'is gone': (w, name) => w.dropNode(name),
    'is in an UNHEALTHY.*and 3 more like it': (w) => w.health(w.a, 'UNHEALTHY'),
    'is in an INCOMPLETE': (w) => w.health(w.a, 'INCOMPLETE'),
    'is cordoned': (w, name) => (w.node(name).spec.unschedulable = true),
    'is NotReady': (w, name) => w.notReady(name, 31 * SECOND),
    'has the taint repair': (w, name) => w.taint(name, 'repair'),
    'has .*=DEGRADED': (w) => w.health(w.a, 'DEGRADED'),
  }).map(([finding, spoil]) => ({
    when: `the Slice is active, but a node ${finding}`,
    given: (w) => (waitsOn(w, 'ACTIVE', HEALTHY_ONLY), spoil(w, w.a.nodes[0])),
    ...retried(new RegExp(`^Node t-b0-c0-n00 ${finding}`)),
  })),
  'not-whole-partitions': [
    {
      when: 'the hosts lie in two partitions',
      given: (w) => w.reserved([{ nodes: w.cubes[0].nodes.slice(2, 6) }]),
      ...retried(/does not cut into whole partitions/),
    },
  ],
  'nodes-taken': [
    {
      when: "another job's repair has moved to its nodes",
      given(w) {
        const other = w.running([w.a], { name: 'other', ...REPAIR });
        w.dropSlice(w.a);
        w.repair(w.a, { taken: [keyOf(w.a)] }, other);
        w.reserved([w.a]);
      },
      ...retried(/default\/other took some of the assigned nodes/, ['contest', 'Retry']),
    },
    {
      when: 'it was given the whole cube around such nodes',
      given(w) {
        const other = w.running([w.c], { name: 'other', ...REPAIR });
        w.dropSlice(w.c);
        w.repair(w.c, { taken: [keyOf(w.c)] }, other);
        w.reserved([w.cubes[0]]);
      },
      ...retried(/default\/other/, ['contest', 'Retry']),
    },
  ],
  'failure-unlabelled': [
    {
      when: 'a host died under a forming Slice, and no label shows it yet',
      given: (w) => waitsOn(w, 'FAILED', BROKEN),
      ...pending(/once GKE has labelled the broken partition/),
      wakesIn: 31 * SECOND,
    },
  ],
  'earlier-pods': [
    {
      when: 'a terminating pod would make Kueue split the replicas',
      given: (w) => returns(w, [w.a, w.b], w.d.nodes[0]),
      ...pending(
        /^2 Slices ready, but .* pod job-t-b0-c0-n12 is still terminating on Node t-b0-c0-n12$/,
      ),
    },
    {
      when: 'it holds an assigned host',
      given: (w) => returns(w, [w.a], w.a.nodes[0]),
      ...pending(/still terminating/),
    },
    {
      when: 'its successor will have its name',
      given: (w) => returns(w, [w.a], w.d.nodes[0], madeBy('StatefulSet')),
      ...pending(/still terminating/),
    },
    {
      when: 'its Job waits for it, on a dead host whose pods may not be removed',
      given(w) {
        returns(w, [w.a], w.d.nodes[0], madeBy('Job'));
        w.jobs.maker = { waitsForOldPods: true };
        w.notReady(w.d.nodes[0], MINUTE, 'Unknown');
      },
      ...pending(
        /--dead-host-grace is off.* kubectl delete pod job-t-b0-c0-n12 -n default --force/,
      ),
    },
  ],
  'slices-ready': [
    ...Object.entries({
      'does not wait for it': { waitsForOldPods: false },
      'may not be read': 'unreadable',
    }).map(([which, facts]) => ({
      when: `an earlier pod stops elsewhere, the job has one Slice, and its Job ${which}`,
      given: (w) => (returns(w, [w.a], w.d.nodes[0], madeBy('Job')), (w.jobs.maker = facts)),
      ...ready(/^1 Slice ready/, ['Ready']),
      reads: ['own-pods', 'jobs'],
    })),
    {
      when: 'its Slice is active',
      given: (w) => waitsOn(w, 'ACTIVE'),
      ...ready(/^1 Slice ready/, ['Ready']),
    },
    {
      when: 'its Slice is degraded',
      given: (w) => waitsOn(w, 'ACTIVE_DEGRADED'),
      ...ready(/1 degraded/, ['Ready']),
    },
    {
      when: 'a node has a taint that only the flavor tolerates',
      given(w) {
        waitsOn(w, 'ACTIVE');
        w.taint(w.a.nodes[0], 'spot');
        w.queueObjects.set('flavor/tpu', {
          spec: { tolerations: [{ key: 'spot', operator: 'Exists' }] },
        });
      },
      ...ready(/ready/, ['Ready']),
    },
  ],
  'timed-out': [
    {
      when: 'the Slice has been forming for the activation timeout',
      given: (w) => waitsOn(w, 'ACTIVATING', { agoMs: 3 * MINUTE + SECOND }),
      ...retried(/--activation-timeout=3m/, ['blame a', 'Retry', 'delete a']),
    },
    {
      when: 'GKE has retried a failed creation for --creation-failure-timeout',
      policy: { creationFailureTimeoutMs: MINUTE },
      given(w) {
        waitsOn(w, 'SliceCreationFailed', { agoMs: MINUTE + SECOND });
        w.slices[0].metadata.annotations['slice.gke.io/retry-on-failure'] = 'true';
      },
      ...retried(/--creation-failure-timeout=1m/, ['blame a', 'Retry', 'delete a']),
    },
  ],
  unplaced: [
    {
      when: 'Kueue assigned no nodes',
      given: (w) =>
        delete w.reserved([w.a]).status.admission.podSetAssignments[0].topologyAssignment,
      ...pending(/set topologyName/),
    },
  ],
  forming: [
    {
      when: "a tenant has edited another job's record to claim these nodes, and the whole cube",
      given(w) {
        const other = w.running([w.b], { name: 'other', ...REPAIR });
        w.repair(w.b, { taken: [keyOf(w.a), partitionKey('4x4x4', w.cubes[0].id)] }, other);
        w.reserved([w.a]);
      },
      ...pending(/is being created/, ['add finalizer', 'create a']),
    },
    {
      when: 'an earlier pod is still there: the Slices are formed meanwhile',
      given: (w) => (returns(w, [w.a, w.b], w.d.nodes[0]), w.dropSlice(w.b)),
      ...pending(/^1 of 2 Slices ready.* still terminating on Node/, ['create b']),
    },
    {
      when: 'it has no Slices yet',
      given: (w) => w.reserved([w.a, w.b]),
      ...pending(/^0 of 2 Slices ready/, ['add finalizer', 'create a', 'create b']),
    },
    {
      when: 'the Slice is forming, however short --creation-failure-timeout is',
      policy: { creationFailureTimeoutMs: SECOND },
      given: (w) => waitsOn(w, 'ACTIVATING', { agoMs: 3 * MINUTE }),
      ...pending(/is ACTIVATING/),
      wakesIn: SECOND,
    },
    {
      when: 'the Slice is active, and a node has only just turned NotReady',
      given: (w) => (waitsOn(w, 'ACTIVE'), w.notReady(w.a.nodes[0], 10 * SECOND)),
      ...pending(/n00 is NotReady/),
      wakesIn: 21 * SECOND,
    },
    ...Object.entries({ 'names the shape': {}, 'only selects its topology': BORROWS }).map(
      ([how, options]) => ({
        when: `an idle Slice fits a job that ${how}`,
        policy: { reuseSlices: true },
        given: (w) => (w.reserved([w.a], options), w.slice(w.a, 'ACTIVE', { owner: 'idle' })),
        ...pending(/being claimed/, ['add finalizer', 'claim a']),
      }),
    ),
    {
      when: 'an idle Slice of another shape is in the way',
      policy: { reuseSlices: true },
      given: (w) => (w.reserved([w.cubes[0]]), w.slice(w.a, 'ACTIVE', { owner: 'idle' })),
      ...pending(/\(idle\) to leave/, ['add finalizer', 'delete a']),
      reads: ['pods-on'],
    },
  ],
};

const WHILE_THE_JOB_RUNS = {
  'slice-deleted': [
    {
      when: 'its Slice is terminating',
      given: (w) => (w.running([w.a]), w.slice(w.a, 'ACTIVE', { metadata: DELETED })),
      ...retried(/was deleted while the job ran/),
    },
    {
      when: 'one of its Slices is missing',
      given: (w) => (w.running([w.a, w.b]), w.dropSlice(w.b)),
      ...retried(/was deleted while the job ran/),
      reads: ['owned-slices'],
    },
  ],
  'slice-failed': [
    {
      when: 'GKE blames a partition, and has labelled it',
      given: (w) => (w.running([w.a]), w.slice(w.a, 'FAILED', BROKEN), w.health(w.a, 'UNHEALTHY')),
      ...retried(/FAILED/, ['blame a', 'Retry', 'delete a']),
    },
    {
      when: 'GKE blames a partition, and no label has come in time',
      given: (w) => (w.running([w.a]), w.slice(w.a, 'FAILED', { ...BROKEN, agoMs: 31 * SECOND })),
      ...retried(/FAILED/, ['blame a', 'Retry', 'delete a']),
    },
    {
      when: 'it did not ask for repair',
      given: (w) => (w.running([w.a, w.b]), w.slice(w.a, 'FAILED')),
      ...retried(/is FAILED/, ['blame a', 'Retry', 'delete a']),
    },
    {
      when: 'it asked for repair, which is turned off',
      policy: { repairTimeoutMs: 0 },
      given: (w) => (w.running([w.a, w.b], REPAIR), w.slice(w.a, 'FAILED')),
      ...retried(/is FAILED/, ['blame a', 'Retry', 'delete a']),
    },
  ],
  'node-outside-slices': [
    {
      when: 'Kueue replaced a node by one of another partition',
      given: (w) => (w.running([w.a]), w.reassign([w.c.nodes[0], ...w.a.nodes.slice(1)])),
      ...retried(/n08, which is in none of the job's Slices/),
    },
  ],
  'replica-across-slices': [
    {
      when: 'the assignment puts a replica on two of its Slices',
      given(w) {
        w.running([w.a, w.b]);
        w.reassign([w.b.nodes[0], ...w.a.nodes.slice(1), w.a.nodes[0], ...w.b.nodes.slice(1)]);
      },
      ...retried(/in another Slice than the rest/),
    },
  ],
  'repair-failed': [
    {
      when: 'the deadline has come',
      given: (w) => (repairing(w, { agoMs: 10 * MINUTE }), w.health(w.a, 'UNHEALTHY')),
      ...retried(/within --repair-timeout=10m: .* usable nodes/),
    },
    {
      when: 'repair was turned off meanwhile',
      policy: { repairTimeoutMs: 0 },
      given: (w) => repairing(w),
      ...retried(/--repair-timeout=0/),
    },
    {
      when: 'a node is gone, and moves are off',
      given(w) {
        w.running([w.a, w.b], REPAIR);
        w.slice(w.a, 'FAILED');
        w.dropNode(w.a.nodes[0]);
      },
      ...retried(/n00 is gone, and the Slice may not be moved/, ['blame a', 'Retry', 'delete a']),
    },
    {
      when: 'the replica fails for the fourth time in a row',
      given: (w) => (repairing(w, { failures: 3 }), w.slice(w.a, 'FAILED')),
      ...retried(/failed 4 times in a row/, ['blame a', 'Retry', 'delete a']),
    },
    {
      when: 'the server refused one of its writes',
      given: (w) => (repairing(w), (w.memory.repairRefusal = 'deleting its pods was refused')),
      ...retried(/deleting its pods was refused/),
    },
  ],
  'failure-unlabelled': [
    {
      when: 'GKE blames a partition that is still labelled healthy',
      given: (w) => (w.running([w.a]), w.slice(w.a, 'FAILED', BROKEN)),
      ...ready(/once GKE has labelled the broken partition/),
      wakesIn: 31 * SECOND,
    },
  ],
  'node-vacated': [
    {
      when: 'a node is being drained: the Slice stays until its pods have saved',
      given: (w) => (w.running([w.a]), w.drain(w.a)),
      ...retried(/is being drained/),
      reads: ['nodes'],
    },
  ],
  'repair-stalled': [
    {
      when: 'its partition stays unhealthy, moves are off, and free nodes would take the job',
      given: (w) => (
        repairing(w, { nodelessSince: NOW - 30 * SECOND }),
        w.health(w.a, 'UNHEALTHY')
      ),
      ...retried(/UNHEALTHY .* An eviction can place the whole job sooner/),
      reads: ['nodes', 'owned-slices'],
    },
  ],
  'pods-without-nodes': [
    {
      when: 'a job that was assigned nodes for one of its two replicas restarts both',
      given(w) {
        Object.assign(w.running([w.a]).spec.podSets[0], { count: 8 });
        w.podsOn(w.b, 'unscheduled', { replica: 1 });
      },
      ...retried(/more pods than the 4 .* delete the Workload/),
      reads: ['own-pods'],
    },
  ],
  'pods-across-slices': [
    {
      when: 'a replica is split for the first time',
      given: (w) => split(w),
      ...retried(/lie across 2 Slices \(1 \+ 3\)/),
      reads: ['own-pods'],
    },
    {
      when: 'it came back split',
      given: (w) => (
        split(w),
        setCondition(w.job, 'TPUSliceFailure', 'True', 'ReplicaSplit', NOW - 2 * MINUTE)
      ),
      ...rejected(/came back split/),
    },
    {
      when: 'it came back split, admitted in the second in which it got Ready',
      given(w) {
        split(w);
        const message = 'Recovered from ReplicaSplit: it lay across 2 Slices';
        setCondition(w.job, 'TPUSliceFailure', 'False', 'Recovered', admittedAt(w.job));
        w.job.status.conditions.at(-1).message = message;
      },
      ...rejected(/came back split/),
    },
    {
      when: 'it came back split beside a pod of the last attempt',
      given(w) {
        split(w);
        setCondition(w.job, 'TPUSliceFailure', 'True', 'ReplicaSplit', NOW - 2 * MINUTE);
        w.pod(w.d.nodes[0], 'ready', { metadata: terminating() });
      },
      ...retried(/lie across 2 Slices/),
    },
    {
      when: 'our Retry for this very split was overwritten',
      given: (w) => (split(w), setCondition(w.job, 'TPUSliceFailure', 'True', 'ReplicaSplit', NOW)),
      ...retried(/lie across 2 Slices/),
    },
    {
      when: 'Kueue does not know the replicas, so it is sure to',
      given: (w) => split(w, { subGroupCount: undefined }),
      ...rejected(/worker group/),
    },
  ],
  'pod-cannot-start': [
    {
      when: 'a Ready node offers too few chips',
      given(w) {
        lacksPod(w, 'unscheduled');
        w.node(w.a.nodes[0]).status.allocatable = { 'google.com/tpu': '3' };
        w.noticed('NodeUnusable', 3 * MINUTE);
      },
      ...retried(/offers only 3 of the 4 chips/),
    },
    {
      when: 'other pods fill the node',
      given(w) {
        lacksPod(w, 'unscheduled');
        const message = '0/16 nodes are available: 1 Insufficient memory';
        w.pods.at(-1).status.conditions = [{ type: 'PodScheduled', status: 'False', message }];
        w.noticed('NodeUnusable', 3 * MINUTE);
      },
      ...retried(/has no room for it/),
    },
    {
      when: "a dead host's pod cannot be removed, because GKE still calls its Slice ready",
      policy: { deadHostGraceMs: MINUTE },
      given(w) {
        lacksPod(w, 'ready', { metadata: terminating(3 * MINUTE) });
        w.notReady(w.a.nodes[0], 6 * MINUTE, 'Unknown');
        w.noticed('NodeUnusable', 3 * MINUTE);
      },
      ...retried(/cannot be replaced: Node \S+ is NotReady/),
    },
    {
      when: 'a pod has waited out the grace for a node that cannot take it',
      given: (w) => stuck(w, 2 * MINUTE + SECOND),
      ...retried(/cannot start: Node t-b0-c0-n00 has .*=UNHEALTHY/),
      reads: ['nodes', 'own-pods'],
    },
  ],
  'health-unknown': [
    {
      when: 'a pod crashes during a long glitch of the probe: the grace runs from then',
      given: (w) => (
        lacksPod(w),
        w.slice(w.a, 'ACTIVE', { status: 'Unknown', agoMs: 50 * MINUTE })
      ),
      ...ready(/unless its health is known/),
      wakesIn: 2 * MINUTE + SECOND,
    },
    {
      when: 'that pod has not come back',
      given(w) {
        lacksPod(w);
        w.slice(w.a, 'ACTIVE', { status: 'Unknown', agoMs: 50 * MINUTE });
        w.noticed('HealthUnknown', 3 * MINUTE);
      },
      ...retried(/--unknown-health-grace=5m/),
    },
    {
      when: "GKE's probe has only just failed",
      given: (w) => (
        w.running([w.a]),
        w.slice(w.a, 'SliceHealthProbeFailed', { status: 'Unknown' })
      ),
      ...ready(/unless its health is known/),
      wakesIn: 5 * MINUTE + SECOND,
    },
    {
      when: 'the Slice has been ACTIVE but Unknown for the grace, and a pod is not ready',
      given(w) {
        w.running([w.a]);
        w.slice(w.a, 'ACTIVE', { status: 'Unknown', agoMs: 6 * MINUTE });
        w.pod(w.a.nodes[0], 'starting', { agoMs: 6 * MINUTE });
      },
      ...retried(/--unknown-health-grace=5m/),
    },
  ],
  repairing: [
    {
      when: 'a Slice has failed: the repair is stored before the delete',
      given: (w) => (w.running([w.a, w.b], REPAIR), w.slice(w.a, 'FAILED')),
      ...ready(/dismantling/, ['record', 'blame a', 'delete a']),
      wakesIn: 10 * MINUTE,
    },
    {
      when: 'a Slice is missing: it is stored before the create',
      given: (w) => (w.running([w.a, w.b], REPAIR), w.dropSlice(w.a)),
      ...ready(/\(deleted\)/, ['record', 'create a']),
      reads: ['owned-slices'],
    },
    {
      when: 'the failed Slice is gone',
      given: (w) => repairing(w),
      ...ready(/forming a new Slice/, ['create a']),
    },
    {
      when: "the new Slice exists: only that replica's pods are deleted",
      given: (w) => (repairing(w), w.slice(w.a, 'ACTIVATING')),
      ...ready(/forming a new Slice/, ['delete 4 pods', 'record']),
      reads: ['workload', 'own-pods'],
    },
    {
      when: 'a deleted pod hangs: it is not deleted again',
      given(w) {
        repairing(w, {
          step: 'RestartingPods',
          awaitedPods: 4,
          failedUid: undefined,
          formedUid: `uid-${w.a.id}`,
        });
        w.slice(w.a, 'ACTIVE');
        w.pod(w.a.nodes[0], 'ready', { metadata: DELETED });
      },
      ...ready(/3 of 4 are on their nodes/),
    },
    {
      when: 'the partition is unhealthy, and moves are off',
      given: (w) => (repairing(w), w.health(w.a, 'UNHEALTHY')),
      ...ready(/waiting for usable nodes/, ['record']),
    },
    {
      when: 'the partition is unhealthy: a move is stored before it is made',
      policy: { moveFailedSlices: true },
      given: (w) => (repairing(w), w.health(w.a, 'UNHEALTHY')),
      ...ready(/moving it/, ['record']),
    },
    {
      when: 'a move is stored',
      policy: { moveFailedSlices: true },
      given(w) {
        const move = { hosts: digestOf(w.d), to: { 0: w.d.id } };
        repairing(w, { step: 'Moving', move, taken: [keyOf(w.d)] });
        w.health(w.a, 'UNHEALTHY');
      },
      ...ready(/moving it/, ['move']),
    },
    {
      when: 'the assignment shows the move',
      policy: { moveFailedSlices: true },
      given(w) {
        const move = { hosts: digestOf(w.d), to: { 0: w.d.id } };
        repairing(w, { step: 'Moving', move, taken: [keyOf(w.d)] });
        w.reassign([...w.d.nodes, ...w.b.nodes]);
      },
      ...ready(/forming a new Slice/, ['record', 'create d']),
    },
    {
      when: 'a finished replica was restarted, in a job that did not ask for repair',
      given(w) {
        w.running([w.a, w.b]);
        w.dropSlice(w.a);
        w.record({ finished: [digestOf(w.a)] });
        w.podsOn(w.a, 'unscheduled');
      },
      ...ready(/restarted/, ['record', 'create a']),
    },
  ],
  'pod-waits-for-node': [
    {
      when: 'a pod waits for a node that cannot take it, within the grace',
      given: (w) => stuck(w, MINUTE),
      ...ready(/cannot start: .* restarted unless/),
      wakesIn: MINUTE + SECOND,
    },
    {
      when: 'the node of a pod that has waited long is cordoned: the grace runs from then',
      given(w) {
        lacksPod(w, 'unscheduled', { agoMs: 50 * MINUTE });
        w.noticed('Unschedulable', 48 * MINUTE);
        w.node(w.a.nodes[0]).spec.unschedulable = true;
      },
      ...ready(/is cordoned/),
      wakesIn: 2 * MINUTE + SECOND,
    },
  ],
  'pods-missing': [
    {
      when: 'a pod is never created',
      given: lacksPod,
      ...ready(/lacks 1 pod: .* not created them/),
    },
    {
      when: 'KubeRay has missed a quick restart',
      given(w) {
        lacksPod(w);
        const owner = { apiVersion: 'ray.io/v1', kind: 'RayService', name: 'a', controller: true };
        w.job.metadata.ownerReferences = [owner];
      },
      ...ready(/not created them.* change any annotation of the RayCluster/),
    },
    {
      when: 'a pod cannot be scheduled on a node that is fine',
      given: (w) => lacksPod(w, 'unscheduled'),
      ...ready(/lacks 1 pod: pod \S+ cannot be scheduled/),
    },
    ...['ContainerCreating', 'PodInitializing', 'CreateContainerConfigError'].map((reason) => ({
      when: `a bound pod stays in ${reason}`,
      given: (w) => (lacksPod(w, reason), (w.pods.at(-1).status.phase = 'Pending')),
      ...ready(/lacks 1 pod: pod \S+ has its node and has not started/),
    })),
    {
      when: 'a predecessor does not go',
      given: (w) => lacksPod(w, 'ready', { metadata: terminating(3 * MINUTE) }),
      ...ready(/lacks 1 pod: pod \S+ is still terminating on Node/),
    },
  ],
  running: [
    {
      when: 'its pods have not come yet',
      given: (w) => (w.running([w.a], { agoMs: MINUTE }), w.dropPods(w.a.nodes)),
      ...ready(/^1 Slice ready: \S+$/),
      wakesIn: MINUTE + SECOND,
    },
    {
      when: 'a job that holds no Slice has a pod whose node is cordoned',
      given(w) {
        w.running([w.a], { shape: undefined }).metadata.finalizers = [];
        delete check(w).podSetUpdates;
        w.dropSlice(w.a);
        w.pod(w.a.nodes[0], 'unscheduled', { agoMs: 50 * MINUTE });
        w.node(w.a.nodes[0]).spec.unschedulable = true;
        w.noticed('NodeUnusable', 50 * MINUTE);
      },
      ...ready(/^No pod set needs a Slice/),
    },
    { when: 'all is well', given: (w) => w.running([w.a, w.b]), ...ready(/^2 Slices ready/) },
    {
      when: 'a long init container has just ended',
      given(w) {
        lacksPod(w, 'PodInitializing');
        const terminated = { exitCode: 0, finishedAt: new Date(NOW).toISOString() };
        Object.assign(w.pods.at(-1).status, {
          phase: 'Pending',
          initContainerStatuses: [{ state: { terminated } }],
        });
      },
      ...ready(/^1 Slice ready: \S+$/),
      wakesIn: 2 * MINUTE + SECOND,
    },
    {
      when: 'an init container is still at work',
      given(w) {
        lacksPod(w, 'PodInitializing');
        Object.assign(w.pods.at(-1).status, {
          phase: 'Pending',
          initContainerStatuses: [{ state: { running: {} } }],
        });
      },
      ...ready(/^1 Slice ready: \S+$/),
    },
    {
      when: 'a node under a ready pod is cordoned, NotReady and unhealthy',
      given(w) {
        w.running([w.a], HEALTHY_ONLY);
        w.node(w.a.nodes[0]).spec.unschedulable = true;
        w.notReady(w.a.nodes[0], 10 * MINUTE);
        w.health(w.a, 'UNHEALTHY');
      },
      ...ready(/^1 Slice ready/),
    },
    {
      when: 'a pod cannot pull its image',
      given: (w) => (
        w.running([w.a]),
        w.pod(w.a.nodes[0], 'ImagePullBackOff', { agoMs: 50 * MINUTE })
      ),
      ...ready(/cannot pull its image/),
    },
    {
      when: 'the Slice is ACTIVE but Unknown, and every pod is ready',
      given: (w) => (
        w.running([w.a]),
        w.slice(w.a, 'ACTIVE', { status: 'Unknown', agoMs: 50 * MINUTE })
      ),
      ...ready(/^1 Slice ready/),
    },
    {
      when: 'a replica has finished',
      given: (w) => (w.running([w.a, w.b]), w.podsOn(w.a, 'succeeded')),
      ...ready(/1 finished and released/, ['record', 'delete a']),
    },
    {
      when: 'all but one pod of a replica have finished',
      given: (w) => (w.running([w.a, w.b]), w.podsOn({ nodes: w.a.nodes.slice(1) }, 'succeeded')),
      ...ready(/^2 Slices ready/),
    },
    {
      when: "a finished replica's Slice fails",
      given: (w) => (w.running([w.a, w.b]), w.podsOn(w.a, 'succeeded'), w.slice(w.a, 'FAILED')),
      ...ready(/1 finished and released/, ['record', 'delete a']),
    },
    {
      when: 'its only replica has finished, and the Slice then fails',
      given: (w) => (w.running([w.a]), w.podsOn(w.a, 'succeeded'), w.slice(w.a, 'FAILED')),
      ...ready(/^1 finished and released/, ['record', 'delete a']),
    },
    {
      when: "a repaired replica's pods are back",
      given: (w) => (repairing(w, { awaitedPods: 4 }), w.slice(w.a, 'ACTIVE')),
      ...ready(/Slices? ready/, ['record']),
    },
    ...Object.entries({
      'that was never repaired': () => {},
      'that was repaired long ago': (w) =>
        w.repair(w.a, { agoMs: 50 * MINUTE, endedAt: NOW - 49 * MINUTE }),
    }).map(([which, history]) => ({
      when: `Kueue replaced a node by its successor, in a Slice ${which}`,
      given(w) {
        w.running([w.a, w.b], REPAIR);
        history(w);
        w.label([w.a.nodes[0]], { 'kubernetes.io/hostname': 'successor' });
        w.reassign(['successor', ...w.a.nodes.slice(1), ...w.b.nodes]);
        w.dropPods([w.a.nodes[0]]);
        w.pod('successor', 'ready');
      },
      state: 'Ready',
      message: /^2 Slices ready/,
      writes: expect.not.arrayContaining([expect.stringMatching(/Retry|delete/)]),
    })),
  ],
};

const TABLES = {
  'a Workload that gets no verdict': WITHOUT_A_VERDICT,
  'before the job runs': BEFORE_THE_JOB_RUNS,
  'while the job runs': WHILE_THE_JOB_RUNS,
};

describe.each(Object.entries(TABLES))('%s', (_, table) => {
  const rows = Object.entries(table).flatMap(([rule, ofRule]) =>
    ofRule.map((row) => [rule, row.when, row]),
  );
  test.each(rows)(
    '%s: %s',
    (rule, _, { fleet, policy, given, state, message, writes, reads, wakesIn }) => {
      const world = new World(fleet);
      Object.assign(world.policy, policy);
      given(world);
      const plan = world.plan();
      expect({
        rule: plan.rule,
        state: plan.verdict?.state,
        message: plan.verdict?.message ?? plan.reason,
        writes: world.writesOf(plan),
      }).toEqual({ rule, state, message: expect.stringMatching(message ?? /./), writes });
      if (reads)
        expect(plan.confirm.map(({ kind }) => kind)).toEqual(expect.arrayContaining(reads));
      if (wakesIn) expect(plan.wakeAt - NOW).toBe(wakesIn);
    },
  );
});

describe('every rule', () => {
  /** The keys of each table of rules in the source, and the stages that `released` goes by. */
  function rulesInSource() {
    const folder = join(ROOT, 'src/admission/decide');
    const keys = readdirSync(folder, { recursive: true })
      .filter((file) => file.endsWith('.ts'))
      .flatMap((file) => [
        ...readFileSync(join(folder, file), 'utf8').matchAll(
          /^const (?:\w+: Rules<|WITHOUT_NODES)[^]*?^};/gm,
        ),
      ])
      .flatMap(([table]) => [...table.matchAll(/^ {2}'?([a-z-]+)'?: /gm)].map(([, key]) => key));
    // A Plan never bears these two names, since each hands over to other rules.
    return ['gone', ...keys.filter((key) => key !== 'released' && key !== 'judged')].sort();
  }

  test('has a row here', () => {
    expect(Object.values(TABLES).flatMap(Object.keys).sort()).toEqual(rulesInSource());
  });

  test('has a row in docs/concepts/behaviour.md', () => {
    const page = readFileSync(join(ROOT, 'docs/concepts/behaviour.md'), 'utf8');
    const tables = page.match(/^\| Rule [^]*?\n\n/gm).join('');
    const documented = [...tables.matchAll(/^\| `([a-z-]+)`/gm)].map(([, rule]) => rule);
    expect(documented.sort()).toEqual(rulesInSource());
  });
});

test.each([
  ['had borrowed a Slice that is gone', 'slice-deleted', () => {}],
  ['runs on a hand-made Slice', 'running', (w) => w.slice(w.a, 'ACTIVE', { owner: null })],
])(
  'an admitted job whose Ready was overwritten, and that %s, takes the rule %s',
  (_, rule, add) => {
    const w = new World();
    w.running([w.a], BORROWS);
    w.dropSlice(w.a);
    add(w);
    Object.assign(check(w), { state: 'Pending', podSetUpdates: undefined });
    expect(w.plan().rule).toBe(rule);
  },
);
