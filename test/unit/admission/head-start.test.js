// The two options that let a job's next Slice begin to form sooner.
import { describe, expect, test } from '@jest/globals';
import { setCondition } from '../../support/workloads.js';
import { madeBy, NOW, SECOND, terminating, World } from './world.js';

const BROKEN = { message: 'Partition is in failed state' };
const OUR_TAINT = 'slicegate.dev/quarantined';

function outcomeOf(w) {
  const plan = w.plan();
  return [plan.rule, ...w.writesOf(plan)];
}

describe('under --taint-failed-partitions', () => {
  function failed(options) {
    const w = new World();
    Object.assign(w.policy, { taintFailedPartitions: true, moveFailedSlices: true });
    w.running([w.a], options);
    w.slice(w.a, 'FAILED', BROKEN);
    return w;
  }

  test('the failure is reported at once, and the Retry follows the taint', () => {
    const w = failed();
    expect(outcomeOf(w)).toEqual(['failure-unlabelled', 'blame a']);
    w.taint(w.a.nodes[0], OUR_TAINT);
    expect(outcomeOf(w)).toEqual(['slice-failed', 'blame a', 'Retry', 'delete a']);
  });

  test.each([
    [1, 0],
    [2, 10],
  ])('a failure to form after %i others is retried in %i s', (retryCount, delaySeconds) => {
    const w = new World();
    w.policy.taintFailedPartitions = true;
    Object.assign(w.reserved([w.a]).status.admissionChecks[0], { retryCount });
    w.slice(w.a, 'FAILED');
    expect(w.plan().verdict).toMatchObject({ state: 'Retry', delaySeconds });
  });

  test('a job that tolerates the taint still waits for the label', () => {
    const w = failed({ tolerations: [{ operator: 'Exists' }] });
    w.taint(w.a.nodes[0], OUR_TAINT);
    expect(w.plan().rule).toBe('failure-unlabelled');
  });

  test('a Slice of several cubes is reported only with the label that names the culprit', () => {
    const w = new World({ cubes: 2 });
    w.policy.taintFailedPartitions = true;
    w.running([w.cubes]);
    w.slice(w.cubes, 'FAILED', BROKEN);
    expect(outcomeOf(w)).toEqual(['failure-unlabelled']);
  });

  test.each([
    [true, 'Moving'],
    [false, 'Forming'],
  ])('a repair leaves the partition without its label: %s', (isOn, step) => {
    const w = failed({ recovery: 'repair' });
    w.policy.taintFailedPartitions = isOn;
    w.repair(w.a, { blamed: w.slices[0].metadata.name, step: 'Dismantling' });
    w.dropSlice(w.a);
    const { record } = w.plan().actions.find(({ kind }) => kind === 'record');
    expect(record.repairs[0].step).toBe(step);
  });
});

describe('under --form-replacements', () => {
  /** A job on `a` to `c` has lost `a`, and Kueue waits for its pods. Only `d` is free. */
  function evicted(given = () => {}, kind = 'StatefulSet') {
    const w = new World();
    Object.assign(w.policy, { formReplacements: true, reuseSlices: true });
    w.running([w.a, w.b, w.c]);
    w.dropSlice(w.a);
    w.health(w.a, 'UNHEALTHY');
    for (const place of [w.a, w.b, w.c])
      w.podsOn(place, 'ready', { metadata: { ...terminating(-30 * SECOND), ...madeBy(kind) } });
    setCondition(w.job, 'Evicted', 'True', undefined, NOW);
    given(w);
    const changes = w.plan().actions.flatMap(({ changes = [] }) => changes);
    return { w, created: changes.flatMap(({ manifest }) => manifest ?? []) };
  }

  test('the broken replica gets an idle Slice on a spare', () => {
    const { w, created } = evicted();
    expect(created.map(({ spec }) => spec.partitionIds)).toEqual([[w.d.id]]);
    expect(Object.keys(created[0].metadata.annotations)).toEqual(['slicegate.dev/idle-since']);
  });

  test.each([
    [true, ['record', 'create d']],
    [false, ['record']],
  ])('an elastic job forms its spare while its old Slice is dismantled: %s', (isOn, writes) => {
    const w = new World();
    Object.assign(w.policy, { formReplacements: isOn, reuseSlices: true, moveFailedSlices: true });
    w.running([w.a, w.b, w.c], { recovery: 'repair' });
    w.job.spec.podSets[0].template.metadata.annotations['slicegate.dev/min-replicas'] = '2';
    w.slice(w.a, 'FAILED', { metadata: terminating() });
    w.health(w.a, 'UNHEALTHY');
    expect(outcomeOf(w)).toEqual(['repairing', ...writes]);
  });

  test('a second free partition gets none while the first is forming', () => {
    const { created } = evicted((w) => {
      w.reassign([...w.a.nodes, ...w.b.nodes]);
      Object.assign(w.job.spec.podSets[0], { count: 8 }).topologyRequest.subGroupCount = 2;
      w.dropSlice(w.c);
      w.dropPods(w.c.nodes);
      w.slice(w.d, 'ACTIVATING', { owner: 'idle' });
    });
    expect(created).toEqual([]);
  });

  test('only one is formed, though every spare has maintenance scheduled', () => {
    const { w, created } = evicted((w) => {
      w.job.spec.podSets[0].count = 8;
      w.job.spec.podSets[0].topologyRequest.subGroupCount = 2;
      w.reassign([...w.a.nodes, ...w.b.nodes]);
      w.dropSlice(w.c);
      w.dropPods(w.c.nodes);
      w.label([...w.c.nodes, ...w.d.nodes], {
        'cloud.google.com/scheduled-maintenance-time': String(NOW / 1000 + 86_400),
      });
    });
    expect(created.map(({ spec }) => spec.partitionIds)).toEqual([[w.c.id]]);
    w.slice(w.c, 'ACTIVATING', { owner: 'idle' });
    expect(outcomeOf(w).filter((write) => write.startsWith('create'))).toEqual([]);
  });

  test.each([
    ['the option is off', (w) => (w.policy.formReplacements = false)],
    ['reuse is off', (w) => (w.policy.reuseSlices = false)],
    ['its hardware is fine, as in a preemption', (w) => w.health(w.a, 'HEALTHY')],
    ['no spare is free', (w) => w.health(w.d, 'UNHEALTHY')],
    ['the job is being deleted', (w) => Object.assign(w.job.metadata, terminating())],
    [
      'an idle Slice of another shape is on the spare',
      (w) => w.slice(w.cubes[0].partitions['2x2x2'][7], 'ACTIVE', { owner: 'idle' }),
    ],
    [
      'the eviction began a while ago',
      (w) => {
        setCondition(w.job, 'Evicted', 'False');
        setCondition(w.job, 'Evicted', 'True', undefined, NOW - 11 * SECOND);
      },
    ],
    ['Kueue does not wait for the pods of a Job', undefined, 'Job'],
    ['the next pod of a Deployment has a Workload of its own', undefined, 'ReplicaSet'],
  ])('none is formed if %s', (_, ...row) => expect(evicted(...row).created).toEqual([]));
});

describe('two replicas that have lost their hosts at once', () => {
  function nextWrites(given) {
    const w = new World();
    Object.assign(w.policy, { moveFailedSlices: true, reuseSlices: true });
    w.running([w.a, w.b], { recovery: 'repair' });
    for (const place of [w.a, w.b]) {
      w.dropSlice(place);
      w.health(place, 'UNHEALTHY');
      w.podsOn(place, 'ready', { metadata: terminating(-30 * SECOND) });
    }
    given?.(w);
    w.record(w.plan().actions.find(({ kind }) => kind === 'record').record);
    return w.writesOf(w.plan()).filter((write) => write === 'move');
  }

  test('move before their pods have gone, since Kueue evicts for a second dead host', () => {
    expect(nextWrites()).toEqual(['move', 'move']);
  });

  test('do not move on to a ready Slice, where a misplaced pod could start', () => {
    expect(nextWrites((w) => w.slice(w.c, 'ACTIVE', { owner: 'idle' }))).toEqual(['move']);
  });
});
