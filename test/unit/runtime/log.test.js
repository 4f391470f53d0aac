import { PassThrough } from 'node:stream';
import { expect, test } from '@jest/globals';
import { createLog } from '../../../src/runtime/log.js';
import { until } from '../../support/until.js';

test('lines that nobody reads are dropped past a limit, and counted once reading resumes', async () => {
  const output = new PassThrough();
  const log = createLog('info', output);
  for (let lines = 0; lines < 100; lines++) log.info('x'.repeat(100_000));
  let text = '';
  output.on('data', (piece) => (text += piece));
  await until('the loss is logged', () => text.includes('dropped log lines'));
  const records = text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const { dropped } = records.pop();
  expect(dropped).toBeGreaterThan(50);
  expect(records.length + dropped).toBe(100);
});
