import { expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { objectsIn } from '../../../../src/cli/check/objects.js';

const JOB_LIST = { apiVersion: 'batch/v1', kind: 'JobList' };
const read = (text) => [...objectsIn(text)];

test.each([
  ['0644', 420],
  ['0x10', 16],
  ['1_000', 1000],
  ['4.0', 4],
  ['1e3', 1000],
  ['no', false],
  ['~', null],
  ['.', '.'],
  ['e2', 'e2'],
  ['1:30', '1:30'],
  ['2026-01-02', '2026-01-02'],
  ['0x4x4', '0x4x4'],
])('%s is read as kubectl reads it', (written, value) => {
  expect(read(`kind: K\nvalue: ${written}`)[0].value.value).toBe(value);
});

test('a field is found where it is written, through aliases and merges', () => {
  const [{ value, lineOf }] = read(`kind: K
base: &base
  size: 3
  name: base
jobs:
  - *base
  - <<: *base
    name: own
`);
  expect(value.jobs).toEqual([
    { size: 3, name: 'base' },
    { size: 3, name: 'own' },
  ]);
  const paths = [
    [0, 'size'],
    [1, 'size'],
    [1, 'name'],
    [1, 'absent', 'deeper'],
  ];
  expect(paths.map((path) => lineOf(['jobs', ...path]))).toEqual([3, 3, 8, 7]);
});

test('a thousand uses of one template are no bomb', () => {
  const [{ value }] = read(`kind: K\nbase: &base {size: 3}\njobs:\n${'  - *base\n'.repeat(1000)}`);
  expect(value.jobs).toHaveLength(1000);
});

test('JSON objects may follow one another, as jq prints them', () => {
  const found = read('{"kind": "A", "text": "}{"}\n{\n"kind": "B"}{"kind": "C"}\n');
  expect(found.map(({ value, lineOf }) => [value.kind, lineOf(['kind'])])).toEqual([
    ['A', 1],
    ['B', 3],
    ['C', 3],
  ]);
});

test.each([
  ['JSON, as the API server sends it', (items) => JSON.stringify({ ...JOB_LIST, items }, null, 1)],
  ['YAML with the kind last', (items) => stringify({ items, ...JOB_LIST }, { lineWidth: 0 })],
])('the items of a JobList that is too long to hold get its kind: %s', (_, write) => {
  // Long text weighs as many tokens, and is quick to read.
  const items = Array.from({ length: 12 }, (_, at) => ({ name: `n${at}`, pad: 'x'.repeat(1e6) }));
  const text = `kind: First\n---\n${write(items)}`;
  const lines = text.split('\n');
  const found = read(text).slice(1);
  expect(
    found.map(({ value, lineOf }) => [value.apiVersion, value.kind, lines[lineOf(['name']) - 1]]),
  ).toEqual(items.map(({ name }) => ['batch/v1', 'Job', expect.stringContaining(name)]));
});

test.each([
  ['the key "kind" is given twice', 2, 'kind: A\nkind: B'],
  ['is inside its own anchor', 2, 'kind: A\nloop: &loop [*loop]'],
  ['has no anchor above it', 1, 'kind: *nothing'],
  ['aliases expand to over 32 MiB', 2, `a: &a ${'x'.repeat(2 ** 20)}\nb: [${'*a,'.repeat(33)}]`],
  ['over 5000 aliases', 2, `a: &a 1\nb: [${'*a,'.repeat(5001)}]`],
  ['nested over 200 deep', 1, `a: ${'['.repeat(250)}${']'.repeat(250)}`],
  ['not valid YAML or JSON', 1, 'kind: A\n<<: 1'],
  ['not valid YAML or JSON', 2, '{"kind": "A",\n"a": [1}}'],
  ['a list is not a Kubernetes object; put its items under kind: List', 1, '[{"kind": "A"}]'],
  ['at "```yaml"', 1, '```yaml\nkind: A\n```'],
  ['at "kind:<U+00A0>A"', 1, 'kind:\u00a0A\nspec: {}'],
  ['"hello" is not a Kubernetes object', 1, 'hello'],
  ['it has no kind', 3, 'kind: List\nitems:\n- name: a'],
])('%s, at line %i, and the next document is still read', (message, line, text) => {
  const [fault, next] = read(`${text}\n---\nkind: Next`);
  expect({ message: fault.message, line: fault.line }).toEqual({
    message: expect.stringContaining(message),
    line,
  });
  expect(next.value).toEqual({ kind: 'Next' });
});
