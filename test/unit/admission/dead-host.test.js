import { describe, expect, test } from '@jest/globals';
import { setCondition } from '../../support/workloads.js';
import { MINUTE, NOW, SECOND, terminating, World } from './world.js';

/** The job is being evicted, its Slice is gone, and one pod has outstayed its grace on a silent Node. */
function stranded(change = () => {}) {
  const w = new World();
  w.policy.deadHostGraceMs = 30 * SECOND;
  w.host = w.a.nodes[0];
  w.running([w.a]).metadata.finalizers = [];
  setCondition(w.job, 'Evicted', 'True');
  w.dropSlice(w.a);
  w.dropPods(w.a.nodes);
  w.pod(w.host, 'ready', { metadata: terminating(SECOND) });
  w.notReady(w.host, 31 * SECOND, 'Unknown');
  change(w);
  const plan = w.plan();
  return { ...plan, writes: w.writesOf(plan), note: plan.later?.condition };
}

describe("a dead host's pod", () => {
  test('is forced out after live reads of the Node, the pod and the Slices', () => {
    const { writes, confirm } = stranded();
    expect(writes).toEqual(['force 1 out']);
    expect(confirm.map(({ kind }) => kind)).toEqual(['nodes', 'pods-on', 'owned-slices']);
  });

  test.each([
    ['its Node is Ready', (w) => w.notReady(w.host, 60 * MINUTE, 'True')],
    ['its kubelet is alive, and reports NotReady', (w) => w.notReady(w.host, 60 * MINUTE)],
    ['nobody has told it to stop', (w) => w.pod(w.host, 'ready')],
    ['a ready Slice covers its Node', (w) => w.slice(w.a, 'ACTIVE', { owner: null })],
    [
      'a Slice of unknown health covers its Node',
      (w) => w.slice(w.a, 'SliceHealthProbeFailed', { owner: null, status: 'Unknown' }),
    ],
    ['its job does not pass our check', (w) => (w.job.status.admissionChecks = [])],
    [
      'its Node needs no Slice',
      (w) => (w.node(w.host).metadata.labels = { 'kubernetes.io/hostname': w.host }),
    ],
  ])('stays when %s', (_, change) => expect(stranded(change).writes).toEqual([]));

  test.each([
    ['its own grace', (w) => w.pod(w.host, 'ready', { metadata: terminating(-9 * SECOND) })],
    ["the Node's silence", (w) => w.notReady(w.host, 21 * SECOND, 'Unknown')],
    ['the pause after a refusal', (w) => (w.memory.removalRefusedAt = NOW - 50 * SECOND)],
  ])('waits out %s', (_, change) => {
    expect(stranded(change)).toMatchObject({ writes: [], wakeAt: NOW + 10 * SECOND });
  });

  test.each([
    ['--dead-host-grace is off', (w) => (w.policy.deadHostGraceMs = 0)],
    ['slicegate may not remove it', (w) => (w.memory.removalRefusedAt = NOW)],
  ])('is named with the command that frees the job when %s', (why, change) => {
    const { writes, note } = stranded(change);
    expect([writes, note.type, note.status]).toEqual([[], 'TPUSliceDeadHost', 'True']);
    expect(note.message).toMatch(
      new RegExp(`${why}.*kubectl delete pod job-\\S+ -n default --force`),
    );
  });

  test('is no longer named once it has gone', () => {
    const { note } = stranded((w) => {
      setCondition(w.job, 'TPUSliceDeadHost', 'True');
      w.dropPods([w.host]);
    });
    expect(note).toMatchObject({ type: 'TPUSliceDeadHost', status: 'False' });
  });
});
