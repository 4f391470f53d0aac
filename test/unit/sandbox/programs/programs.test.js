import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { publishedArchive } from '../../../../src/sandbox/programs/envtest.js';
import { controlPlanePrograms } from '../../../../src/sandbox/programs/programs.js';

const PROGRAMS = ['etcd', 'kube-apiserver', 'kubectl'];

let home, server, downloads, options, progress;
beforeEach(async () => {
  home = mkdtempSync(join(tmpdir(), 'slicegate-programs-'));
  const packed = join(home, 'controller-tools/envtest');
  mkdirSync(packed, { recursive: true });
  mkdirSync(join(home, 'bin'));
  for (const program of PROGRAMS) writeFileSync(join(packed, program), `archived ${program}`);
  const bytes = execFileSync('tar', ['-czf', '-', '-C', home, 'controller-tools']);
  downloads = 0;
  server = createServer((request, response) => {
    downloads++;
    response
      .writeHead(request.url === '/envtest.tar.gz' ? 200 : 404, { connection: 'close' })
      .end(bytes);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  progress = [];
  options = {
    env: { HOME: home, PATH: join(home, 'bin') },
    onProgress: (message) => progress.push(message),
    archive: {
      url: `http://127.0.0.1:${server.address().port}/envtest.tar.gz`,
      sha512: createHash('sha512').update(bytes).digest('hex'),
    },
  };
});
afterEach(() => {
  server.close();
  rmSync(home, { recursive: true });
});

const cached = () => readdirSync(join(home, '.cache/slicegate'));
const etcdIn = (folder) => readFileSync(join(folder, 'etcd'), 'utf8');
const addClient = (name, script) =>
  writeFileSync(join(home, 'bin', name), `#!/bin/sh\nPATH='${process.env.PATH}'\n${script}`, {
    mode: 0o755,
  });

test('the archive is downloaded once, with a word of progress', async () => {
  const folder = await controlPlanePrograms(options);
  expect(etcdIn(folder)).toBe('archived etcd');
  expect(progress[0]).toContain(`downloading ${options.archive.url}`);
  expect(await controlPlanePrograms(options)).toBe(folder);
  expect(downloads).toBe(1);
});

test('first uses at the same time end with one copy', async () => {
  const folders = await Promise.all([1, 2, 3].map(() => controlPlanePrograms(options)));
  expect(folders.map(etcdIn)).toEqual(Array(3).fill('archived etcd'));
  expect(cached().filter((entry) => !folders[0].endsWith(entry))).toHaveLength(1);
});

test('an archive with another SHA-512 is refused, and nothing of it is kept', async () => {
  options.archive.sha512 = '0'.repeat(128);
  await expect(controlPlanePrograms(options)).rejects.toThrow(/expected SHA-512/);
  expect(cached()).toEqual([]);
});

test('a failed download names the other ways', async () => {
  options.archive.url += '.moved';
  await expect(controlPlanePrograms(options)).rejects.toThrow(/HTTP 404.*KUBEBUILDER_ASSETS/);
});

test.each(['micromamba', 'mamba', 'conda'])('%s goes before the archive', async (client) => {
  addClient(
    client,
    `mkdir -p "$4/bin"; for p in ${PROGRAMS.join(' ')}; do echo "$@" >"$4/bin/$p"; done`,
  );
  expect(etcdIn(await controlPlanePrograms(options))).toContain(
    '--override-channels --channel conda-forge etcd',
  );
  expect(downloads).toBe(0);
});

test('when conda cannot install them, that is said, and the archive is used', async () => {
  addClient('conda', 'echo no such package >&2; exit 1');
  expect(etcdIn(await controlPlanePrograms(options))).toBe('archived etcd');
  expect(progress.join('\n')).toContain('no such package');
});

test('KUBEBUILDER_ASSETS goes before all, and what it lacks is named', async () => {
  const folder = (options.env.KUBEBUILDER_ASSETS = join(home, 'controller-tools/envtest'));
  expect(await controlPlanePrograms(options)).toBe(folder);
  rmSync(join(folder, 'kubectl'));
  await expect(controlPlanePrograms(options)).rejects.toThrow(`${folder} lacks kubectl`);
  expect(downloads).toBe(0);
});

test('each platform has its own archive, or a message', () => {
  expect(publishedArchive('linux', 'x64').url).toMatch(/-linux-amd64\.tar\.gz$/);
  expect(publishedArchive('darwin', 'arm64').url).toMatch(/-darwin-arm64\.tar\.gz$/);
  expect(() => publishedArchive('win32', 'x64')).toThrow(/no envtest archive for win32-amd64/);
});
