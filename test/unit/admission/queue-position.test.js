import { describe, expect, test } from '@jest/globals';
import { withPriority } from '../../../src/admission/decide/running/queue-position.js';
import { setCondition } from '../../support/workloads.js';
import { World } from './world.js';

const STRICT = { queueingStrategy: 'StrictFIFO' };
const preempts = (withinClusterQueue) => ({ ...STRICT, preemption: { withinClusterQueue } });

/** A job of priority 5 runs in a queue with this spec, beside jobs of these priorities. */
function queueWith(spec, peers = []) {
  const w = new World();
  w.policy.keepQueuePosition = true;
  w.queueObjects.set('queue/fleet', spec ? { metadata: { name: 'fleet' }, spec } : 'unreadable');
  w.running([w.a], { priority: 5 });
  for (const [at, priority] of peers.entries())
    w.running([[w.b, w.c][at]], { name: `peer${at}`, priority });
  return w;
}

describe('before the Retry for a failed Slice, the priority', () => {
  test.each([
    ['the queue never preempts', {}, [5]],
    [
      'it reclaims quota whatever the priority',
      { preemption: { reclaimWithinCohort: 'Any' } },
      [5],
    ],
  ])('is raised when %s', (_, spec, peers) => {
    const w = queueWith(spec, peers);
    w.slice(w.a, 'FAILED');
    expect(w.writesOf(w.plan())).toEqual(['raise priority', 'blame a', 'Retry', 'delete a']);
  });

  test.each([
    ['an equal runs', preempts('LowerPriority'), [5], /preempts by priority/],
    [
      'it would equal a running job',
      preempts('LowerOrNewerEqualPriority'),
      [6],
      /preempts by priority/,
    ],
    [
      'an equal could start during the eviction',
      preempts('LowerPriority'),
      [],
      /preempts by priority/,
    ],
    [
      'the cohort reclaims by priority',
      { preemption: { reclaimWithinCohort: 'LowerPriority' } },
      [],
      /cohort/,
    ],
    [
      'it may preempt to borrow',
      {
        preemption: { reclaimWithinCohort: 'Any', borrowWithinCohort: { policy: 'LowerPriority' } },
      },
      [],
      /cohort/,
    ],
    ['the queue cannot be read', undefined, [], /could not be read/],
  ])('is left when %s, and the message says why', (_, spec, peers, why) => {
    const w = queueWith(spec, peers);
    w.slice(w.a, 'FAILED');
    const plan = w.plan();
    expect(w.writesOf(plan)).toEqual(['blame a', 'Retry', 'delete a']);
    expect(plan.verdict.message).toMatch(why);
  });
});

test('a deleted Slice is no hardware failure, so the priority is left', () => {
  const w = queueWith(STRICT);
  w.dropSlice(w.a);
  expect(w.writesOf(w.plan())).toEqual(['Retry']);
});

const requeue = (w) => {
  delete w.job.status.admission;
  w.job.status.admissionChecks[0].state = 'Pending';
};

test.each([
  ['stays while the job is being evicted', (w) => setCondition(w.job, 'Evicted', 'True'), false],
  ['stays while the job is queued', requeue, false],
  ['stays after a crash before the Retry', (w) => w.slice(w.a, 'FAILED'), false],
  ['goes if the Slice recovered before the Retry', () => {}, true],
  [
    'goes once the job has quota again',
    (w) => {
      setCondition(w.job, 'Admitted', 'False');
      w.job.status.admissionChecks[0].state = 'Pending';
    },
    true,
  ],
  ['goes when the job is deactivated', (w) => (w.job.spec.active = false), true],
  [
    'goes when the flag is turned off',
    (w) => (requeue(w), (w.policy.keepQueuePosition = false)),
    true,
  ],
])('a raised priority %s', (_, given, isRestored) => {
  const w = queueWith(STRICT);
  Object.assign(w.job, withPriority(w.job, true));
  given(w);
  const writes = w.writesOf(w.plan()).filter((write) => write.endsWith('priority'));
  expect(writes).toEqual(isRestored ? ['restore priority'] : []);
});

test.each([
  [6, 5],
  [100, 100],
])('a priority that was raised from 5 and is now %d is restored to %d', (now, restored) => {
  const raised = withPriority({ metadata: {}, spec: { priority: 5 } }, true);
  expect(withPriority({ ...raised, spec: { priority: now } }, false)).toEqual({
    metadata: { annotations: {} },
    spec: { priority: restored },
  });
});
