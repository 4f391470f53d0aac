import {
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { Daemon, run } from '../../src/sandbox/process.js';
import { scratchDirectory } from '../../src/sandbox/scratch-directory.js';
import { answersOk, waitUntilUp } from '../../src/sandbox/wait.js';
import { isolatedEnv } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { freePort } from '../support/controller.js';
import { GUIDE_ARGUMENTS } from '../support/google-install.js';
import { ROOT } from '../support/paths.js';
import { createCheck, podSet, submit } from '../support/workloads.js';

const INSTALL_CEILING_MS = 400_000;
const QUICKLY = ['--prefer-offline', '--no-audit', '--no-fund'];
const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

let scratch;
/** Holds the programs of the installed package. */
let bin;
let gitBin;
/** Plays the image's root. */
let image;

beforeAll(async () => {
  scratch = await scratchDirectory();
  [gitBin, bin, image] = await Promise.all([
    installFromGit(copyCheckout('repository')),
    installFromPack(copyCheckout('checkout')),
    followDockerfile(),
  ]);
}, INSTALL_CEILING_MS);
afterAll(() => scratch?.remove());

async function succeed(program, args, options) {
  const { code, stdout, stderr } = await run(program, args, options);
  if (code !== 0) throw new Error(`${program} ${args.join(' ')}: ${code}\n${stdout}\n${stderr}`);
  return stdout;
}

function folder(...path) {
  mkdirSync(join(scratch.path, ...path), { recursive: true });
  return join(scratch.path, ...path);
}

/** Installing builds, and other tests are running the checkout's own build. */
function copyCheckout(name) {
  const source = folder(name);
  for (const entry of readdirSync(ROOT).filter((one) => !/^(\.git|node_modules|dist)$/.test(one)))
    cpSync(join(ROOT, entry), join(source, entry), { recursive: true, verbatimSymlinks: true });
  return source;
}

async function installFromGit(source) {
  const git = (...args) =>
    succeed(
      'git',
      [
        '-c',
        'user.name=test',
        '-c',
        'user.email=test@example.com',
        '-c',
        'commit.gpgsign=false',
        ...args,
      ],
      { cwd: source },
    );
  await git('init');
  await git('add', '.');
  await git('commit', '--message=Copy the checkout');
  const prefix = folder('global');
  await succeed('npm', [
    'install',
    '--global',
    '--prefix',
    prefix,
    ...QUICKLY,
    `git+file://${source}`,
  ]);
  return join(prefix, 'bin');
}

async function installFromPack(source) {
  symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
  await succeed('npm', ['pack'], { cwd: source });

  const project = folder('project');
  writeFileSync(join(project, 'package.json'), '{}');
  const archive = join(source, `${manifest.name}-${manifest.version}.tgz`);
  await succeed('npm', ['install', '--prefix', project, ...QUICKLY, archive]);
  return join(project, 'node_modules', '.bin');
}

/**
 * Carries out the Dockerfile's copies, its build and its links in plain folders, one for each
 * stage. That needs no root. `npm run test:image` builds the real thing.
 */
async function followDockerfile() {
  const stages = [];
  let here;
  const inStage = (path) => join(path.startsWith('/') ? stages.at(-1) : here, path);
  for (const line of readFileSync(join(ROOT, 'Dockerfile'), 'utf8').split('\n')) {
    const [instruction, ...words] = line.split(' ');
    if (instruction === 'FROM') stages.push((here = folder(`stage-${stages.length}`)));
    if (instruction === 'WORKDIR') here = inStage(words[0]);
    if (instruction === 'COPY') {
      const origin = words[0].startsWith('--from=') ? words.shift() && stages[0] : ROOT;
      const target = words.pop();
      for (const path of words) {
        const name = target.endsWith('/') ? path.split('/').at(-1) : '';
        const options = { recursive: true, verbatimSymlinks: true };
        cpSync(join(origin, path), join(inStage(target), name), options);
      }
    }
    if (line.startsWith('RUN npm ci'))
      symlinkSync(join(ROOT, 'node_modules'), inStage('node_modules'));
    if (line === 'RUN npm run build') await succeed('npm', ['run', 'build'], { cwd: here });
    if (line.startsWith('RUN node '))
      await succeed('node', [words[1], inStage(words[2]), process.execPath], { cwd: here });
  }
  return stages.at(-1);
}

describe('the controller admits a Workload', () => {
  let cluster;

  beforeAll(async () => {
    cluster = await startCluster();
    await createCheck(cluster.api);
    await cluster.startGke();
  });
  afterAll(() => cluster?.stop());

  async function admitsWith(name, program, args) {
    const probes = `127.0.0.1:${await freePort()}`;
    const local = [`--kubeconfig=${cluster.kubeconfig}`, `--health-probe-bind-address=${probes}`];
    const daemon = new Daemon(program, [...args, ...local], { env: isolatedEnv() });
    cluster.onStop(() => daemon.end());
    await waitUntilUp(program, () => answersOk(`http://${probes}/readyz`), daemon);
    const { cubes } = await cluster.addFleet({ prefix: name, wholeCubeNodes: true });
    const podSets = [podSet({ shape: '4x4x4', tpus: 64 })];
    const workload = await (await submit(cluster.api, { name, podSets })).run(cubes[0].nodes);
    expect(await workload.slices()).toHaveLength(1);
    expect(await daemon.end('SIGTERM')).toEqual({ code: 0, signal: null });
  }

  test('when installed from npm pack', () => admitsWith('packed', join(bin, 'slicegate'), ['run']));

  test('when installed from a git URL', () =>
    admitsWith('cloned', join(gitBin, 'slicegate'), ['run']));

  test("as the image's /manager, with the arguments of GKE's guide and no command", () =>
    admitsWith('image', join(image, 'manager'), [
      ...GUIDE_ARGUMENTS,
      '--metrics-bind-address=127.0.0.1:0',
      '--webhook-bind-address=127.0.0.1:0',
    ]));
});

test('the package and the image answer under each of their names', async () => {
  for (const program of [join(bin, 'kubectl-slicegate'), join(image, 'usr/local/bin/slicegate')])
    expect(await succeed(program, ['--version'])).toBe(`${manifest.version}\n`);
  expect(await succeed(join(image, 'manager'), ['check', '--help'])).toMatch(/slicegate check/);
});

test('each install and the image hold the licence notices and the source maps', () => {
  for (const program of [
    join(bin, 'slicegate'),
    join(gitBin, 'slicegate'),
    join(image, 'manager'),
  ]) {
    const dist = dirname(realpathSync(program));
    const notices = readFileSync(join(dist, 'THIRD-PARTY-NOTICES.txt'), 'utf8');
    expect(notices).toContain(readFileSync(join(ROOT, 'node_modules/pino/LICENSE'), 'utf8').trim());
    const { sources } = JSON.parse(readFileSync(join(dist, 'slicegate.js.map'), 'utf8'));
    expect(sources).toContain('../src/cli/main.ts');
  }
});

test('each install has every file of deploy/, and packing leaves the links as they were', () => {
  const filesIn = (path) =>
    statSync(path).isDirectory()
      ? Object.fromEntries(readdirSync(path).map((name) => [name, filesIn(join(path, name))]))
      : readFileSync(path, 'utf8');
  for (const programs of [bin, gitBin]) {
    const deploy = join(realpathSync(join(programs, 'slicegate')), '../../deploy');
    expect(filesIn(deploy)).toEqual(filesIn(join(ROOT, 'deploy')));
  }
  for (const root of [ROOT, folder('checkout')]) {
    for (const name of readdirSync(join(root, 'deploy/chart/files')))
      expect(readlinkSync(join(root, 'deploy', name))).toBe(`chart/files/${name}`);
  }
});

test(
  'the installed demo runs to its end',
  async () => {
    const env = isolatedEnv({ KUBEBUILDER_ASSETS: process.env.KUBEBUILDER_ASSETS });
    const output = await succeed(join(gitBin, 'slicegate'), ['demo'], {
      env,
      cwd: folder('empty'),
    });
    expect(output).toMatch(/kubectl get slices/);
  },
  INSTALL_CEILING_MS,
);
