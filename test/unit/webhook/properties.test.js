import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import { readRequest } from '../../../src/workload/request.js';
import { JOB_KINDS } from '../../../src/webhook/kinds.js';
import { review } from '../../../src/webhook/server/review.js';
import {
  leaderWorkerSet,
  pod,
  QUEUED_KINDS,
  statefulSet,
  tpuPod,
  trainingRuntime,
  trainJob,
} from '../../support/job-manifests.js';

const SETTINGS = { seed: 7, numRuns: 400 };
const CHIPS = { '2x2x1': 4, '2x2x2': 8, '2X2X4': 16, ' 2 x 4 x 4': 32, '4×4×4': 64 };
const zone = { key: 'zone', operator: 'In', values: ['a'] };
const MAKERS = [
  ...Object.values(QUEUED_KINDS).map(({ make }) => make),
  (template, pods) => leaderWorkerSet(template, pods, template),
  statefulSet,
  pod,
  trainJob,
  trainingRuntime,
];

const options = fc.record({
  shapeFromSelector: fc.boolean(),
  healthAffinity: fc.constantFrom('HEALTHY', 'HEALTHY_AND_DEGRADED'),
  preferWarmSlices: fc.boolean(),
  avoidHandMadeSlices: fc.boolean(),
});
const podOptions = fc.record({
  tpus: fc.constantFrom(1, 2, '4'),
  accelerator: fc.constantFrom('tpu7x', 'TPU7X', null),
  annotations: fc.constantFrom({}, { 'kueue.x-k8s.io/podset-required-topology': 'rack' }),
  spec: fc.constantFrom(
    {},
    { affinity: null },
    {
      affinity: {
        nodeAffinity: {
          requiredDuringSchedulingIgnoredDuringExecution: {
            nodeSelectorTerms: [{ matchExpressions: [zone] }, { matchFields: [zone] }],
          },
          preferredDuringSchedulingIgnoredDuringExecution: [
            { weight: 1, preference: { matchExpressions: [zone] } },
          ],
        },
      },
    },
  ),
});
const soundJobs = fc
  .tuple(fc.constantFrom(...MAKERS), fc.constantFrom(...Object.keys(CHIPS)), podOptions)
  .map(([make, shape, pod]) =>
    jsonPatch.deepClone(make(tpuPod(shape, pod), CHIPS[shape] / pod.tpus)),
  );

/** Every `[parent, key]` below a value. */
function placesIn(value) {
  if (typeof value !== 'object' || value === null) return [];
  return Object.keys(value).flatMap((key) => [[value, key], ...placesIn(value[key])]);
}

function admit(object, chosen, kindName = object.kind, oldObject = undefined) {
  const kind = JOB_KINDS.find((candidate) => candidate.kind === kindName);
  const operation = oldObject ? 'UPDATE' : 'CREATE';
  const response = review(kind, { uid: 'u', operation, object, oldObject }, chosen);
  const patch = response.patch ? JSON.parse(Buffer.from(response.patch, 'base64').toString()) : [];
  return {
    ...response,
    patch,
    result: jsonPatch.applyPatch(object, patch, true, false).newDocument,
  };
}

test('a second pass changes nothing and says nothing, and the first leaves its input alone', () => {
  fc.assert(
    fc.property(soundJobs, options, (object, chosen) => {
      const before = JSON.stringify(object);
      const first = admit(object, chosen);
      expect(first.patch).not.toEqual([]);
      expect(JSON.stringify(object)).toBe(before);
      const second = admit(first.result, chosen);
      expect(second).toEqual({ uid: 'u', allowed: true, patch: [], result: first.result });
    }),
    SETTINGS,
  );
});

test('applying a manifest again gives the stored job, even if the flags have changed', () => {
  fc.assert(
    fc.property(soundJobs, options, options, (manifest, before, now) => {
      const stored = admit(manifest, before).result;
      expect(admit(manifest, now, manifest.kind, stored).result).toEqual(stored);
      expect(admit(stored, now, manifest.kind, stored)).toMatchObject({ allowed: true, patch: [] });
    }),
    SETTINGS,
  );
});

test('unknown fields are kept, wherever they are', () => {
  const unknown = (object) =>
    placesIn(object)
      .filter(([, key]) => key === 'future/~field')
      .map(([parent, key]) => parent[key]);
  fc.assert(
    fc.property(soundJobs, options, fc.string(), (sound, chosen, text) => {
      const object = jsonPatch.deepClone(sound);
      for (const [index, [parent]] of placesIn(object).entries())
        if (!Array.isArray(parent)) parent['future/~field'] = `${index}${text}`;
      const { patch, result } = admit(object, chosen);
      expect(patch).not.toEqual([]);
      expect(unknown(result)).toEqual(unknown(object));
    }),
    SETTINGS,
  );
});

test('the reconciler reads the same shape and TPUs from a template after the webhook as before', () => {
  const jobs = soundJobs.filter(({ kind }) => kind in QUEUED_KINDS);
  fc.assert(
    fc.property(jobs, options, (object, chosen) => {
      const read = (value) => readRequest(QUEUED_KINDS[object.kind].templateOf(value), chosen);
      const { shape, tpusPerPod } = read(object);
      expect(read(admit(object, chosen).result)).toMatchObject({
        kind: 'slices',
        shape,
        tpusPerPod,
      });
    }),
    SETTINGS,
  );
});

test('any value in any field is refused with a message, or admitted with a patch that settles', () => {
  const junk = fc.oneof(
    fc.constantFrom(null, {}, [], [null], 0, ''),
    fc.jsonValue({ maxDepth: 2 }),
  );
  const seen = new Set();
  fc.assert(
    fc.property(soundJobs, options, fc.noBias(fc.nat()), junk, (sound, chosen, pick, value) => {
      const object = jsonPatch.deepClone(sound);
      const places = placesIn(object);
      const [parent, key] = places[pick % places.length];
      parent[key] = jsonPatch.deepClone(value);
      const first = admit(object, chosen, sound.kind);
      seen.add(first.allowed);
      // Neither version of an update can make the webhook throw.
      if (pick % 5 === 0) {
        const stored = admit(sound, chosen).result;
        admit(object, chosen, sound.kind, stored);
        admit(stored, chosen, sound.kind, object);
      }
      if (first.allowed)
        expect(admit(first.result, chosen, sound.kind)).toMatchObject({ allowed: true, patch: [] });
      else expect(first.status.message).toMatch(/^(?!.*Invalid input).*(spec|metadata)/);
    }),
    { ...SETTINGS, numRuns: 3000 },
  );
  expect(seen).toEqual(new Set([true, false]));
});
