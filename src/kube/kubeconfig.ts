import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import { load } from 'js-yaml';
import type { PluginConfig } from './credential-plugin.js';
import { messageOf, SetupError } from './errors.js';
import { proxyFromEnvironment } from './proxy.js';

export interface ClusterChoice {
  kubeconfig?: string;
  context?: string;
}

interface UserEntries {
  users?: { name: string; user?: { tokenFile?: string; 'token-file'?: string } }[];
}

/** The current user as its file has it, with the fields that the library drops. */
export function currentUserEntry(config: KubeConfig): unknown {
  return (config.getCurrentUser() as { entry?: unknown } | null)?.entry;
}

export function runsInCluster(env: NodeJS.ProcessEnv = process.env): boolean {
  return Boolean(env.KUBERNETES_SERVICE_HOST);
}

/** Whether the cluster is the one that this pod runs in, reached as the pod's ServiceAccount. */
export function usesPodIdentity(
  choice: ClusterChoice,
  env: NodeJS.ProcessEnv = process.env,
): boolean {
  return runsInCluster(env) && namedFiles(choice, env).length === 0;
}

function namedFiles({ kubeconfig }: ClusterChoice, env: NodeJS.ProcessEnv): string[] {
  return kubeconfig ? [kubeconfig] : (env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
}

/** Takes the first of `--kubeconfig`, `KUBECONFIG`, the pod's ServiceAccount and `~/.kube/config`. */
export function loadKubeConfig(
  choice: ClusterChoice,
  env: NodeJS.ProcessEnv = process.env,
): KubeConfig {
  const config = new KubeConfig();
  const named = namedFiles(choice, env);
  if (usesPodIdentity(choice, env)) config.loadFromCluster();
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
  checkServer(config);
  checkUser(config);
  chooseProxy(config);
  return config;
}

function checkServer(config: KubeConfig): void {
  const { server, skipTLSVerify } = config.getCurrentCluster()!;
  if (!/^https?:\/\//.test(server) || !URL.canParse(server)) {
    throw new SetupError(
      `the kubeconfig's server "${server}" is not a URL. Write it as https://HOST:PORT.`,
    );
  }
  if (server.startsWith('http:') && !skipTLSVerify) {
    throw new SetupError(
      `the kubeconfig's server ${server} is not encrypted. Use https, or set insecure-skip-tls-verify: true for that cluster.`,
    );
  }
}

/** As in kubectl, the cluster's `proxy-url` goes before the environment's. */
function chooseProxy(config: KubeConfig): void {
  const cluster = config.getCurrentCluster()!;
  const proxyUrl = cluster.proxyUrl || proxyFromEnvironment(cluster.server);
  if (!proxyUrl) return;
  // The value is not shown, since it may hold a password.
  if (!/^(https?|socks\w*):\/\//i.test(proxyUrl) || !URL.canParse(proxyUrl)) {
    throw new SetupError(
      `the proxy in ${cluster.proxyUrl ? "the kubeconfig's proxy-url" : 'HTTPS_PROXY or HTTP_PROXY'} is not a URL. Write it as http://HOST:PORT.`,
    );
  }
  config.clusters.unshift({ ...cluster, proxyUrl });
}

function checkUser(config: KubeConfig): void {
  if (config.getCurrentUser()) return;
  const context = config.getContextObject(config.getCurrentContext())!;
  if (context.user) {
    throw new SetupError(
      `the kubeconfig has no usable user "${context.user}" for the context "${context.name}". Add it, or log in again.`,
    );
  }
  // For a context with no user, the library would ignore the cluster's certificate authority.
  config.users.push({ name: '' });
  config.contexts.unshift({ ...context, user: '' });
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
    const text = readFileSync(path, 'utf8');
    if (!text.trim()) return file;
    // A broken entry for another cluster must not stand in the way of this one.
    file.loadFromFile(path, { onInvalidEntry: 'filter' });
    // The library ignores `tokenFile` and reads `token-file` once, so it would miss a rotation.
    const entries = (load(text) as UserEntries).users ?? [];
    file.users = file.users.map((user) => {
      const entry = entries.find(({ name }) => name === user.name)?.user;
      const tokenFile = entry?.tokenFile ?? entry?.['token-file'];
      const exec = user.exec as PluginConfig | undefined;
      // As in kubectl, a plugin's relative path starts from the kubeconfig's folder.
      if (exec?.command?.includes('/')) exec.command = resolve(dirname(path), exec.command);
      const whole = { ...user, entry };
      if (!tokenFile) return whole;
      const config = { tokenFile: resolve(dirname(path), tokenFile) };
      return { ...whole, token: undefined, authProvider: { name: 'tokenFile', config } };
    });
    return file;
  } catch (error) {
    const cause = messageOf(error).split('\n')[0];
    throw new SetupError(
      `cannot read the kubeconfig ${path}: ${cause}. Fix it, or pass another with --kubeconfig.`,
    );
  }
}
