import { expect, test } from '@jest/globals';
import { unfitnessOf } from '../../../src/node/fitness.js';
import { trimNode } from '../../../src/node/trim.js';

const TOPOLOGY = 'cloud.google.com/gke-tpu-topology';

const tainted = (key, effect = 'NoSchedule') => ({
  spec: { taints: [{ key, value: '7', effect }] },
});
const isReady = (status) => ({ status: { conditions: [{ type: 'Ready', status }] } });
const tolerating = (toleration) => ({ tolerations: [toleration] });
const term = (key, operator, ...values) => ({ matchExpressions: [{ key, operator, values }] });
const requiring = (...nodeSelectorTerms) => ({
  affinity: {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
  },
});
const named = (name) => ({
  matchFields: [{ key: 'metadata.name', operator: 'In', values: [name] }],
});
const UNREAD_FLAVOR = { hasUnknownTolerations: true };

test.each([
  ['a ready Node', isReady('True'), {}, undefined],
  ['Ready=False', isReady('False'), {}, 'not-ready'],
  ['Ready=Unknown', isReady('Unknown'), {}, 'not-ready'],
  ['a cordon', { spec: { unschedulable: true } }, {}, 'cordoned'],
  [
    'NotReady with the taint that mirrors it',
    { ...isReady('False'), ...tainted('node.kubernetes.io/not-ready') },
    {},
    'not-ready',
  ],

  ['a NoSchedule taint', tainted('spot'), {}, 'taint'],
  ['a NoExecute taint', tainted('spot', 'NoExecute'), {}, 'taint'],
  ['a PreferNoSchedule taint', tainted('spot', 'PreferNoSchedule'), {}, undefined],
  ["GKE's TPU taint", tainted('google.com/tpu'), {}, undefined],
  [
    'a toleration of the key',
    tainted('spot'),
    tolerating({ key: 'spot', operator: 'Exists' }),
    undefined,
  ],
  ['a toleration of everything', tainted('spot'), tolerating({ operator: 'Exists' }), undefined],
  [
    'a toleration of the value',
    tainted('spot'),
    tolerating({ key: 'spot', value: '7' }),
    undefined,
  ],
  [
    'a toleration of another value',
    tainted('spot'),
    tolerating({ key: 'spot', value: '8' }),
    'taint',
  ],
  [
    'a toleration of another effect',
    tainted('spot'),
    tolerating({ operator: 'Exists', effect: 'NoExecute' }),
    'taint',
  ],
  [
    'a toleration of greater values',
    tainted('spot'),
    tolerating({ key: 'spot', operator: 'Gt', value: '6' }),
    undefined,
  ],
  [
    'a toleration of values greater than this one',
    tainted('spot'),
    tolerating({ key: 'spot', operator: 'Gt', value: '7' }),
    'taint',
  ],
  ['a taint that an unread flavor may tolerate', tainted('spot'), UNREAD_FLAVOR, undefined],
  [
    'a taint of trouble, and an unread flavor',
    tainted('node.kubernetes.io/disk-pressure'),
    UNREAD_FLAVOR,
    'taint',
  ],

  ['a selector that matches', {}, { nodeSelector: { zone: 'a' } }, undefined],
  ['a selector of another value', {}, { nodeSelector: { zone: 'b' } }, 'selector'],
  ['a selector of a missing label', {}, { nodeSelector: { pool: 'a' } }, 'selector'],
  [
    'a selector of the label that forming adds',
    {},
    { nodeSelector: { [TOPOLOGY]: '4x4x4' } },
    undefined,
  ],
  ['an affinity for that label', {}, requiring(term(TOPOLOGY, 'Exists')), undefined],
  ['In, met', {}, requiring(term('zone', 'In', 'a', 'b')), undefined],
  ['In, unmet', {}, requiring(term('zone', 'In', 'b')), 'selector'],
  ['NotIn, of a missing label', {}, requiring(term('pool', 'NotIn', 'a')), undefined],
  ['NotIn, unmet', {}, requiring(term('zone', 'NotIn', 'a')), 'selector'],
  ['Exists, unmet', {}, requiring(term('pool', 'Exists')), 'selector'],
  ['DoesNotExist, unmet', {}, requiring(term('zone', 'DoesNotExist')), 'selector'],
  ['Gt, met as numbers', {}, requiring(term('rack', 'Gt', '9')), undefined],
  ['Lt, of a missing label', {}, requiring(term('pool', 'Lt', '9')), 'selector'],
  ['one of two terms met', {}, requiring(term('zone', 'In', 'b'), named('host')), undefined],
  ['neither of two terms met', {}, requiring(term('zone', 'In', 'b'), named('other')), 'selector'],
])('%s', (_, fields, pod, cause) => {
  const node = trimNode({
    metadata: { name: 'host', labels: { zone: 'a', rack: '10' } },
    ...fields,
  });
  expect(unfitnessOf(node, pod)?.cause).toBe(cause);
});
