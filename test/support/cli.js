import { run } from '../../src/sandbox/process.js';
import { BUNDLE } from './paths.js';

/**
 * An environment from which no default or in-cluster configuration can be reached: it inherits
 * only PATH and TMPDIR, and its HOME does not exist. A value of undefined removes a variable.
 */
export function isolatedEnv(env = {}) {
  return { PATH: process.env.PATH, TMPDIR: process.env.TMPDIR, HOME: '/nonexistent', ...env };
}

/**
 * Runs the built program to its end in `isolatedEnv(env)`, and resolves to
 * `{ code, signal, stdout, stderr }`, whatever the exit code.
 *
 *     await runCli(['status', '--kubeconfig', cluster.kubeconfig]);
 *     await runCli(['check', '-'], { input: manifest });
 */
export function runCli(args, { input, env, cwd } = {}) {
  return run(process.execPath, [BUNDLE, ...args], { input, cwd, env: isolatedEnv(env) });
}
