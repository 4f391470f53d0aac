import { describe, expect, test } from '@jest/globals';
import { JOB_LABEL } from '../../../drill/jobs.js';
import { fateOf, Judge, strayTaints } from '../../../drill/judge.js';
import { planFleet } from '../../../src/sandbox/fleet.js';
import { faultOfPodChange } from '../../stack/harness/judge.js';

const { nodes } = planFleet({ prefix: 'site' });
const host = (index) => nodes[index].metadata.name;
const JOB = { name: 'train', replicas: 2, shape: '2x2x2' };

/** Partition `index` has the hosts 2 * index and the next. */
function slice(index, reason = 'ACTIVE', metadata = {}) {
  const status = reason === 'ACTIVE' ? 'True' : 'False';
  return {
    metadata: { name: `slice${index}`, uid: `slice${index}`, ...metadata },
    spec: { topology: '2x2x2', partitionIds: [`site-b0-c0-2x2x2-${index}`] },
    status: { conditions: [{ type: 'Ready', status, reason }] },
  };
}

function pod(replica, index, metadata = {}) {
  const name = `train-${replica}-on-${index}`;
  const ownerReferences = [{ kind: 'Job', name: `train-${replica}` }];
  return {
    metadata: { name, uid: name, labels: { [JOB_LABEL]: 'train' }, ownerReferences, ...metadata },
    spec: {
      nodeName: host(index),
      containers: [{ resources: { limits: { 'google.com/tpu': 4 } } }],
    },
    status: {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: 'True' }],
      containerStatuses: [{ state: { running: {} } }],
    },
  };
}

const LEAVING = { deletionTimestamp: '2025-01-01T00:00:00Z' };
const first = [pod(0, 0), pod(0, 1)];
const second = [pod(1, 2), pod(1, 3)];
const WELL = { nodes, slices: [slice(0), slice(1)], pods: [...first, ...second] };

describe('the replicas that train', () => {
  test.each([
    ['all is well', {}, 2],
    ["GKE's probe has failed", { slices: [slice(0, 'MMIGHealthProbeFailed'), slice(1)] }, 2],
    ['a Slice has failed', { slices: [slice(0, 'FAILED'), slice(1)] }, 1],
    ['a Slice is being deleted', { slices: [slice(0, 'ACTIVE', LEAVING), slice(1)] }, 1],
    ['a Slice is missing', { slices: [slice(1)] }, 1],
    ['a pod is missing', { pods: [pod(0, 0), ...second] }, 1],
    ['a pod is terminating', { pods: [pod(0, 0), pod(0, 1, LEAVING), ...second] }, 1],
    ["a pod is another job's", { pods: [pod(0, 0), pod(0, 1, { labels: {} }), ...second] }, 1],
    ['the replicas are split', { pods: [pod(0, 0), pod(1, 1), pod(0, 2), pod(1, 3)] }, 0],
    ['a host is dead, and nothing shows it yet', { broken: [host(0)] }, 1],
  ])('when %s', (_, { broken, ...objects }, count) => {
    const judge = new Judge(JOB, new Set(broken));
    judge.see(5, { ...WELL, ...objects });
    expect(judge.training).toHaveLength(count);
    expect(judge.wholeSince).toBe(count === 2 ? 5 : undefined);
  });

  test('do not include pods that have outlived their Slice, though it is formed again', () => {
    const judge = new Judge(JOB, new Set());
    judge.see(0, WELL);
    judge.see(1, { ...WELL, slices: [slice(0, 'ACTIVE', { uid: 'anew' }), slice(1)] });
    expect(judge.training).toHaveLength(1);
  });
});

describe('a replica that loses its host at 100 s and moves', () => {
  function recover(job, survivors) {
    const judge = new Judge(job, new Set());
    judge.see(0, WELL);
    const [, healthy] = judge.training;
    judge.strike(100);
    judge.broken.add(host(0));
    const old = [pod(0, 0, LEAVING), pod(0, 1, LEAVING), ...second];
    const moved = [slice(1), slice(2)];
    for (const [at, slices, pods] of [
      [100, WELL.slices, WELL.pods],
      [121, [slice(0, 'FAILED'), slice(1)], WELL.pods],
      [136, [slice(1), slice(2, 'ACTIVATING')], old],
      [161, moved, old],
      [166, moved, second],
      [168, moved, [pod(0, 4), pod(0, 5), ...survivors]],
      [200, moved, [pod(0, 4), pod(0, 5), ...survivors]],
    ])
      judge.see(at, { nodes, slices, pods });
    return { judge, stopped: judge.stoppedAmong([healthy]) };
  }

  test('has its time split into phases', () => {
    const { judge, stopped } = recover(JOB, second);
    expect(judge.wholeSince).toBe(168);
    expect(judge.phases).toEqual({
      notice: 21,
      deciding: 15,
      forming: 25,
      stopping: 5,
      starting: 2,
    });
    expect(stopped).toBe(0);
  });

  test("costs the whole job's chips, unless the job can train without it", () => {
    expect(recover(JOB, second).judge.chipSeconds).toBe(68 * 16);
    expect(recover({ ...JOB, needs: 1 }, second).judge.chipSeconds).toBe(68 * 8);
  });

  test('is seen to have taken a healthy replica with it', () => {
    expect(recover(JOB, [pod(1, 2), pod(1, 3, { uid: 'anew' })]).stopped).toBe(1);
  });
});

test('a split start and a forced pod are caught, however soon they are put right', () => {
  const around = () => ({ ...WELL, pods: [pod(0, 0), pod(0, 2)] });
  expect(faultOfPodChange(undefined, pod(0, 2), around).kind).toBe('split');
  expect(faultOfPodChange(pod(0, 0), undefined, around).kind).toBe('forced');
  expect(faultOfPodChange(undefined, pod(0, 1), () => WELL)).toBeUndefined();
});

test.each([
  ['lost', { conditions: [{ type: 'Failed', status: 'True' }] }, {}],
  ['lost', { jobDeploymentStatus: 'Failed' }, {}],
  ['ended early', { conditions: [{ type: 'Completed', status: 'True' }] }, {}],
  ['ended early', {}, { succeeded: 1 }],
  ['stuck', {}, { active: 1 }],
])('a job is %s with the status %j, and %j in its Job', (fate, status, ofJob) => {
  expect(fateOf({ status }, [{ status: ofJob }])).toBe(fate);
});

test('a taint is left behind unless its partition is broken', () => {
  const tainted = nodes.slice(0, 3).map((node) => ({ ...node, spec: { taints: [{ key: 'x' }] } }));
  expect(strayTaints([...tainted, nodes[3]], new Set([host(0)]), '2x2x2')).toEqual([
    `the taint x on ${host(2)}`,
  ]);
});
