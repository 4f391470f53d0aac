import { expect, test } from '@jest/globals';
import { podSelectorFor } from '../../../src/workload/pod.js';

const LWS = { apiVersion: 'leaderworkerset.x-k8s.io/v1', kind: 'LeaderWorkerSet', name: 'serve' };
const POD = { apiVersion: 'v1', kind: 'Pod', name: 'serve-3' };
const ALL = 'kueue.x-k8s.io/podset';
const OF_LWS = `${ALL},leaderworkerset.sigs.k8s.io/name=serve`;

test.each([
  [
    'a Job',
    [{ apiVersion: 'batch/v1', kind: 'Job', name: 'a' }],
    undefined,
    `${ALL},batch.kubernetes.io/job-name=a`,
  ],
  [
    'one group of a LeaderWorkerSet',
    [POD, LWS],
    '3',
    `${OF_LWS},leaderworkerset.sigs.k8s.io/group-index=3`,
  ],
  ['a group whose index is no number', [LWS], '3,a=b', OF_LWS],
  ['a name that is no label value', [{ ...LWS, name: 'a,b=c' }], '3', ALL],
  [
    "another group's Job",
    [{ apiVersion: 'batch.volcano.sh/v1alpha1', kind: 'Job', name: 'a' }],
    undefined,
    ALL,
  ],
])(
  'the pods of %s are listed by a selector that matches them all',
  (_, ownerReferences, group, selector) => {
    const annotations = { 'kueue.x-k8s.io/component-workload-index': group };
    expect(podSelectorFor({ metadata: { ownerReferences, annotations } })).toBe(selector);
  },
);
