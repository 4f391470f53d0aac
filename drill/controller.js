import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { freePort, LOOPBACK } from '../src/sandbox/ports.js';
import { Daemon } from '../src/sandbox/process.js';
import { waitUntilUp } from '../src/sandbox/wait.js';
import { installSlicegate } from '../test/stack/harness/slicegate.js';
import { isRegistration, register } from '../test/stack/harness/webhooks.js';
import { isolatedEnv } from '../test/support/cli.js';
import { deployFile, objectsIn } from '../test/support/installation.js';

/**
 * Starts the controller under test. `crash()` kills it and starts it again, and leaves its Lease to
 * run out. `exitReport()` is empty unless it has ended by itself.
 */
export function startController(cluster, options) {
  return options.command ? startCommand(cluster, options) : startSlicegate(cluster, options);
}

async function startSlicegate(cluster, { flag: extraFlags }) {
  const [{ flags, featureGates }] = objectsIn(deployFile('chart/values.yaml'));
  const slicegate = await installSlicegate(cluster, [
    ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    ...Object.entries(featureGates).map(([gate, isOn]) => `--feature-gates=${gate}=${isOn}`),
    ...extraFlags,
  ]);
  return {
    crash: () => slicegate.process.kill().then(() => slicegate.start()),
    exitReport: () =>
      slicegate.process.running ? '' : slicegate.process.output.slice(-10).join('\n'),
  };
}

async function startCommand(cluster, { command, webhooks }) {
  const port = await freePort();
  const env = isolatedEnv({
    HOME: cluster.directory,
    KUBECONFIG: cluster.kubeconfig,
    WEBHOOK_PORT: String(port),
    WEBHOOK_CERT_DIR: cluster.copyCertificate('controller'),
  });
  let daemon = new Daemon('/bin/sh', ['-c', `exec ${command}`], { env });
  cluster.onStop(() => daemon.end());
  if (webhooks) {
    await waitUntilUp("the controller's webhooks", () => listens(port), daemon);
    const registrations = objectsIn(readFileSync(webhooks, 'utf8')).filter(isRegistration);
    await register(cluster, registrations, `https://${LOOPBACK}:${port}`);
  }
  return {
    crash: () => daemon.end().then(() => (daemon = daemon.again())),
    exitReport: () => (daemon.exit ? `exit code ${daemon.exit.code}\n${daemon.lastLines(10)}` : ''),
  };
}

async function listens(port) {
  const socket = connect(port, LOOPBACK);
  return once(socket, 'connect').finally(() => socket.destroy());
}
