import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import { ApiError } from '../../../src/kube/errors.js';
import { guardedPatch, patchIfChanged } from '../../../src/kube/patch.js';
import { NODES } from '../../../src/kube/resources.js';

const GUARD = { op: 'replace', path: '/metadata/resourceVersion', value: '7' };
const node = (metadata) => ({ metadata: { name: 'a', resourceVersion: '7', ...metadata } });
const asJson = (value) => JSON.parse(JSON.stringify(value));

test('a patch starts with the version that it was decided on, and escapes keys', () => {
  expect(guardedPatch(node({ labels: {} }), node({ labels: { 'a/b~c': 'd' } }))).toEqual([
    GUARD,
    { op: 'add', path: '/metadata/labels/a~1b~0c', value: 'd' },
  ]);
});

test('a key that holds undefined counts as absent', () => {
  const unset = node({ finalizers: undefined });
  expect(guardedPatch(unset, node())).toEqual([]);
  expect(guardedPatch(unset, node({ finalizers: ['a'] }))).toEqual([
    GUARD,
    { op: 'add', path: '/metadata/finalizers', value: ['a'] },
  ]);
});

test('a strict server turns the stored object into the wanted one, and keeps trimmed fields', () => {
  const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 3 });
  const word = fc.constantFrom('a', 'b/c', '~d', '0');
  const metadata = fc.record(
    { finalizers: maybe(fc.array(word)), labels: maybe(fc.dictionary(word, maybe(word))) },
    { requiredKeys: [] },
  );
  const stored = (fields) => asJson({ ...node(fields), spec: { trimmed: true } });
  const property = fc.property(metadata, metadata, (before, after) => {
    const patch = asJson(guardedPatch(node(before), node(after)));
    expect(jsonPatch.applyPatch(stored(before), patch, true).newDocument).toEqual(stored(after));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('only a difference is sent', async () => {
  const sent = [];
  const api = { patch: async (...call) => sent.push(call) && 'stored' };
  const before = node();
  expect(await patchIfChanged(api, NODES, before, node())).toBe(before);
  expect(await patchIfChanged(api, NODES, before, { ...before, status: {} }, 'status')).toBe(
    'stored',
  );
  expect(sent).toEqual([
    [NODES, before.metadata, [GUARD, { op: 'add', path: '/status', value: {} }], 'status'],
  ]);
});

test.each([
  ['no cause, on a newer object, is a conflict', {}, node({ resourceVersion: '8' }), 409],
  ['no cause, on an object that is gone, is a conflict', {}, undefined, 409],
  ['no cause, on the same version, stays a refusal', {}, node(), 422],
  ['a cause stays a refusal', { causes: [{}] }, node({ resourceVersion: '8' }), 422],
])('a 422 with %s', async (_, details, live, code) => {
  const api = {
    patch: () => Promise.reject(new ApiError(422, { details })),
    get: async () => live,
  };
  const patched = patchIfChanged(api, NODES, node({ labels: {} }), node());
  await expect(patched).rejects.toMatchObject({ code });
});
