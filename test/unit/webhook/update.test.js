import { describe, expect, test } from '@jest/globals';
import * as make from '../../support/job-manifests.js';
import { admit, edited, kueue, partition } from './support.js';

const { cpuPod, QUEUE, QUEUED_KINDS, SHAPE, TOPOLOGY, tpuPod } = make;
const stored = (manifest, options) => admit(manifest, undefined, options).object;
const quietly = (object) => ({ errors: [], warnings: [], object });
const workers = QUEUED_KINDS.RayCluster.templateOf;

/** As Kueue leaves a RayCluster that it has started. */
function running(manifest) {
  return edited(stored(manifest), (object) => {
    object.spec.suspend = false;
    for (const template of [object.spec.headGroupSpec.template, workers(object)]) {
      template.metadata = { ...template.metadata, labels: { [kueue('podset')]: 'a' } };
      template.metadata.annotations = {
        ...template.metadata.annotations,
        [kueue('workload')]: 'w',
      };
    }
    const { spec } = workers(object);
    spec.nodeSelector[TOPOLOGY] = '4x4x4';
    spec.tolerations = [{ key: 'google.com/tpu', operator: 'Exists' }];
    spec.schedulingGates = [{ name: kueue('topology') }];
  });
}

describe('an unchanged manifest', () => {
  test("gets back what Kueue wrote into a running job's templates", () => {
    const manifest = make.rayCluster(tpuPod(), 16);
    expect(admit(manifest, running(manifest))).toEqual(quietly(running(manifest)));
  });

  test('keeps the spelling in which Go controllers store it, but not a real change', () => {
    const manifest = make.rayCluster(tpuPod(), 16);
    const old = edited(stored(manifest), (object) => {
      object.spec.workerGroupSpecs[0].scaleStrategy = {};
      workers(object).spec.containers[0].resources.limits[make.TPU] = '4';
    });
    expect(admit(manifest, old)).toEqual(quietly(old));
    const changed = edited(
      manifest,
      (object) => (workers(object).spec.volumes = [{ emptyDir: {} }]),
    );
    expect(admit(changed, old)).toEqual(quietly(stored(changed)));
  });

  test('keeps the request that a leader with no TPUs was given', () => {
    const manifest = make.leaderWorkerSet(tpuPod(), 17, tpuPod('4x4x4', { resources: {} }));
    const { leaderTemplate } = stored(manifest).spec.leaderWorkerTemplate;
    expect(leaderTemplate.spec.containers[0].resources).toEqual({ requests: { cpu: '0' } });
    expect(admit(manifest, stored(manifest))).toEqual(quietly(stored(manifest)));
  });

  test("does not undo Kueue's eviction", () => {
    const manifest = make.rayCluster(tpuPod(), 16);
    const evicted = edited(stored(manifest), ({ spec }) => (spec.suspend = true));
    expect(admit(evicted, running(manifest))).toEqual(quietly(evicted));
  });

  test.each([true, false])("keeps a LeaderWorkerSet's offset as it was stored: %s", (isKept) => {
    const offset = { [kueue('pod-index-offset')]: '1' };
    const manifest = make.leaderWorkerSet(tpuPod('4x4x4', { annotations: offset }), 16, tpuPod());
    const old = edited(stored(manifest), ({ spec }) => {
      // Google's open-source controller leaves the offset in.
      if (isKept)
        Object.assign(spec.leaderWorkerTemplate.workerTemplate.metadata.annotations, offset);
    });
    expect(admit(manifest, old)).toEqual(quietly(old));
  });

  test('does not give a leader with no TPUs the group that it was stored without', () => {
    const leader = tpuPod('4x4x4', { resources: {} });
    const old = stored(make.leaderWorkerSet(tpuPod(), 17, cpuPod()));
    old.spec.leaderWorkerTemplate.leaderTemplate = leader;
    const scaled = (object) => edited(object, ({ spec }) => (spec.replicas = 5));
    expect(admit(scaled(make.leaderWorkerSet(tpuPod(), 17, leader)), old)).toEqual(
      quietly(scaled(old)),
    );
  });

  test.each([
    ['StatefulSet', make.queuedStatefulSet(tpuPod(), 32)],
    ['Deployment', make.deployment(tpuPod('2x2x1'))],
    [
      'RayCluster',
      edited(
        make.rayCluster(tpuPod(), 16, 0),
        ({ spec }) => (spec.workerGroupSpecs[0].minReplicas = 1),
      ),
    ],
  ])('is neither changed nor refused, for a %s that no webhook prepared', (_, object) => {
    expect(admit(object, object)).toEqual(quietly(object));
  });

  test("gets back a TrainJob's patch from Kueue, and the date of its own", () => {
    const manifest = make.trainJob(tpuPod(), 16);
    const old = edited(stored(manifest), ({ spec }) => {
      spec.runtimePatches[0].time = '2026-01-01T00:00:00Z';
      spec.runtimePatches.push({ manager: kueue('manager'), trainingRuntimeSpec: {} });
    });
    expect(admit(manifest, old)).toEqual(quietly(old));
  });
});

describe('a changed job', () => {
  const warm = { preferWarmSlices: true };

  test('is stored as a new one would be, whether it is applied or edited in place', () => {
    const old = stored(make.rayCluster(tpuPod(), 16), warm);
    const manifest = make.rayCluster(tpuPod('2x2x4'), 4);
    const inPlace = edited(old, (object) => {
      workers(object).metadata.annotations[SHAPE] = '2x2x4';
      object.spec.workerGroupSpecs[0].numOfHosts = 4;
    });
    for (const object of [manifest, inPlace])
      expect(admit(object, old, warm)).toEqual(quietly(stored(manifest, warm)));
  });

  test('gains the annotations with its first pods, and loses them with its last', () => {
    const [none, one] = [0, 1].map((replicas) => make.rayCluster(tpuPod(), 16, replicas));
    expect(admit(one, stored(none)).object).toEqual(stored(one));
    const emptied = edited(stored(one), ({ spec }) => (spec.workerGroupSpecs[0].replicas = 0));
    expect(workers(admit(emptied, stored(one)).object).metadata.annotations).toEqual({
      [SHAPE]: '4x4x4',
    });
  });

  describe("keeps the user's own HEALTHY affinity", () => {
    const healthy = { key: partition('4x4x4', 'state'), operator: 'In', values: ['HEALTHY'] };
    const requiredDuringSchedulingIgnoredDuringExecution = {
      nodeSelectorTerms: [{ matchExpressions: [healthy] }],
    };
    const spec = { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution } } };
    const ray = (shape, ...counts) => make.rayCluster(tpuPod(shape, { spec }), ...counts);

    test.each([
      ['a Ray group scales from 0', ray('4x4x4', 16, 0), ray('4x4x4', 16, 1)],
      ['a Ray group scales to 0', ray('4x4x4', 16, 1), ray('4x4x4', 16, 0)],
      ['a job grows', ray('4x4x4', 16), ray('4x4x8', 32)],
      ['a job shrinks below a cube', ray('4x4x4', 16), ray('2x2x2', 2)],
    ])('when %s', (_, before, after) => {
      const { object } = admit(after, stored(before));
      expect(object).toEqual(stored(after));
      expect(JSON.stringify(workers(object).spec.affinity)).toContain(JSON.stringify(healthy));
    });
  });

  test.each([
    ['HEALTHY_AND_DEGRADED', 'HEALTHY'],
    ['HEALTHY', 'HEALTHY_AND_DEGRADED'],
  ])("loses the old shape's %s affinity under the flag %s, and gets the stricter", (was, is) => {
    const old = stored(make.rayCluster(tpuPod(), 16), { healthAffinity: was });
    const inPlace = edited(old, (object) => {
      workers(object).metadata.annotations[SHAPE] = '2x2x4';
      object.spec.workerGroupSpecs[0].numOfHosts = 4;
    });
    expect(admit(inPlace, old, { healthAffinity: is })).toEqual(
      quietly(stored(make.rayCluster(tpuPod('2x2x4'), 4), { healthAffinity: 'HEALTHY' })),
    );
  });

  test('is not refused for a fault that another of its groups was stored with', () => {
    const group = (groupName, ...rest) => ({
      ...make.rayCluster(...rest).spec.workerGroupSpecs[0],
      groupName,
    });
    const ray = (...groups) =>
      edited(make.rayCluster(tpuPod(), 16), ({ spec }) => (spec.workerGroupSpecs = groups));
    const [none, one] = [0, 1].map((replicas) => group('sound', tpuPod(), 16, replicas));
    const faulty = group('faulty', tpuPod(), 8);
    const errorsOf = (...groups) => admit(ray(...groups), ray(none, faulty)).errors;
    expect([errorsOf(one, faulty), errorsOf(faulty), errorsOf(faulty, one)]).toEqual([[], [], []]);
    expect(errorsOf(none, { ...faulty, groupName: 'new' })).toEqual([
      expect.stringContaining('needs numOfHosts 16'),
    ]);
  });

  test('is kept off hand-made Slices if the flag says so, through an edit and an apply', () => {
    const avoiding = { avoidHandMadeSlices: true };
    const old = stored(make.rayCluster(tpuPod(), 16), avoiding);
    const inPlace = edited(old, (object) => {
      workers(object).metadata.annotations[SHAPE] = '2x2x4';
      object.spec.workerGroupSpecs[0].numOfHosts = 4;
    });
    const { object } = admit(inPlace, old, avoiding);
    const { nodeAffinity } = workers(object).spec.affinity;
    expect(nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms).toEqual([
      {
        matchExpressions: [
          expect.objectContaining({ key: partition('2x2x4', 'state') }),
          { key: 'slicegate.dev/quarantined', operator: 'NotIn', values: ['hand-made-slice'] },
        ],
      },
    ]);
    expect(admit(make.rayCluster(tpuPod('2x2x4'), 4), object)).toEqual(quietly(object));
  });

  test('may be a StatefulSet of single hosts that comes back from 0 replicas', () => {
    const servers = (replicas) => make.queuedStatefulSet(tpuPod('2x2x1'), replicas);
    expect(admit(servers(3), stored(servers(0)))).toEqual(quietly(stored(servers(3))));
    expect(admit(servers(3), servers(0))).toEqual(quietly(servers(3)));
  });

  const repair = { annotations: { 'slicegate.dev/recovery': 'repair' } };
  test.each([
    ['a wrong size', stored, [tpuPod(), 16], [tpuPod(), 8], /needs numOfHosts 16/],
    [
      'a shape of as many pods',
      stored,
      [tpuPod('4x4x16'), 64],
      [tpuPod('4x8x8'), 64],
      /asks for 4x4x16; .* create it again/,
    ],
    ['a first shape', stored, [tpuPod(null), 16], [tpuPod(), 16], /asks for no Slice/],
    ['a new shape while it runs', running, [tpuPod(), 16], [tpuPod('4x4x8'), 32], /asks for 4x4x4/],
    [
      'a new way to recover',
      stored,
      [tpuPod(), 16],
      [tpuPod('4x4x4', repair), 16],
      /asks for evict/,
    ],
  ])('is refused for %s', (_, store, before, after, message) => {
    const { errors } = admit(make.rayCluster(...after), store(make.rayCluster(...before)));
    expect(errors).toEqual([expect.stringMatching(message)]);
  });

  test('is never refused while Kueue stops it', () => {
    const stopping = edited(make.rayCluster(tpuPod(), 8), ({ spec }) => (spec.suspend = true));
    expect(admit(stopping, running(make.rayCluster(tpuPod(), 16))).errors).toEqual([]);
  });
});

describe('a queue label that an update adds', () => {
  const queuedLater = (kind) => {
    const manifest = QUEUED_KINDS[kind].make(tpuPod(), 16);
    const result = admit(
      manifest,
      edited(manifest, ({ metadata }) => delete metadata.labels[QUEUE]),
    );
    return { ...result, manifest, template: QUEUED_KINDS[kind].templateOf(result.object) };
  };

  test.each(['Job', 'RayCluster', 'RayJob', 'RayService'])('gives a %s all additions', (kind) => {
    const { object, manifest } = queuedLater(kind);
    expect(object).toEqual(stored(manifest));
  });

  test('gives a JobSet its health as a selector, since its affinity is immutable', () => {
    const { template, warnings, manifest, object } = queuedLater('JobSet');
    expect(template.spec.affinity).toBeUndefined();
    expect(template.spec.nodeSelector[partition('4x4x4', 'state')]).toBe('HEALTHY');
    expect(warnings).toEqual([expect.stringContaining('only HEALTHY partitions')]);
    expect(admit(manifest, object)).toEqual(quietly(object));
  });

  test("leaves a LeaderWorkerSet's pod spec alone, and says what that costs", () => {
    const { template, warnings } = queuedLater('LeaderWorkerSet');
    expect(template.spec).toEqual(tpuPod().spec);
    expect(template.metadata.annotations).toHaveProperty([kueue('podset-required-topology')]);
    expect(warnings).toEqual([expect.stringContaining('unhealthy partitions')]);
  });

  test('is refused for a StatefulSet, whose shape could not reach the Workload', () => {
    expect(queuedLater('StatefulSet').errors).toEqual([expect.stringContaining('create it again')]);
  });
});
