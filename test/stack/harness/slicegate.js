import { resource } from '../../../src/kube/resources.js';
import { freePort, LOOPBACK } from '../../../src/sandbox/ports.js';
import { webhookFlags } from '../../../src/sandbox/webhooks.js';
import { runCli } from '../../support/cli.js';
import { startController } from '../../support/controller.js';
import { DEPLOY, objectsIn, serviceAccountKubeconfig } from '../../support/installation.js';
import { isRegistration, register } from './webhooks.js';

const DEPLOYMENTS = resource('apps/v1', 'Deployment', 'deployments');
const LEASES = resource('coordination.k8s.io/v1', 'Lease', 'leases');

/** Applies deploy/, and runs its Deployment's arguments as a process under its ServiceAccount. */
export async function installSlicegate(cluster, fileFlags) {
  const objects = objectsIn(await cluster.kubectl(['kustomize', DEPLOY]));
  const items = objects.filter((object) => !isRegistration(object));
  await cluster.kubectl(['create', '--validate=false', '-f', '-'], {
    input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
  });
  const deployment = objects.find(({ kind }) => kind === 'Deployment');
  const slicegate = new Slicegate(cluster, deployment, fileFlags, {
    kubeconfig: await serviceAccountKubeconfig(cluster),
    port: await freePort(),
  });
  await slicegate.start();
  await register(cluster, objects.filter(isRegistration), slicegate.webhookUrl);
  return slicegate;
}

class Slicegate {
  /** The present process, as `startController` gives it. */
  process;
  /** What the last `start` added to the file's flags. */
  extraFlags = [];

  constructor(cluster, deployment, fileFlags, { kubeconfig, port }) {
    Object.assign(this, { cluster, deployment, fileFlags, kubeconfig, port });
    this.webhookUrl = `https://${LOOPBACK}:${port}`;
  }

  async start(extraFlags = []) {
    const { cluster, deployment, kubeconfig } = this;
    const [container] = deployment.spec.template.spec.containers;
    const args = [
      ...container.args.filter((flag) => !flag.includes('-bind-address')),
      ...webhookFlags(cluster, this.port),
      `--leader-election-namespace=${deployment.metadata.namespace}`,
      ...this.fileFlags,
      ...extraFlags,
    ];
    this.extraFlags = extraFlags;
    // The commands read the controller's flags from its Deployment.
    await cluster.api.patch(DEPLOYMENTS, deployment.metadata, [
      { op: 'replace', path: '/spec/template/spec/containers/0/args', value: args },
    ]);
    this.process = await startController(cluster, args, { kubeconfig });
  }

  async stop() {
    await this.process.stop();
  }

  /** Ends it with SIGKILL, and spares its successor the wait for the Lease to run out. */
  async crash() {
    const { api } = this.cluster;
    await this.process.kill();
    const { namespace } = this.deployment.metadata;
    const { items } = await api.listPage(LEASES, { namespace });
    for (const { metadata } of items) await api.remove(LEASES, metadata);
  }

  /** The flags last until the end of the case. */
  async restart(extraFlags) {
    await this.stop();
    await this.start(extraFlags);
  }

  /** Runs a command as the cluster's admin, and resolves to `{ code, stdout, stderr }`. */
  command(...args) {
    return runCli(args, { env: { KUBECONFIG: this.cluster.kubeconfig } });
  }
}
