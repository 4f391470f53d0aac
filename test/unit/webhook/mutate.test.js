import { describe, expect, test } from '@jest/globals';
import { sentence } from '../../../src/webhook/findings.js';
import { JOB_KINDS } from '../../../src/webhook/kinds.js';
import { mutate } from '../../../src/webhook/mutate.js';
import { DEFAULT_WEBHOOK_OPTIONS } from '../../../src/config/policy.js';
import {
  ACCELERATOR,
  cpuPod,
  job,
  jobSet,
  leaderWorkerSet,
  QUEUED_KINDS,
  rayCluster,
  SHAPE,
  statefulSet,
  TOPOLOGY,
  TPU,
  tpuPod,
} from '../../support/job-manifests.js';

const kueue = (name) => `kueue.x-k8s.io/${name}`;
const partition = (shape, suffix) => `cloud.google.com/gke-tpu-partition-${shape}-${suffix}`;
const BLOCK = 'cloud.google.com/gce-topology-block';
const STATE = partition('4x4x4', 'state');
const USABLE = { key: STATE, operator: 'In', values: ['HEALTHY', 'DEGRADED'] };

function run(object, options) {
  const kind = JOB_KINDS.find((candidate) => candidate.kind === object.kind);
  const result = mutate(kind, object, { ...DEFAULT_WEBHOOK_OPTIONS, ...options });
  const said = (severity) =>
    result.findings.filter((finding) => finding.severity === severity).map(sentence);
  return { ...result, errors: said('error'), warnings: said('warning') };
}
const mutatedPod = (template, pods = 16, options) =>
  run(job(template, pods), options).object.spec.template;
const required = (...terms) => ({
  nodeAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: {
      nodeSelectorTerms: terms.map((matchExpressions) => ({ matchExpressions })),
    },
  },
});
const annotated = (object, annotations) => ({
  ...object,
  metadata: { ...object.metadata, annotations },
});

describe('what is added', () => {
  test.each(['Job', 'JobSet', 'RayCluster', 'RayJob'])(
    'a %s is kept in a block, a cube at a time',
    (kind) => {
      const { make, templateOf } = QUEUED_KINDS[kind];
      const { object, findings } = run(make(tpuPod('4x4x8'), 32));
      expect(findings).toEqual([]);
      expect(templateOf(object).metadata.annotations).toEqual({
        [SHAPE]: '4x4x8',
        [kueue('podset-required-topology')]: BLOCK,
        [kueue('podset-slice-required-topology')]: partition('4x4x4', 'id'),
        [kueue('podset-slice-size')]: '16',
      });
      expect(templateOf(object).spec.affinity).toEqual(required([USABLE]));
    },
  );

  test.each([
    ['2x2x1', 4, 1, '2x2x1', '1'],
    ['2x2x1', 1, 4, '2x2x1', '4'],
    ['2x4x4', 4, 8, '2x4x4', '8'],
    ['4x4x8', 64, 2, '4x4x4', '1'],
    ['16x24x24', '4000m', 2304, '4x4x4', '16'],
  ])(
    '%s at %s TPUs and %i pods takes partitions of %s, %s pods each',
    (shape, tpus, pods, unit, size) => {
      const { metadata, spec } = mutatedPod(tpuPod(shape, { tpus }), pods);
      expect(metadata.annotations[kueue('podset-slice-required-topology')]).toBe(
        partition(unit, 'id'),
      );
      expect(metadata.annotations[kueue('podset-slice-size')]).toBe(size);
      expect(spec.affinity).toEqual(required([{ ...USABLE, key: partition(unit, 'state') }]));
    },
  );

  test('other spellings, and a missing accelerator, give what the clean job gives', () => {
    const clean = mutatedPod(tpuPod());
    expect(mutatedPod(tpuPod(' 4 X 4×4\n', { accelerator: ' TPU7X' }))).toEqual(clean);
    expect(mutatedPod(tpuPod('4x4x4', { accelerator: null }))).toEqual(clean);
    const selecting = (name) => ({
      affinity: required([{ key: ACCELERATOR, operator: 'In', values: [name] }]),
    });
    expect(mutatedPod(tpuPod('4x4x4', { spec: selecting('TPU7x') }))).toEqual(
      mutatedPod(tpuPod('4x4x4', { spec: selecting('tpu7x') })),
    );
  });

  test('null is read as missing', () => {
    const template = tpuPod('4x4x4', {
      selector: { [STATE]: null },
      annotations: { [kueue('podset-preferred-topology')]: null },
      spec: { affinity: { nodeAffinity: null }, initContainers: null },
    });
    expect(mutatedPod(template).spec.affinity).toEqual(required([USABLE]));
  });

  test('health is required in each alternative of an affinity', () => {
    const zone = (name) => ({ key: 'zone', operator: 'In', values: [name] });
    const template = tpuPod('4x4x4', { spec: { affinity: required([zone('a')], [zone('b')]) } });
    expect(mutatedPod(template).spec.affinity).toEqual(
      required([zone('a'), USABLE], [zone('b'), USABLE]),
    );
  });

  test("a user's own choice of health stands", () => {
    expect(
      mutatedPod(tpuPod('4x4x4', { selector: { [STATE]: 'HEALTHY' } })).spec.affinity,
    ).toBeUndefined();
    const affinity = required([{ key: STATE, operator: 'NotIn', values: ['UNHEALTHY'] }]);
    expect(mutatedPod(tpuPod('4x4x4', { spec: { affinity } })).spec.affinity).toEqual(affinity);
  });

  test('the options narrow health, and prefer warm Slices', () => {
    const options = { healthAffinity: 'HEALTHY', preferWarmSlices: true };
    expect(mutatedPod(tpuPod('4x4x8'), 32, options).spec.affinity.nodeAffinity).toEqual({
      ...required([{ ...USABLE, values: ['HEALTHY'] }]).nodeAffinity,
      preferredDuringSchedulingIgnoredDuringExecution: [
        {
          weight: 100,
          preference: { matchExpressions: [{ key: TOPOLOGY, operator: 'In', values: ['4x4x8'] }] },
        },
      ],
    });
  });

  test('a shape is taken from a partition selector only while the gate is on', () => {
    const template = tpuPod(null, { selector: { [partition('2x2x4', 'state')]: 'HEALTHY' } });
    expect(mutatedPod(template, 4).metadata.annotations[SHAPE]).toBe('2x2x4');
    expect(mutatedPod(template, 4, { shapeFromSelector: false })).toEqual(template);
  });

  test('a template that two replicated jobs share is edited for each alone', () => {
    const shared = tpuPod();
    const { object, slices } = run(jobSet(['a', shared, 16, 3], ['idle', shared, 16, 0]));
    expect(object.spec.replicatedJobs[1].template.spec.template).toEqual(tpuPod());
    expect(slices).toMatchObject([
      { podSet: 'a', count: 3, podsPerSlice: 16, shape: { name: '4x4x4' } },
    ]);
  });

  test.each([
    ['no TPUs', cpuPod()],
    ['another accelerator', tpuPod('4x4', { accelerator: 'tpu-v6e-slice' })],
    ['a topology of its own', tpuPod(null, { selector: { [TOPOLOGY]: '2x2x1' } })],
    [
      'a slice of its own',
      tpuPod(null, { selector: { 'cloud.google.com/gke-tpu-slice': 'mine' } }),
    ],
    ['no shape and no accelerator', tpuPod(null, { accelerator: null })],
  ])('a job with %s is left alone', (_, template) => {
    expect(run(job(template, 3))).toMatchObject({ findings: [], slices: [] });
    expect(run(job(template, 3)).object).toEqual(job(template, 3));
  });
});

describe('a LeaderWorkerSet', () => {
  const offset = { [kueue('pod-index-offset')]: '1' };
  const ours = {
    [SHAPE]: '2x2x4',
    [kueue('podset-required-topology')]: partition('2x2x4', 'id'),
    'cloud.google.com/skip-tpu-webhook-check': 'true',
  };
  const templatesOf = (...args) => run(leaderWorkerSet(...args)).object.spec.leaderWorkerTemplate;

  test('is kept on one partition', () => {
    expect(templatesOf(tpuPod('2x2x4'), 4).workerTemplate.metadata.annotations).toEqual(ours);
  });

  test("with a TPU leader is one group, and loses Kueue's offset", () => {
    const templates = templatesOf(tpuPod('2x2x4', { annotations: offset }), 4, tpuPod('2x2x4'));
    const grouped = { ...ours, [kueue('podset-group-name')]: 'lws-super-slice-group' };
    expect(templates.workerTemplate.metadata.annotations).toEqual(grouped);
    expect(templates.leaderTemplate.metadata.annotations).toEqual(grouped);
  });

  test('with a CPU leader has its workers fill the Slice, and keeps the offset', () => {
    const templates = templatesOf(tpuPod('2x2x4', { annotations: offset }), 5, cpuPod());
    expect(templates.workerTemplate.metadata.annotations).toEqual({ ...ours, ...offset });
    expect(templates.leaderTemplate).toEqual(cpuPod());
    expect(run(leaderWorkerSet(tpuPod('2x2x4'), 5, cpuPod())).slices).toMatchObject([
      { count: 2, podsPerSlice: 4 },
    ]);
  });

  test('of a leader alone is no group', () => {
    const { leaderTemplate, workerTemplate } = templatesOf(tpuPod('2x2x1'), 1, tpuPod('2x2x1'));
    expect(leaderTemplate.metadata.annotations[kueue('podset-required-topology')]).toBe(
      partition('2x2x1', 'id'),
    );
    expect(leaderTemplate.metadata.annotations).not.toHaveProperty([kueue('podset-group-name')]);
    expect(workerTemplate).toEqual(tpuPod('2x2x1'));
  });

  test('has its StatefulSets given the topology selector and nothing else, and never refused', () => {
    expect(run(statefulSet()).object).toEqual(
      statefulSet(tpuPod('4x4x4', { selector: { [TOPOLOGY]: '4x4x4' } })),
    );
    expect(run(statefulSet(tpuPod('huge'))).errors).toEqual([]);
  });
});

describe('what is refused', () => {
  const shapeField = `spec.template.metadata.annotations[${SHAPE}]`;
  const resources = 'spec.template.spec.containers[0].resources';
  const beside = (name) => ({ annotations: { [kueue(name)]: 'x' } });

  test.each(
    [
      [
        job(tpuPod('4x4x8'), 30, 32),
        '4x4x8 needs parallelism 32 at 4 TPUs a pod; spec.parallelism is 30',
      ],
      [job(tpuPod('4x4x8'), 33), 'needs parallelism 32 at 4 TPUs a pod; spec.parallelism is 33'],
      [job(tpuPod(), 32), 'needs parallelism 16'],
      [job(tpuPod(), null), 'spec.parallelism is not set, which means 1'],
      [
        job(tpuPod(), 16, 8),
        '4x4x4 needs completions 16 or more at 4 TPUs a pod; spec.completions is 8',
      ],
      [job(tpuPod('4x8x4'), 32), `${shapeField}: write 4x8x4 as 4x4x8`],
      [job(tpuPod('24x24x24'), 3456), '13824 chips and a Slice has at most 9216'],
      [job(tpuPod('')), `${shapeField}: "" is not a tpu7x shape`],
      [job(tpuPod(444)), `${shapeField} is 444 and must be a string`],
      [job(tpuPod(), '16', 16), 'spec.parallelism is "16" and must be a whole number'],
      [job(tpuPod(), -1, 16), 'spec.parallelism is -1 and must be a whole number'],
      [
        job(tpuPod('4x4x4', { tpus: 3 })),
        `${resources}.limits[${TPU}]: 3 TPUs a pod do not divide the 64 chips of 4x4x4`,
      ],
      [
        job(tpuPod('4x4x8', { tpus: 128 }), 1),
        '128 TPUs a pod do not divide the 64 chips of a cube',
      ],
      [
        job(tpuPod('4x4x4', { tpus: 'four' })),
        `${resources}.limits[${TPU}]: "four" is no whole number`,
      ],
      [
        job(tpuPod('4x4x4', { resources: { requests: { [TPU]: 4 } } })),
        `${resources}.requests[${TPU}]: TPUs are given only as a request; set limits[${TPU}] to 4`,
      ],
      [
        job(tpuPod('4x4x4', { resources: { requests: { [TPU]: 2 }, limits: { [TPU]: 4 } } })),
        'the request is 2 and must be 4',
      ],
      [
        job(tpuPod('4x4x4', { spec: { containers: {} } })),
        'spec.template.spec.containers is a map and must be a list',
      ],
      [job(null), 'spec.template is missing'],
      [
        job(tpuPod('4x4x4', beside('podset-preferred-topology'))),
        'podset-preferred-topology]: Kueue refuses "x"',
      ],
      [
        job(tpuPod('4x4x4', beside('podset-unconstrained-topology'))),
        'podset-unconstrained-topology]: Kueue refuses',
      ],
      [job(tpuPod('4x4x4', beside('podset-group-name'))), 'podset-group-name]: Kueue refuses'],
      [
        job(tpuPod('4x4x4', beside('podset-slice-required-topology-constraints'))),
        'constraints]: Kueue refuses',
      ],
      [annotated(job(), { [kueue('elastic-job')]: 'true' }), 'elastic-job]: Kueue refuses "true"'],
      [
        jobSet(['a', cpuPod()], ['b', tpuPod(), 17]),
        'spec.replicatedJobs[1].template.spec.parallelism is 17',
      ],
      [
        rayCluster(tpuPod(), 4),
        '4x4x4 needs numOfHosts 16 at 4 TPUs a pod; spec.workerGroupSpecs[0].numOfHosts is 4',
      ],
      [
        { ...rayCluster(), spec: { headGroupSpec: { template: tpuPod() } } },
        'this template makes one pod of 4 TPUs',
      ],
      [
        leaderWorkerSet(tpuPod('4x4x8'), 32, tpuPod('4x4x8')),
        '4x4x8 is 2 cubes, and before v0.20 Kueue keeps a leader template with its workers on one cube',
      ],
      [
        leaderWorkerSet(tpuPod(), 1, tpuPod()),
        '4x4x4 needs size 16 at 4 TPUs a pod; spec.leaderWorkerTemplate.size is 1',
      ],
      [
        leaderWorkerSet(tpuPod(), 16, cpuPod()),
        'needs size 17 at 4 TPUs a pod and 0 on the leader',
      ],
      [
        leaderWorkerSet(tpuPod(), 16, tpuPod('2x2x1')),
        'this template asks for 4x4x4 and the other for 2x2x1',
      ],
      [
        leaderWorkerSet(tpuPod(), 16, tpuPod(null)),
        'this template asks for no Slice and the other for 4x4x4',
      ],
      [
        leaderWorkerSet(tpuPod('4x4x4', beside('podset-slice-size')), 16, tpuPod()),
        'podset-slice-size]: Kueue refuses',
      ],
      [
        leaderWorkerSet(tpuPod('4x4x4', beside('podset-group-name')), 17, cpuPod()),
        'on both templates of the group "x"',
      ],
    ].map(([object, message]) => [message, object]),
  )('%s', (message, object) => {
    const result = run(object);
    expect(result.errors).toEqual([expect.stringContaining(message)]);
    expect(result.object).toBe(object);
    expect(result.slices).toEqual([]);
  });

  test('every error is reported at once', () => {
    const object = jobSet(['a', tpuPod('4x8x4'), 32], ['b', tpuPod(7)], ['c', tpuPod(), 15]);
    expect(run(object).errors).toHaveLength(4);
  });

  test('a long value is cut in the message', () => {
    expect(run(job(tpuPod(), 'x'.repeat(100_000), 16)).errors[0].length).toBeLessThan(200);
  });
});

describe('what is warned of', () => {
  test('replicas whose pods Kueue cannot rank', () => {
    const unindexed = jobSet(['workers', tpuPod(), 16, 2]);
    unindexed.spec.replicatedJobs[0].template.spec.completionMode = 'NonIndexed';
    expect(run(unindexed).warnings).toEqual([
      expect.stringMatching(/spread over several Slices; set it to Indexed/),
    ]);
    expect(run(rayCluster(tpuPod(), 16, 2)).warnings).toEqual([
      expect.stringMatching(/use a worker group for each Slice/),
    ]);
    expect(run(rayCluster(tpuPod('2x2x1'), 1, 2)).warnings).toEqual([]);
  });

  test.each([
    [
      'podset-slice-size]: replaced "8" with "16"',
      job(tpuPod('4x4x4', { annotations: { [kueue('podset-slice-size')]: '8' } })),
    ],
    ['these tpu7x pods name no shape', job(tpuPod(null))],
    [
      `metadata.annotations[${SHAPE}]: a shape here is not read`,
      annotated(job(tpuPod(null)), { [SHAPE]: '4x4x4' }),
    ],
    ['no container has a google.com/tpu limit', job(tpuPod('4x4x4', { resources: {} }))],
    ['another topology of their own', job(tpuPod('4x4x4', { selector: { [TOPOLOGY]: '2x2x1' } }))],
    [`free nodes lack ${TOPOLOGY}`, job(tpuPod('4x4x4', { selector: { [TOPOLOGY]: '4x4x4' } }))],
    [
      'no node has the label',
      job(tpuPod('4x4x8', { selector: { [partition('4x4x8', 'state')]: 'HEALTHY' } }), 32),
    ],
    ['as few as "8" pods', annotated(job(), { [kueue('job-min-parallelism')]: '8' })],
    ['replicas is not set, which means 0, so there are no pods', rayCluster(tpuPod(), 16, null)],
  ])('%s', (message, object) => {
    expect(run(object)).toMatchObject({ errors: [], warnings: [expect.stringContaining(message)] });
  });

  test("nothing, for the cluster that an admitted RayJob makes with Kueue's selector in it", () => {
    const { object } = run(rayCluster(tpuPod('4x4x4', { selector: { [TOPOLOGY]: '4x4x4' } }), 16));
    object.metadata.ownerReferences = [{ kind: 'RayJob', name: 'train' }];
    expect(run(object).findings).toEqual([]);
    expect(run(object).object).toEqual(object);
  });
});
