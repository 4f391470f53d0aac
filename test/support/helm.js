import { join } from 'node:path';
import { THRIFTY_GO } from '../../src/sandbox/control-plane.js';
import { run } from '../../src/sandbox/process.js';
import { installFromConda } from '../../src/sandbox/programs/conda.js';
import { isolatedEnv } from './cli.js';
import { DEPLOY } from './installation.js';

export const CHART = join(DEPLOY, 'chart');

/**
 * Installs Helm from conda-forge, once, and resolves to a function that runs it against `cluster`.
 * `helm(args, values)` resolves to the standard output, and rejects with Helm's error.
 */
export async function helmFor(cluster) {
  const program = join(await installFromConda('helm-4', ['kubernetes-helm=4']), 'helm');
  const home = join(cluster.directory, 'helm');
  const env = isolatedEnv({
    ...THRIFTY_GO,
    HOME: home,
    KUBECONFIG: cluster.kubeconfig,
    HELM_CACHE_HOME: join(home, 'cache'),
    HELM_CONFIG_HOME: join(home, 'config'),
    HELM_DATA_HOME: join(home, 'data'),
  });
  return async (args, values) => {
    const input = values && JSON.stringify(values);
    const all = values ? [...args, '--values=-'] : args;
    const { code, stdout, stderr } = await run(program, all, { env, input });
    if (code !== 0) throw new Error(`helm ${args.join(' ')} failed: ${stderr}${stdout}`);
    return stdout;
  };
}
