import { resource } from '../../kube/resources.js';
import type { KubeObject } from '../../kube/types.js';
import type { ControlPlane } from '../control-plane.js';
import { freePort, LOOPBACK } from '../ports.js';
import { Daemon } from '../process.js';
import { answersOk, waitUntilUp } from '../wait.js';
import { registerWebhooks, webhookFlags } from '../webhooks.js';
import { mergePatch } from '../writes.js';
import { DEPLOYMENT_NAME, NAMESPACE } from '../../config/installation.js';
import { packageFile, PROGRAM } from './package-files.js';

interface Deployment extends KubeObject {
  spec: { template: { spec: { serviceAccountName: string; containers: { args: string[] }[] } } };
}

const DEPLOYMENTS = resource<Deployment>('apps/v1', 'Deployment', 'deployments');
const INSTALLED = { namespace: NAMESPACE, name: DEPLOYMENT_NAME };
const EXTRA_FLAGS = [
  '--dead-host-grace=3s',
  '--quarantine-after=2',
  '--retry-delay-on-slice-failure=1s',
  '--feature-gates=MoveFailedSlices=true',
];

/**
 * Applies deploy/, and then does a kubelet's job: it runs the Deployment's arguments under its
 * ServiceAccount, as a process whose servers are on loopback.
 */
export async function installController(
  plane: ControlPlane,
  onStarted: (controller: Daemon) => void,
): Promise<void> {
  await plane.kubectl(['apply', '--validate=false', '-k', packageFile('deploy')]);
  const deployment = (await plane.api.get(DEPLOYMENTS, INSTALLED))!;
  const { serviceAccountName, containers } = deployment.spec.template.spec;
  const webhookPort = await freePort();
  // `explain` and `doctor` read the controller's flags from the Deployment.
  const args = (containers[0]!.args = [
    ...containers[0]!.args.filter((flag) => !flag.includes('-bind-address')),
    ...webhookFlags(plane, webhookPort),
    ...EXTRA_FLAGS,
  ]);
  await plane.api.update(DEPLOYMENTS, deployment);

  const { namespace } = INSTALLED;
  const token = await plane.serviceAccountToken(namespace, serviceAccountName);
  const healthAddress = `${LOOPBACK}:${await freePort()}`;
  const flags = [
    ...args,
    `--health-probe-bind-address=${healthAddress}`,
    `--leader-election-namespace=${namespace}`,
    `--kubeconfig=${plane.writeKubeconfig({ token, namespace })}`,
  ];
  const controller = new Daemon(process.execPath, [PROGRAM, 'run', ...flags], { env: {} });
  onStarted(controller);
  await waitUntilUp(
    'the controller',
    () => answersOk(`http://${healthAddress}/readyz`),
    controller,
  );
  await mergePatch(
    plane.api,
    DEPLOYMENTS,
    INSTALLED,
    { status: { replicas: 1, readyReplicas: 1 } },
    'status',
  );
  await registerWebhooks(plane, packageFile('deploy/webhooks.yaml'), webhookPort);
}
