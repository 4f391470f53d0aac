import { existsSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { SetupError } from '../../kube/errors.js';
import { run } from '../process.js';
import { cachePath, fillOnce, type InstallOptions, reportingProgress } from './cache.js';

export function findCondaClient(env: NodeJS.ProcessEnv = process.env): string | undefined {
  const folders = (env.PATH ?? '').split(delimiter).filter(Boolean);
  return ['micromamba', 'mamba', 'conda']
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find((path) => existsSync(path));
}

/**
 * Installs conda-forge packages, once, into the cache entry `name`, and resolves to the folder
 * that holds their programs.
 */
export async function installFromConda(
  name: string,
  packages: string[],
  options: InstallOptions = {},
): Promise<string> {
  const path = cachePath(name, options.env);
  await fillOnce(path, async (folder) => {
    const client = findCondaClient(options.env);
    const wanted = packages.join(', ');
    if (!client) throw new SetupError(`installing ${wanted} needs micromamba, mamba or conda.`);
    options.onProgress?.(`installing ${wanted} from conda-forge into ${path}`);
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    const args = ['create', '--yes', '--prefix', join(folder, 'env'), ...channel, ...packages];
    const { code, stdout, stderr } = await reportingProgress(
      options,
      (seconds) => `still installing (${seconds}s)`,
      run(client, args, { env: options.env }),
    );
    if (code !== 0) {
      const cause = (stderr || stdout).trim().split('\n').slice(-3).join(' ');
      throw new SetupError(`${basename(client)} could not install ${wanted}: ${cause}`);
    }
  });
  return join(path, 'env', 'bin');
}
