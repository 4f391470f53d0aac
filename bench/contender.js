import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { once } from 'node:events';
import { freePort } from '../src/sandbox/ports.js';
import { Daemon } from '../src/sandbox/process.js';
import { answersOk, waitUntilUp } from '../src/sandbox/wait.js';

const CLOCK_TICKS_A_SECOND = 100;

/** Starts the floor or the controller in a process of its own. */
export async function startContender(role, plane, { program, bundles, command, flags = [] }) {
  const isOurs = role === 'controller' && !command;
  const webhookPort = isOurs ? await freePort() : undefined;
  const probePort = isOurs ? await freePort() : undefined;
  const ours = [
    program,
    'run',
    `--health-probe-bind-address=127.0.0.1:${probePort}`,
    `--webhook-bind-address=127.0.0.1:${webhookPort}`,
    `--webhook-cert-path=${plane.directory}`,
    '--webhook-cert-name=apiserver.crt',
    '--webhook-cert-key=apiserver.key',
    ...flags,
  ];
  const [executable, ...args] =
    role === 'floor'
      ? [process.execPath, ...process.execArgv, join(bundles, 'floor.mjs')]
      : isOurs
        ? [process.execPath, ...process.execArgv, ...ours]
        : ['/bin/sh', '-c', `exec ${command}`];
  const env = { PATH: process.env.PATH, HOME: plane.directory, KUBECONFIG: plane.kubeconfig };
  const daemon = new Daemon(executable, args, { env });
  const read = (file) =>
    existsSync(`/proc/${daemon.pid}/${file}`)
      ? readFileSync(`/proc/${daemon.pid}/${file}`, 'utf8')
      : '';

  return {
    writesMessages: role !== 'floor',
    repairs: role === 'floor' || isOurs,
    webhook: { port: webhookPort, ca: readFileSync(plane.certificateFile) },
    probeUrl: `http://127.0.0.1:${probePort}`,
    ready: () =>
      waitUntilUp(
        'the controller',
        () => answersOk(`http://127.0.0.1:${probePort}/readyz`),
        daemon,
      ),

    /** Rejects when the process ends, so that a crash does not look like slowness. */
    crashed: daemon.exited.then(() =>
      Promise.reject(new Error(`the ${role} ended:\n${daemon.lastLines()}`)),
    ),
    stop: () => daemon.end('SIGTERM'),
    kill: () => daemon.end('SIGKILL'),

    /** NaN where there is no /proc, here and for memory. */
    cpuMs() {
      const [user, system] = read('stat')
        .replace(/^.*\) /, '')
        .split(' ')
        .slice(11, 13);
      return ((Number(user) + Number(system)) * 1000) / CLOCK_TICKS_A_SECOND;
    },

    /** All that it has read, as it came over the wire. */
    readMiB: () => Number(/rchar:\s*(\d+)/.exec(read('io'))?.[1]) / 2 ** 20,

    peakMiB: () => Number(/VmHWM:\s*(\d+)/.exec(read('status'))?.[1]) / 1024,

    /** Sends reviews from another thread until the returned function is called, which resolves to their times. */
    async probeWebhook() {
      if (!webhookPort) return async () => [];
      const workerData = this.webhook;
      const probe = new Worker(join(bundles, 'webhook-probe.mjs'), { workerData });
      await once(probe, 'message');
      return async () => {
        probe.postMessage('stop');
        const [times] = await once(probe, 'message');
        await probe.terminate();
        return times;
      };
    },
  };
}
