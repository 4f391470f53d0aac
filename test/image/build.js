// Builds the Dockerfile with buildah, on stand-ins for its two bases. Nothing is pulled.
import { cpSync, mkdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { run } from '../../src/sandbox/process.js';
import { installFromConda } from '../../src/sandbox/programs/conda.js';
import { ROOT } from '../support/paths.js';

const PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

export async function succeed(program, args, options) {
  const { code, stdout, stderr } = await run(program, args, options);
  if (code !== 0) throw new Error(`${program} ${args.join(' ')}: ${code}\n${stdout}\n${stderr}`);
  return stdout.trim();
}

/** Resolves to the image's `root` folder and its `config`. All of it lies in `scratch`. */
export async function buildImage(scratch) {
  const storage = ['--root', `${scratch}/storage`, '--runroot', `${scratch}/run`];
  const buildah = (...args) => succeed('buildah', [...storage, '--storage-driver=vfs', ...args]);
  const conda = realpathSync(
    dirname(await installFromConda('node-24', ['nodejs=24'], { onProgress: console.error })),
  );
  const bases = readFileSync(join(ROOT, 'Dockerfile'), 'utf8').match(/(?<=^FROM )\S+/gm);
  for (const [at, fill] of [fillBuildBase, fillRuntimeBase].entries()) {
    const container = await buildah('from', 'scratch');
    const config = await fill(await buildah('mount', container), conda);
    await buildah('config', `--env=PATH=${PATH}`, ...config, container);
    await buildah('commit', '--rm', '--quiet', container, bases[at]);
  }

  // `npm ci` works offline, from a cache that this fills as the user's own npm would.
  const [cache, project] = [join(scratch, 'npm-cache'), join(scratch, 'project')];
  for (const file of ['package.json', 'package-lock.json'])
    cpSync(join(ROOT, file), join(project, file));
  await succeed('npm', ['ci', '--ignore-scripts', '--no-audit', `--cache=${cache}`], {
    cwd: project,
  });
  const registry = await succeed('npm', ['config', 'get', 'registry']);
  writeFileSync(join(cache, 'npmrc'), `offline=true\ncache=/npm\nregistry=${registry}\n`);
  const local = ['--isolation=chroot', '--pull-never', `--volume=${cache}:/npm`];
  await buildah('build', ...local, '--tag=slicegate', ROOT);

  const { OCIv1 } = JSON.parse(await buildah('inspect', '--type=image', 'slicegate'));
  const container = await buildah('from', '--pull-never', 'slicegate');
  return { root: await buildah('mount', container), config: OCIv1.config };
}

/** As `node:24-slim`: Node.js and npm in /usr/local, and a shell. */
async function fillBuildBase(root, conda) {
  await copyNode(root, conda, '/usr/local');
  for (const path of ['bin/npm', 'lib/node_modules/npm'])
    await succeed('cp', ['-a', '--parents', path, join(root, 'usr/local')], { cwd: conda });
  for (const program of ['/bin/sh', '/usr/bin/env']) await copyProgram(root, program);
  for (const folder of ['tmp', 'root', 'etc']) mkdirSync(join(root, folder), { recursive: true });
  return ['--env=NPM_CONFIG_USERCONFIG=/npm/npmrc'];
}

/** As the distroless image: /nodejs/bin/node, which is not on the PATH, and no other program. */
async function fillRuntimeBase(root, conda) {
  await copyNode(root, conda, '/nodejs');
  mkdirSync(join(root, 'home/nonroot'), { recursive: true });
  return ['--entrypoint=["/nodejs/bin/node"]', '--user=65532', '--workingdir=/home/nonroot'];
}

function copyNode(root, conda, prefix) {
  return copyProgram(root, join(conda, 'bin/node'), (path) => path.replace(conda, prefix));
}

/** Copies a program with the shared libraries that it needs. */
async function copyProgram(root, program, placeOf = (path) => path) {
  const libraries = (await succeed('ldd', [program])).match(/\/\S+(?= \()/g);
  for (const path of [program, ...libraries]) cpSync(realpathSync(path), join(root, placeOf(path)));
}
