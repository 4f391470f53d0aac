import { mkdtempSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { runCli } from '../support/cli.js';
import {
  cpuPod,
  job,
  jobSet,
  leaderWorkerSet,
  rayJob,
  SHAPE,
  TOPOLOGY,
  tpuPod,
} from '../support/job-manifests.js';

const folder = mkdtempSync(join(tmpdir(), 'slicegate-check-'));
afterAll(() => rmSync(folder, { recursive: true }));

function check(args, files = {}, input = undefined) {
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return runCli(['check', ...args], { cwd: folder, input });
}
const checkText = (input, ...args) => check([...args, '-'], {}, input);
const yamlOf = (...objects) => objects.map((object) => stringify(object)).join('---\n');
const linesOf = (text) => text.trimEnd().split('\n');

const SMALL_HEAP = { NODE_OPTIONS: '--max-old-space-size=384' };

const WRONG = `apiVersion: batch/v1
kind: Job
metadata:
  name: wrong
spec:
  parallelism: 30
  template:
    metadata:
      annotations:
        cloud.google.com/gke-tpu-slice-topology: 4x4x8
        kueue.x-k8s.io/podset-preferred-topology: rack
    spec:
      containers:
        - name: main
          resources:
            requests:
              google.com/tpu: 4
`;

test('sound jobs show their Slices, and other objects are passed over with a line', async () => {
  const objects = [
    jobSet(['head', cpuPod()], ['workers', tpuPod('4x4x8'), 32, 2]),
    job(tpuPod('2x2x1'), 1),
    leaderWorkerSet(tpuPod(), 16, tpuPod()),
    rayJob(tpuPod('2x4x4'), 8, 3),
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' } },
    { ...job(), apiVersion: 'batch.volcano.sh/v1alpha1' },
    job(tpuPod('4x4', { accelerator: 'tpu-v6e-slice' })),
    job(tpuPod(null, { selector: { [TOPOLOGY]: '2x2x1' } })),
    job(cpuPod()),
    { ...job(), metadata: { name: 'child', ownerReferences: [{ kind: 'JobSet' }] } },
  ];
  const { code, stdout, stderr } = await checkText(
    objects.map((object) => JSON.stringify(object)).join('\n---\n'),
  );
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(linesOf(stdout)).toEqual([
    '<stdin>:1: JobSet/train: ok: 2 Slices of 4x4x8 for workers (32 pods on 128 chips each)',
    '<stdin>:3: Job/train: ok: 1 Slice of 2x2x1 for main (1 pod on 4 chips)',
    '<stdin>:5: LeaderWorkerSet/train: ok: 2 Slices of 4x4x4 for group (16 pods on 64 chips each)',
    '<stdin>:7: RayJob/train: ok: 3 Slices of 2x4x4 for workers (8 pods on 32 chips each)',
    expect.stringMatching(/^<stdin>:7: RayJob\/train: warning: .* a worker group for each Slice$/),
    '<stdin>:9: ConfigMap/settings: passed over: not a kind of job that gets Slices',
    '<stdin>:11: Job/train: passed over: not a kind of job that gets Slices',
    expect.stringMatching(/^<stdin>:11: Job\/train: warning: .* add by hand, to the pod template/),
    '<stdin>:13: Job/train: passed over: it is for another accelerator than tpu7x',
    '<stdin>:15: Job/train: passed over: it selects a slice of its own',
    '<stdin>:17: Job/train: passed over: it uses no TPUs',
    '<stdin>:19: Job/child: passed over: its owner is queued in its place',
    '4 ok, 0 with mistakes, 6 passed over, 2 warnings',
  ]);
});

test('every mistake has its file, line, field and fix, and the exit code is 1', async () => {
  const { code, stdout } = await check(['wrong.yaml', '-'], { 'wrong.yaml': WRONG }, yamlOf(job()));
  expect(code).toBe(1);
  expect(linesOf(stdout)).toEqual([
    'wrong.yaml:3: Job/wrong: error: metadata.labels[kueue.x-k8s.io/queue-name]: only a queued job gets Slices; set this label to the name of a LocalQueue',
    'wrong.yaml:6: Job/wrong: error: 4x4x8 needs parallelism 32 at 4 TPUs a pod; spec.parallelism is 30',
    expect.stringMatching(
      /^wrong.yaml:11: .*podset-preferred-topology\]: .*remove this annotation$/,
    ),
    expect.stringMatching(/^wrong.yaml:17: .*resources.requests\[google.com\/tpu\]: .*set limits/),
    '<stdin>:1: Job/train: ok: 1 Slice of 4x4x4 for main (16 pods on 64 chips)',
    '1 ok, 1 with mistakes, 0 passed over',
  ]);
});

test('a warning is shown, and the exit code stays 0', async () => {
  const { code, stdout } = await checkText(yamlOf(job(tpuPod(null))));
  expect(code).toBe(0);
  expect(stdout).toMatch(
    /warning: .*name no shape.*\n0 ok, 0 with mistakes, 1 passed over, 1 warning\n$/,
  );
});

test('a misspelt kind or version is a mistake, not another kind', async () => {
  const { code, stdout } = await checkText(
    yamlOf({ ...job(), kind: 'job', apiVersion: 'Batch/v1 ' }),
  );
  expect(code).toBe(1);
  expect(stdout).toContain(':1: job/train: error: apiVersion is "Batch/v1 "; write batch/v1');
  expect(stdout).toContain(':2: job/train: error: kind is "job"; write Job');
});

test('a key or kind that is nearly right, or a missing name, is a mistake with its fix', async () => {
  const mistakes = [
    ['kind: Job', 'kind: Job.', 'kind is "Job."; write Job'],
    ['kind: Job', 'kind: Ｊｏｂ', 'kind is "Ｊｏｂ"; write Job'],
    ['google.com/tpu', 'google.com/TPU', 'write "google.com/TPU" as google.com/tpu'],
    ['slice-topology', 'slice_topology', `as ${SHAPE}`],
    ['limits:', 'Limits:', 'write "Limits" as limits'],
    ['containers:', '\u00a0containers:', 'write "<U+00A0>containers" as containers'],
    ['name: train', 'name:', 'a job needs a name'],
  ];
  const input = mistakes.map(([right, wrong]) => yamlOf(job()).replace(right, wrong)).join('---\n');
  const { objects } = JSON.parse((await checkText(input, '-o', 'json')).stdout);
  expect(
    objects.map(({ findings }) => findings.filter(({ severity }) => severity === 'error')),
  ).toMatchObject(mistakes.map(([, , message]) => [{ message: expect.stringContaining(message) }]));
});

test('-o json holds the objects and the unreadable input', async () => {
  const files = { 'two.yaml': yamlOf(job(), job(tpuPod(), 17)) };
  const { code, stdout } = await check(['-o', 'json', 'two.yaml', 'absent.yaml'], files);
  const heading = { file: 'two.yaml', kind: 'Job', name: 'train' };
  expect(code).toBe(2);
  expect(JSON.parse(stdout)).toEqual({
    objects: [
      {
        ...heading,
        line: 1,
        result: 'ok',
        slices: [{ podSet: 'main', shape: '4x4x4', count: 1, chipsPerSlice: 64, podsPerSlice: 16 }],
        findings: [],
      },
      {
        ...heading,
        line: 26,
        result: 'mistakes',
        slices: [],
        findings: [
          {
            severity: 'error',
            line: 33,
            field: 'spec.parallelism',
            message: expect.stringContaining('needs parallelism 16'),
          },
        ],
      },
    ],
    unreadable: [{ file: 'absent.yaml', message: 'there is no such file' }],
  });
});

test('JSON, a List, a BOM, CRLF and empty documents give what the clean file gives', async () => {
  const objects = [job(), job(tpuPod(), 17)];
  const list = { apiVersion: 'v1', kind: 'List', items: objects };
  const bare = objects.map(({ metadata, spec }) => ({ metadata, spec }));
  const files = {
    'clean.yaml': yamlOf(...objects),
    'windows.yaml': `\uFEFF${yamlOf(...objects).replaceAll('\n', '\r\n')}`,
    'joined.yaml': objects.map((object) => `\uFEFF---\n${yamlOf(object)}`).join(''),
    'sparse.yaml': `# Jobs\n---\n---\n${yamlOf(...objects)}...\n---\n# The end\n`,
    'list.yaml': yamlOf(list),
    'list.json': `\uFEFF${JSON.stringify(list, null, '\t').replaceAll('\n', '\r\n')}`,
    'nested.json': JSON.stringify({ ...list, items: [list] }),
    'typed.json': JSON.stringify({ apiVersion: 'batch/v1', kind: 'JobList', items: bare }),
    'stream.json': objects.map((object) => JSON.stringify(object, null, 2)).join('\n'),
  };
  const { stdout } = await check(['-o', 'json', '--print', ...Object.keys(files)], files);
  const report = JSON.parse(stdout, (key, value) =>
    ['file', 'line'].includes(key) ? undefined : value,
  );
  expect(report.unreadable).toEqual([]);
  expect(report.objects.slice(0, 2)).toMatchObject([{ result: 'ok' }, { result: 'mistakes' }]);
  expect(report.objects).toEqual(Object.keys(files).flatMap(() => report.objects.slice(0, 2)));
});

test('--print keeps every object, puts only manifests on standard output, and settles', async () => {
  const other = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    data: { flag: 'no', mode: '0644', script: 'a\n\tb\n\n' },
  };
  const first = await checkText(
    yamlOf(job(tpuPod('4X4X4'))) + `---\n${JSON.stringify(other)}`,
    '--print',
  );
  const printed = parseAllDocuments(first.stdout, { version: '1.1' }).map((document) =>
    document.toJS(),
  );
  expect(printed[0].spec.template.metadata.annotations).toMatchObject({
    [SHAPE]: '4x4x4',
    'kueue.x-k8s.io/podset-slice-size': '16',
  });
  expect(printed.slice(1)).toEqual([other]);
  expect(first.stderr).toContain('ok: 1 Slice of 4x4x4');
  expect((await checkText(first.stdout, '--print')).stdout).toBe(first.stdout);
});

test('--port prints a job of fixed node pools rewritten for Slices, and lists each change', async () => {
  const selector = { [TOPOLOGY]: '4x4x8', 'cloud.google.com/placement-policy-name': 'pool' };
  const fixed = jobSet(['workers', tpuPod(null, { selector }), 32]);
  const exclusive = 'alpha.jobset.sigs.k8s.io/exclusive-topology';
  fixed.metadata = { name: 'train', annotations: { [exclusive]: 'cloud.google.com/gke-nodepool' } };
  const { code, stdout, stderr } = await checkText(yamlOf(fixed), '--port', '--queue', 'tpus');
  const ported = jobSet(['workers', tpuPod('4x4x8'), 32]);
  expect(code).toBe(0);
  expect(parse(stdout)).toEqual({ ...ported, metadata: { ...ported.metadata, annotations: {} } });
  expect(linesOf(stderr)).toEqual([
    expect.stringMatching(/^<stdin>:3: .* changed: .*queue-name\]: set to "tpus"$/),
    expect.stringMatching(/changed: .*slice-topology\]: set to "4x4x8"/),
    expect.stringMatching(/changed: .*gke-tpu-topology\]: removed "4x4x8", since free nodes/),
    expect.stringMatching(/changed: .*placement-policy-name\]: removed "pool"/),
    expect.stringMatching(/^<stdin>:6: .* changed: .*exclusive-topology\]: removed/),
    expect.stringContaining('ok: 1 Slice of 4x4x8'),
    '1 ok, 0 with mistakes, 0 passed over',
  ]);
  const again = await checkText(stdout, '--port');
  expect(again.stdout).toBe(stdout);
  expect(again.stderr).not.toContain('changed');
});

test("the webhook's flags take effect, and a bare one does not swallow the file after it", async () => {
  const flags = ['--default-slice-health-node-affinity=HEALTHY', '--add-preferred-node-affinity'];
  const { stdout } = await check(['--print', ...flags, 'job.yaml'], { 'job.yaml': yamlOf(job()) });
  expect(parse(stdout).spec.template.spec.affinity.nodeAffinity).toMatchObject({
    requiredDuringSchedulingIgnoredDuringExecution: {
      nodeSelectorTerms: [{ matchExpressions: [{ values: ['HEALTHY'] }] }],
    },
    preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100 }],
  });
  const selector = { 'cloud.google.com/gke-tpu-partition-4x4x4-state': 'HEALTHY' };
  const gate = '--feature-gates=TopologyFromNodeSelectorOrAffinity=false';
  expect((await checkText(yamlOf(job(tpuPod(null, { selector }))), gate)).stdout).toContain(
    'name no shape',
  );
});

test.each([
  [[], "missing required argument 'file'"],
  [['-o', 'wide', '-'], "'wide' is invalid"],
  [['--reuse-slices', '-'], "unknown option '--reuse-slices'"],
  [['--queue', 'tpu', '-'], '--queue needs --port'],
  [['--port', '--queue', 'A b', '-'], '--queue must be the name of a LocalQueue'],
  [['-', '-'], 'give - only once'],
  [['-'], '<stdin>: there is no object in it'],
])('%j exits with 2', async (args, message) => {
  expect(await check(args, {}, '')).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining(message),
  });
});

test('unreadable input exits with 2, one line each, and stops nothing else', async () => {
  const levels = Array.from(
    { length: 30 },
    (_, n) => `l${n + 1}: &l${n + 1} [${`*l${n},`.repeat(9)}]`,
  );
  const files = {
    'bomb.yaml': ['kind: Job', 'l0: &l0 []', ...levels].join('\n'),
    'utf16.yaml': Buffer.from(`\uFEFF${yamlOf(job())}`, 'utf16le'),
    'broken.yaml': `kind: Job\n\tspec: {}\n---\n${yamlOf(job())}`,
  };
  writeFileSync(join(folder, 'huge.yaml'), '');
  truncateSync(join(folder, 'huge.yaml'), 32 * 2 ** 20 + 1);
  const { code, stdout, stderr } = await check(['.', 'huge.yaml', ...Object.keys(files)], files);
  expect(code).toBe(2);
  expect(linesOf(stderr)).toEqual([
    'slicegate: .: this is a folder; name the files in it',
    'slicegate: huge.yaml: the input is over 32 MiB; split it into several files',
    expect.stringMatching(/^slicegate: bomb.yaml:9: aliases expand to over 32 MiB/),
    'slicegate: utf16.yaml: this is not UTF-8 text; save it as UTF-8',
    expect.stringMatching(/^slicegate: broken.yaml:2: this is not valid YAML or JSON: Tabs/),
  ]);
  expect(stdout).toContain('broken.yaml:4: Job/train: ok');
});

test.each([
  ['brackets', '['.repeat(2_000_000), 'nested over 2000 deep'],
  ['commas', `[${','.repeat(2_000_000)}]`, 'over 600000 tokens; split it'],
  ['commas within the limit', `[${','.repeat(590_000)}]`, 'not valid YAML or JSON'],
  ['a valid array', `[${'1,'.repeat(1_500_000)}1]`, 'over 600000 tokens; split it'],
  ['one long string', `a: "${'a'.repeat(20_000_000)}"`, 'over 600000 tokens; split it'],
  ['documents', '1\n---\n'.repeat(150_000), 'over 100000 objects'],
  [
    'faulty jobs',
    `kind: JobSet\nspec: {replicatedJobs: [${'{},'.repeat(5000)}]}\n---\n`.repeat(6),
    '4 with mistakes, 0 passed over, 1 unreadable',
  ],
  [
    'groups',
    `kind: JobSet\nspec: {replicatedJobs: [${'{},'.repeat(24_000)}]}`,
    'list of over 5000',
  ],
  [
    'one job',
    `kind: JobSet\nspec: {replicatedJobs: [${'{},'.repeat(30_000)}]}`,
    'over 25000 values',
  ],
])('megabytes of %s are refused within a small heap', async (_, input, message) => {
  const { code, stderr } = await runCli(['check', '--port', '-'], { input, env: SMALL_HEAP });
  expect([code, stderr.slice(-300)]).toEqual([2, expect.stringContaining(message)]);
});

test.each([
  ['JSON', (list) => JSON.stringify(list, null, 1)],
  ['YAML', (list) => stringify(list, { aliasDuplicateObjects: false })],
])('a List in %s that is too large to hold is read item by item', async (_, write) => {
  const filler = { kind: 'ConfigMap', data: Array(1000).fill(1) };
  const items = [job(), ...Array(200).fill(filler), job(tpuPod(), 17), job()];
  const input = write({ items, kind: 'List' });
  const { objects, unreadable } = JSON.parse((await checkText(input, '-o', 'json')).stdout);
  expect(unreadable).toEqual([]);
  expect(objects.map(({ result }) => result)).toEqual([
    'ok',
    ...Array(200).fill('passed-over'),
    'mistakes',
    'ok',
  ]);
  expect(linesOf(input)[objects.at(-2).findings[0].line - 1]).toMatch(/parallelism"?: 17/);
});

test.each([[[]], [['-o', 'json']]])(
  '--port %j prints deep values whole, in about their own size',
  async (args) => {
    const inner = JSON.stringify({ list: Array(20_000).fill(1), text: 'a\n'.repeat(20_000) });
    const input = `{"kind": "K", "a": ${'{"a":'.repeat(190)}${inner}${'}'.repeat(191)}`;
    const { stdout } = await checkText(input, '--port', ...args);
    expect(stdout.length).toBeLessThan(2 * input.length);
    const printed = args.length > 0 ? JSON.parse(stdout).objects[0].manifest : parse(stdout);
    expect(printed).toEqual(JSON.parse(input));
  },
);

test('standard input may be 32 MiB, and no more', async () => {
  const largest = `${yamlOf(job())}#`.padEnd(32 * 2 ** 20, '#');
  expect((await checkText(largest)).code).toBe(0);
  expect(await checkText(`${largest}#`)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('over 32 MiB'),
  });
});

test.each([[[]], [['--print']], [['-o', 'json', '--print']]])(
  'control characters never reach the terminal with %j',
  async (args) => {
    const loud = 'a\u001b[2J\u009b31m\u202e\u007f\r\n\u0085z';
    const object = jobSet([loud, tpuPod(), 16]);
    object.metadata = { ...object.metadata, name: loud, annotations: { [loud]: loud } };
    const documents = [object, job(tpuPod(loud)), { kind: loud }, loud].map((value) =>
      JSON.stringify(value),
    );
    const input = [...documents, 'a: *\u001bb', '? [\u001b]\n: 1\nkind: !\u001b K'].join('\n---\n');
    const { stdout, stderr } = await checkText(input, ...args);
    expect(stdout).toContain('\\u009b');
    expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
    if (args[0] === '--print')
      expect(parseAllDocuments(stdout)[0].toJS().metadata).toEqual(object.metadata);
  },
);
