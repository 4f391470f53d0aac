import { Daemon } from '../../src/sandbox/process.js';
import { isolatedEnv } from './cli.js';
import { BUNDLE } from './paths.js';
import { showOnTimeout, until } from './until.js';

/**
 * Starts a command that runs until it is interrupted. `says(pattern)` waits for its output, with the
 * wrapping undone. `interrupt()` and `ended()` resolve to `{ code, stdout, stderr, json }`.
 */
export function startCommand(cluster, args, kubeconfig = cluster.kubeconfig) {
  const output = { stdout: '', stderr: '' };
  const daemon = new Daemon(process.execPath, [BUNDLE, ...args], {
    env: isolatedEnv({ KUBECONFIG: kubeconfig }),
    onLine: (line, stream) => (output[stream] += `${line}\n`),
  });
  void daemon.exited.then(showOnTimeout(() => `${args.join(' ')}:\n${daemon.lastLines()}`));
  cluster.onStop(() => daemon.end());
  const flat = () => (output.stdout + output.stderr).replace(/\s+/g, ' ');
  const ended = async () => ({
    ...(await daemon.exited),
    ...output,
    flat: flat(),
    json: output.stdout.startsWith('{') ? JSON.parse(output.stdout) : undefined,
  });
  return {
    says: (pattern) => until(`${args[0]} says ${pattern}`, () => pattern.test(flat())),
    interrupt: () => daemon.end('SIGINT').then(ended),
    ended,
  };
}

/** Resolves once `slicegate shadow` has opened its watches. */
export async function startShadow(cluster, flags, kubeconfig) {
  const shadow = startCommand(cluster, ['shadow', ...flags], kubeconfig);
  await shadow.says(/Watching/);
  return shadow;
}

export const READER_ROLES = ['slicegate-job-reader', 'slicegate-fleet-reader'];

/** The kubeconfig of a new ServiceAccount in `default`, which has these ClusterRoles everywhere. */
export async function accountWith(cluster, name, roles) {
  await cluster.kubectl(['create', 'serviceaccount', name]);
  for (const role of roles) {
    const binding = [`--clusterrole=${role}`, `--serviceaccount=default:${name}`];
    await cluster.kubectl(['create', 'clusterrolebinding', `${name}-${role}`, ...binding]);
  }
  return cluster.writeKubeconfig({ token: await cluster.serviceAccountToken('default', name) });
}
