import { describe, expect, test } from '@jest/globals';
import { tpusPerPod } from '../../../src/workload/pod-template.js';
import { parseQuantity } from '../../../src/node/quantity.js';
import { readRequest } from '../../../src/workload/request.js';
import { podSet } from '../../support/workloads.js';

const GKE = 'cloud.google.com/gke-tpu-';
const read = (options) => readRequest(podSet(options).template, { shapeFromSelector: true });
const requiring = (...terms) => ({
  nodeAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: {
      nodeSelectorTerms: terms.map((term) => ({ matchExpressions: [term] })),
    },
  },
});
const state = (operator, ...values) => ({ key: `${GKE}partition-4x4x4-state`, operator, values });

test.each([
  ['4', 4],
  [4, 4],
  ['4000m', 4],
  ['1e3', 1000],
  ['1.5Gi', 1.5 * 2 ** 30],
  ['2E', 2e18],
  ['four', NaN],
  ['', NaN],
  [null, NaN],
])('the quantity %j is %d', (quantity, value) => {
  expect(parseQuantity(quantity)).toBe(value);
});

test('TPUs add up over containers and sidecars, and an init container counts only if larger', () => {
  const using = (tpus, restartPolicy) => ({
    restartPolicy,
    resources: { limits: { 'google.com/tpu': tpus } },
  });
  expect(tpusPerPod({ containers: [using(2), using('2'), {}], initContainers: [using(4)] })).toBe(
    4,
  );
  expect(tpusPerPod({ containers: [using(2)], initContainers: [using(2, 'Always')] })).toBe(4);
  expect(tpusPerPod({ containers: [using(2)], initContainers: [using(4)] })).toBe(4);
});

test.each([
  [
    'the annotation wins over a selector',
    { shape: '4x4x8', affinity: requiring(state('In', 'HEALTHY')) },
    { shape: { name: '4x4x8' } },
  ],
  [
    'required affinity names a shape',
    { affinity: requiring(state('In', 'HEALTHY')) },
    { shape: { name: '4x4x4' } },
  ],
  [
    'keeping away from a label names none',
    { affinity: requiring(state('NotIn', 'UNHEALTHY')) },
    { kind: 'shapeless' },
  ],
  [
    'two shapes are ambiguous',
    { nodeSelector: { [`${GKE}partition-2x2x1-id`]: 'a', [`${GKE}partition-4x4x4-id`]: 'b' } },
    { kind: 'invalid', problem: expect.stringContaining('2x2x1 and 4x4x4') },
  ],
  [
    'selecting its own shape as topology is fine',
    { shape: '4X4X4', nodeSelector: { [`${GKE}topology`]: '4x4x4' } },
    { kind: 'slices' },
  ],
  [
    'another topology is a slice of its own',
    { shape: '4x4x4', nodeSelector: { [`${GKE}topology`]: '2x2x1' } },
    { why: 'own-slice' },
  ],
  [
    "another accelerator's shape is not judged",
    { shape: '2x4', nodeSelector: { [`${GKE}accelerator`]: 'tpu-v6e-slice' } },
    { why: 'other-accelerator' },
  ],
  [
    'part of a chip is a mistake',
    { shape: '4x4x4', tpus: '500m' },
    { kind: 'invalid', field: 'tpus' },
  ],
])('%s', (_, options, request) => {
  expect(read(options)).toMatchObject(request);
});

test.each([
  [[], true],
  [[state('In', 'HEALTHY')], false],
  [[state('NotIn', 'DEGRADED')], false],
  [[state('In', 'HEALTHY'), state('In', 'DEGRADED')], true],
])('with the terms %j, tolerating a degraded cube is %s', (terms, toleratesDegraded) => {
  expect(read({ shape: '4x4x8', affinity: requiring(...terms) })).toMatchObject({
    toleratesDegraded,
  });
});

describe('a template that Kueue has copied without its annotations', () => {
  const { template } = podSet({ affinity: requiring(state('In', 'HEALTHY')) });
  const tolerations = [{ key: 'google.com/tpu' }, { key: `${GKE}slice-topology`, value: '4x4x8' }];
  const copied = { spec: { ...template.spec, tolerations } };

  test.each([true, false])('names its shape by a toleration, with the gate at %s', (gate) => {
    expect(readRequest(copied, { shapeFromSelector: gate }).shape.name).toBe('4x4x8');
  });
});

test.each([
  ['a shape and no TPU limit', { shape: '4x4x4' }, [], { kind: 'invalid', field: 'claims' }],
  ['a TPU limit too', { shape: '4x4x4' }, undefined, { kind: 'slices' }],
  ['no shape', {}, [], { kind: 'none', why: 'no-tpus' }],
  [
    'another accelerator',
    { shape: '4x4', nodeSelector: { [`${GKE}accelerator`]: 'tpu-v6e-slice' } },
    [],
    { kind: 'none', why: 'other-accelerator' },
  ],
])('a resource claim with %s', (_, options, containers, expected) => {
  const { metadata, spec } = podSet(options).template;
  const claiming = { ...spec, ...(containers && { containers }), resourceClaims: [{ name: 'a' }] };
  expect(readRequest({ metadata, spec: claiming }, { shapeFromSelector: true })).toMatchObject(
    expected,
  );
});
