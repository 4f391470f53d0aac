import { mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { SetupError } from '../../../../src/kube/errors.js';
import { followFiles } from '../../../../src/runtime/certificates/files.js';
import { issue } from '../../../../src/runtime/certificates/issue.js';
import { memoryLog } from '../../../support/memory-log.js';
import { until } from '../../../support/until.js';

let folder;
let files;
let source;
let first;
let second;

beforeAll(async () => {
  first = (await issue(['first'], Date.now())).server;
  second = (await issue(['second'], Date.now())).server;
});
beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), 'slicegate-certificates-'));
  files = { cert: join(folder, 'data', 'tls.crt'), key: join(folder, 'data', 'tls.key') };
});
afterEach(() => {
  source?.stop();
  rmSync(folder, { recursive: true });
});

/** As the kubelet updates a mounted Secret. */
function mount(version, { cert, key }) {
  mkdirSync(join(folder, version));
  writeFileSync(join(folder, version, 'tls.crt'), cert);
  writeFileSync(join(folder, version, 'tls.key'), key);
  symlinkSync(version, join(folder, 'next'));
  renameSync(join(folder, 'next'), join(folder, 'data'));
}

test('a remounted Secret is picked up', async () => {
  mount('v1', first);
  source = followFiles(files, memoryLog());
  expect(source.certificate.current).toEqual(first);
  mount('v2', second);
  await until('the change is seen', () => source.certificate.current.cert !== first.cert);
  expect(source.certificate.current).toEqual(second);
});

test('a half-written pair is not served', async () => {
  mount('v1', first);
  const log = memoryLog();
  source = followFiles(files, log);
  writeFileSync(files.cert, second.cert);
  await until('it complains', () =>
    log.messages.includes('still serving the previous certificate'),
  );
  expect(source.certificate.current).toEqual(first);
  writeFileSync(files.key, second.key);
  await until('the whole pair is seen', () => source.certificate.current.cert === second.cert);
});

test.each([
  ['missing', () => undefined, /no such file/],
  ['empty', () => mount('v1', { cert: '', key: '' }), /cannot use the certificate .*tls\.crt/],
  ['mismatched', () => mount('v1', { ...first, key: second.key }), /key is not the certificate's/],
])('%s files stop the start with the cause', (_, prepare, message) => {
  prepare();
  expect(() => followFiles(files, memoryLog())).toThrow(SetupError);
  expect(() => followFiles(files, memoryLog())).toThrow(message);
});
