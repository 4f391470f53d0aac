import { freePort } from '../../src/sandbox/ports.js';
import { Daemon } from '../../src/sandbox/process.js';
import { answersOk, waitUntilUp } from '../../src/sandbox/wait.js';
import { isolatedEnv } from './cli.js';
import { BUNDLE } from './paths.js';
import { showOnTimeout } from './until.js';

export { freePort };

/**
 * Runs the built `slicegate run` as a process against `cluster`, and waits for `/readyz`.
 * `cluster.stop()` kills it if it still runs. Give any other server of its a loopback address:
 * `--metrics-bind-address=127.0.0.1:${await freePort()}`.
 *
 * Options: `kubeconfig` (the admin's by default), `env`, `nodeArgs`, and `ready: false` to not wait.
 *
 * It resolves to:
 * - `logs`: the JSON log records so far; `output`: all lines, of both streams; `stderr`: as text
 * - `probeUrl`, `pid`, `ready()`: waits for `/readyz`
 * - `stop()` (SIGTERM), `kill()` (SIGKILL), `exited`: each resolves to `{ code, signal }`
 * - `signal(name)`: sends one, such as SIGSTOP; `running`
 */
export async function startController(cluster, args = [], options = {}) {
  const { kubeconfig = cluster.kubeconfig, env, nodeArgs = [], ready = true } = options;
  const healthAddress = `127.0.0.1:${await freePort()}`;
  const flags = [`--kubeconfig=${kubeconfig}`, `--health-probe-bind-address=${healthAddress}`];
  const daemon = new Daemon(
    process.execPath,
    ['--no-opt', ...nodeArgs, BUNDLE, 'run', ...flags, ...args],
    {
      env: isolatedEnv(env),
      onLine(line, stream) {
        controller.output.push(line);
        if (stream === 'stderr') controller.stderr += `${line}\n`;
        // SIGKILL can cut the last record short.
        else if (line.startsWith('{') && line.endsWith('}')) controller.logs.push(JSON.parse(line));
      },
    },
  );
  const hide = showOnTimeout(() => `controller ${daemon.pid}:\n${daemon.lastLines(25)}`);
  const end = (signal) => daemon.end(signal).finally(hide);
  const controller = {
    logs: [],
    output: [],
    stderr: '',
    probeUrl: `http://${healthAddress}`,
    pid: daemon.pid,
    exited: daemon.exited,
    get running() {
      return !daemon.exit;
    },
    ready: () =>
      waitUntilUp('the controller', () => answersOk(`http://${healthAddress}/readyz`), daemon),
    signal: (name) => daemon.signal(name),
    stop: () => end('SIGTERM'),
    kill: () => end('SIGKILL'),
  };
  cluster.onStop(controller.kill);
  if (ready) await controller.ready();
  return controller;
}
