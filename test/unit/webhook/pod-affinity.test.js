import { expect, test } from '@jest/globals';
import { port } from '../../../src/cli/check/port.js';
import * as make from '../../support/job-manifests.js';
import { edited, matching, partition, said } from './support.js';

const REQUIRED = 'requiredDuringSchedulingIgnoredDuringExecution';
const POOL = 'cloud.google.com/gke-nodepool';
const BLOCK = 'cloud.google.com/gce-topology-block';
const HOST = 'kubernetes.io/hostname';
const JOB_NAME = 'batch.kubernetes.io/job-name';
const PODS = { '2x2x1': 1, '2x2x2': 2, '4x4x4': 16, '4x4x8': 32 };

const OWN = { labelSelector: { matchLabels: { run: 'ours' } } };
const BY_NAME = { labelSelector: { matchLabels: { 'jobset.sigs.k8s.io/jobset-name': 'train' } } };
const OWN_REPLICA = { ...OWN, matchLabelKeys: [JOB_NAME] };
const OTHER_REPLICAS = { ...OWN, mismatchLabelKeys: [JOB_NAME] };
const OTHERS = {
  labelSelector: { matchExpressions: [{ key: 'run', operator: 'NotIn', values: ['ours'] }] },
};
const ELSEWHERE = { ...OWN, namespaces: ['elsewhere'] };

const labelled = (key, value) => ({ labelSelector: { matchLabels: { [key]: value } } });
const having = (key) => ({ labelSelector: { matchExpressions: [{ key, operator: 'Exists' }] } });

function jobSet(affinity, shape, replicas) {
  const template = make.tpuPod(shape, { spec: { affinity } });
  template.metadata.labels = { run: 'ours' };
  return make.jobSet(['workers', template, PODS[shape], replicas]);
}

test.each([
  ['podAffinity', POOL, OWN, '4x4x8', 1, /^error: .*4x4x8 needs more/],
  ['podAffinity', POOL, BY_NAME, '4x4x8', 1, /^error: .*4x4x8 needs more/],
  ['podAffinity', partition('2x2x2', 'id'), OWN_REPLICA, '4x4x4', 2, /^error: .*needs more/],
  ['podAffinity', POOL, OWN, '2x2x2', 2, /^error: .*all replicas to one node pool/],
  ['podAffinity', 'cloud.google.com/gke-tpu-slice', OWN, '4x4x8', 2, /^error: .*to one Slice/],
  ['podAffinity', POOL, OTHERS, '4x4x4', 1, /^warning: .*the pods that it selects/],
  ['podAffinity', POOL, OWN, '4x4x4', 1],
  ['podAffinity', POOL, OWN_REPLICA, '2x2x2', 2],
  ['podAffinity', BLOCK, OWN, '4x4x8', 2],
  ['podAffinity', 'topology.kubernetes.io/zone', OWN, '4x4x8', 2],
  ['podAntiAffinity', POOL, OWN, '4x4x4', 1, /^error: .*allows one pod in a node pool/],
  ['podAntiAffinity', POOL, OWN, '2x2x1', 2, /^error: .*two replicas of 2x2x1/],
  ['podAntiAffinity', POOL, OTHER_REPLICAS, '2x2x2', 2, /^error: .*two replicas of 2x2x2/],
  ['podAntiAffinity', POOL, OTHERS, '2x2x2', 2, /^warning: .*this job and another/],
  ['podAntiAffinity', POOL, OTHER_REPLICAS, '4x4x8', 2],
  ['podAntiAffinity', POOL, ELSEWHERE, '4x4x4', 1],
  ['podAntiAffinity', HOST, OWN, '4x4x8', 2],
  ['podAntiAffinity', POOL, labelled(JOB_NAME, 'train-workers-0'), '4x4x4', 1, /^error: /],
  ['podAntiAffinity', POOL, labelled(JOB_NAME, 'train-eval-0'), '4x4x4', 1],
  ['podAntiAffinity', POOL, labelled('jobset.sigs.k8s.io/jobset-name', 'train-2'), '4x4x4', 1],
  ['podAntiAffinity', POOL, having('jobset.sigs.k8s.io/job-key'), '4x4x4', 1, /^error: /],
  ['podAntiAffinity', POOL, having('jobset.sigs.k8s.io/made-up'), '4x4x4', 1],
  ['podAntiAffinity', POOL, having('leaderworkerset.sigs.k8s.io/name'), '4x4x4', 1],
  ['podAntiAffinity', POOL, having('ray.io/cluster'), '4x4x4', 1],
])(
  '%s on %s, selecting %j, for %s in %i replicas',
  (field, topologyKey, selection, shape, replicas, told = undefined) => {
    const object = jobSet(
      { [field]: { [REQUIRED]: [{ topologyKey, ...selection }] } },
      shape,
      replicas,
    );
    expect(said(object)).toEqual(matching(told ? [told] : []));
    const ported = port(object).object;
    if (told?.source.startsWith('^error')) expect(said(ported)).toEqual([]);
    if (!told) expect(ported).toEqual(object);
  },
);

test('--port removes only the terms that are in the way, and leaves preferences', () => {
  const [onPool, onBlock, onHost] = [POOL, BLOCK, HOST].map((topologyKey) => ({
    topologyKey,
    ...OWN,
  }));
  const preferred = {
    preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: onPool }],
  };
  const wanting = (...terms) =>
    jobSet({ podAffinity: { [REQUIRED]: terms, ...preferred } }, '4x4x8', 1);
  expect(port(wanting(onPool, onBlock, onHost)).object).toEqual(wanting(onBlock));
});

test("a Deployment's pods are Workloads of their own, which one block need not hold", () => {
  const term = { topologyKey: BLOCK, labelSelector: { matchLabels: { app: 'serve' } } };
  const object = edited(make.deployment(make.tpuPod('2x2x1')), ({ spec }) => {
    spec.template.spec.affinity = { podAffinity: { [REQUIRED]: [term] } };
  });
  expect(said(object)).toEqual(matching([/^warning: .*all replicas to one block/]));
});

const LEADERS = labelled('role', 'leader');
const FIRSTS = labelled('leaderworkerset.sigs.k8s.io/worker-index', '0');
const ALL = labelled('leaderworkerset.sigs.k8s.io/name', 'train');

test.each([
  ['podAntiAffinity', ['leader'], LEADERS, '4x4x4', []],
  ['podAntiAffinity', ['leader'], FIRSTS, '4x4x4', []],
  ['podAntiAffinity', ['leader'], LEADERS, '2x2x2', [/^error: .*two replicas of 2x2x2/]],
  ['podAntiAffinity', ['leader'], ALL, '4x4x4', [/^error: .*allows one pod/]],
  ['podAntiAffinity', ['worker'], FIRSTS, '4x4x4', [/^error: .*allows one pod/]],
  ['podAffinity', ['worker'], LEADERS, '4x4x4', []],
  ['podAffinity', ['leader'], LEADERS, '4x4x4', [/^error: .*all replicas to one/]],
  ['podAffinity', ['leader', 'worker'], ALL, '4x4x4', [/leaderTemplate/, /workerTemplate/]],
])("a LeaderWorkerSet's %s on %j, selecting %j, for %s", (field, roles, selection, shape, told) => {
  const affinity = { [field]: { [REQUIRED]: [{ topologyKey: POOL, ...selection }] } };
  const [leader, worker] = ['leader', 'worker'].map((role) => {
    const template = make.tpuPod(shape, { spec: roles.includes(role) ? { affinity } : {} });
    template.metadata.labels = { role };
    return template;
  });
  expect(said(make.leaderWorkerSet(worker, PODS[shape], leader))).toEqual(matching(told));
});
