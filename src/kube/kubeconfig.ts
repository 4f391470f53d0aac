import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig, loadYaml } from '@kubernetes/client-node';
import { messageOf, SetupError } from './errors.js';

export interface ClusterChoice {
  kubeconfig?: string;
  context?: string;
}

interface UserEntries {
  users?: { name: string; user?: { tokenFile?: string; 'token-file'?: string } }[];
}

export function runsInCluster(env: NodeJS.ProcessEnv = process.env): boolean {
  return Boolean(env.KUBERNETES_SERVICE_HOST);
}

/** Takes the first of `--kubeconfig`, `KUBECONFIG`, the pod's ServiceAccount and `~/.kube/config`. */
export function loadKubeConfig(
  choice: ClusterChoice,
  env: NodeJS.ProcessEnv = process.env,
): KubeConfig {
  const config = new KubeConfig();
  const named = choice.kubeconfig
    ? [choice.kubeconfig]
    : (env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  if (named.length === 0 && runsInCluster(env)) config.loadFromCluster();
  else
    mergeFiles(config, named.length > 0 ? named : [join(env.HOME ?? homedir(), '.kube', 'config')]);

  if (choice.context) config.setCurrentContext(choice.context);
  if (!config.getCurrentCluster()) {
    const wanted = config.getCurrentContext();
    const known = config.contexts.map((context) => context.name).join(', ') || 'none';
    throw new SetupError(
      `the kubeconfig has no ${wanted ? `usable context "${wanted}"` : 'current context'}. Pass --context with one of: ${known}.`,
    );
  }
  return config;
}

/** As in kubectl, missing files of a list are skipped and the first definition of a name wins. */
function mergeFiles(config: KubeConfig, paths: string[]): void {
  const present = paths.filter((path) => existsSync(path));
  if (present.length === 0) {
    throw new SetupError(
      `no kubeconfig at ${paths.join(', ')}. Pass --kubeconfig FILE, or set KUBECONFIG.`,
    );
  }
  for (const file of present.map(readKubeConfig)) {
    config.clusters.push(...file.clusters);
    config.users.push(...file.users);
    config.contexts.push(...file.contexts);
    config.currentContext ||= file.currentContext;
  }
}

function readKubeConfig(path: string): KubeConfig {
  try {
    const file = new KubeConfig();
    file.loadFromFile(path);
    // The library ignores `tokenFile` and reads `token-file` once, so it would miss a rotation.
    const entries = loadYaml<UserEntries>(readFileSync(path, 'utf8')).users ?? [];
    file.users = file.users.map((user) => {
      const entry = entries.find(({ name }) => name === user.name)?.user;
      const tokenFile = entry?.tokenFile ?? entry?.['token-file'];
      if (!tokenFile) return user;
      const config = { tokenFile: resolve(dirname(path), tokenFile) };
      return { ...user, token: undefined, authProvider: { name: 'tokenFile', config } };
    });
    return file;
  } catch (error) {
    const cause = messageOf(error).split('\n')[0];
    throw new SetupError(
      `cannot read the kubeconfig ${path}: ${cause}. Fix it, or pass another with --kubeconfig.`,
    );
  }
}
