import { expect, test } from '@jest/globals';
import { CASE_TARGETS } from '../../bench/targets.js';
import { run } from '../../src/sandbox/process.js';
import { BUNDLE, ROOT } from '../support/paths.js';

async function outputOf(...args) {
  const { code, stdout, stderr } = await run(
    process.execPath,
    ['--no-opt', 'bench/index.js', '--tiny', ...args],
    {
      cwd: ROOT,
      env: { ...process.env, SLICEGATE_CRD_DIR: '' },
    },
  );
  expect({ code, stderr }).toMatchObject({ code: 0 });
  return stdout;
}

function judgedRowsIn(output) {
  const rows = output.split('\n').filter((line) => /^\|.* (yes|NO) +\|$/.test(line));
  return rows.map((line) =>
    line
      .split('|')
      .map((cell) => cell.trim())
      .slice(1, 4),
  );
}

test('the benchmark takes every measure, of the floor and of the controller', async () => {
  const rows = judgedRowsIn(await outputOf('--scale=2', '--only=latency,wide,repair,burst'));
  expect(rows).toHaveLength(process.platform === 'linux' ? 12 : 10);
  expect(rows[0]).toEqual([
    'Reservation to Slice created',
    expect.stringMatching(/^\d.* m?s$/),
    expect.stringMatching(/^\d.* m?s$/),
  ]);
});

test('it runs each case at two sizes, and judges it by every target', async () => {
  const output = await outputOf('--only=activation,drain,spares,handover,outage,heavy,stall,pods');
  expect(output.match(/\| Growth +\| Target +\| Met +\|$/gm)).toHaveLength(8);
  const judged = judgedRowsIn(output).map(([figure]) => figure);
  expect(new Set(judged)).toEqual(new Set(Object.keys(CASE_TARGETS)));
  expect(judged).toHaveLength(17);
  expect(output).toMatch(/^\| One decision, half drained \(ms\) +\| [\d.]+ +\| [\d.]+ /m);
}, 400_000);

test('it measures any other controller that --command starts', async () => {
  const command = `'${process.execPath}' '${BUNDLE}' run --health-probe-bind-address=0 --kubeconfig "$KUBECONFIG"`;
  const [[measure]] = judgedRowsIn(await outputOf('--only=wide', `--command=${command}`));
  expect(measure).toBe('One Workload of 3 Slices, until all are created');
});
