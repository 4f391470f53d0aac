import { resolve } from 'node:path';
import { SetupError } from '../../kube/errors.js';
import { resource } from '../../kube/resources.js';
import { groupOf, type Resource } from '../../kube/types.js';
import type { ControlPlane } from '../control-plane.js';
import { installCrd } from '../crds/install.js';
import { publishedCrds } from '../crds/published.js';
import {
  CRDS,
  CUSTOM,
  JOBS,
  MUTATING_WEBHOOKS,
  NAMESPACES,
  VALIDATING_WEBHOOKS,
} from '../kinds.js';
import { freePort, LOOPBACK } from '../ports.js';
import { Daemon } from '../process.js';
import { answersOk, waitUntilUp } from '../wait.js';
import { apply, dryRunCreate, mergePatch } from '../writes.js';

const GROUP = 'kueue.x-k8s.io';
const NAMESPACE = 'kueue-system';
const SECRETS = resource('v1', 'Secret', 'secrets');
const HOOKED = [JOBS, CUSTOM.JobSet, CUSTOM.Workload, CUSTOM.ClusterQueue, CUSTOM.ResourceFlavor];

export interface RealKueueOptions {
  frameworks?: string[];
  featureGates?: Record<string, boolean>;
  /** The field of that name in Kueue's configuration. */
  waitForPodsReady?: object;
  /** Registers the webhooks served at `url`, in place of the few that Jobs and JobSets need. */
  register?: (url: string) => Promise<void>;
}

/** Installs Kueue's CRDs, and runs its manager with its webhooks, all on loopback. */
export async function startRealKueue(
  plane: ControlPlane,
  program: string,
  crdFolder: string,
  options: RealKueueOptions = {},
): Promise<Daemon> {
  const { api } = plane;
  const ports = { webhook: await freePort(), probe: await freePort() };
  const url = `https://${LOOPBACK}:${ports.webhook}`;
  const crds = [...publishedCrds(crdFolder, [GROUP]).values()].filter(
    ({ spec }) => spec.group === GROUP,
  );
  if (crds.length === 0)
    throw new SetupError(`SLICEGATE_CRD_DIR (${crdFolder}) has none of Kueue's CRDs.`);
  // With one version it is never called, but Kueue does not start unless it finds one.
  const webhook = { conversionReviewVersions: ['v1'], clientConfig: { url: `${url}/convert` } };
  await Promise.all(
    crds.map(async (crd) => {
      await installCrd(api, crd);
      await mergePatch(api, CRDS, crd.metadata, {
        spec: { conversion: { strategy: 'Webhook', webhook } },
      });
    }),
  );
  await apply(api, NAMESPACES, { metadata: { name: NAMESPACE } });
  await apply(api, SECRETS, { metadata: { namespace: NAMESPACE, name: 'unused' } });

  const config = plane.writeFile(
    'kueue.json',
    JSON.stringify(configuration(plane, ports, options)),
  );
  const daemon = new Daemon(
    resolve(program),
    [`--config=${config}`, `--kubeconfig=${plane.kubeconfig}`],
    {
      env: { HOME: plane.directory },
    },
  );
  try {
    await waitUntilUp('Kueue', () => answersOk(`http://${LOOPBACK}:${ports.probe}/readyz`), daemon);
    await (options.register?.(url) ?? registerWebhooks(plane, url));
    await waitUntilUp("Kueue's webhooks", () => addsFinalizer(plane), daemon);
    return daemon;
  } catch (error) {
    await daemon.end();
    throw error;
  }
}

function configuration(
  plane: ControlPlane,
  ports: { webhook: number; probe: number },
  options: RealKueueOptions,
): object {
  const { frameworks = ['batch/job', 'jobset.x-k8s.io/jobset'], featureGates } = options;
  return {
    apiVersion: 'config.kueue.x-k8s.io/v1beta2',
    kind: 'Configuration',
    namespace: NAMESPACE,
    // By default each of Kueue's four servers listens on every interface.
    webhook: { host: LOOPBACK, port: ports.webhook, certDir: plane.copyCertificate('kueue') },
    health: { healthProbeBindAddress: `${LOOPBACK}:${ports.probe}` },
    metrics: { bindAddress: '0' },
    featureGates: { ...featureGates, VisibilityOnDemand: false },
    leaderElection: { leaderElect: false },
    // Turned off, it would want files under /etc. These names keep it from replacing our caBundle.
    internalCertManagement: { webhookServiceName: 'unused', webhookSecretName: 'unused' },
    clientConnection: { qps: 200, burst: 400 },
    integrations: { frameworks },
    waitForPodsReady: options.waitForPodsReady,
  };
}

async function registerWebhooks(plane: ControlPlane, url: string): Promise<void> {
  const hook = (verb: 'mutate' | 'validate', target: Resource<unknown>): object => {
    const kind = target.kind.toLowerCase();
    const path = `${verb}-${target.apiVersion.replace(/[./]/g, '-')}-${kind}`;
    const guardsStatus = verb === 'validate' && target === CUSTOM.Workload;
    const rule = {
      apiGroups: [groupOf(target)],
      apiVersions: [target.apiVersion.split('/')[1]],
      resources: guardsStatus ? [target.plural, `${target.plural}/status`] : [target.plural],
      operations: verb === 'mutate' ? ['CREATE'] : ['CREATE', 'UPDATE'],
    };
    return {
      name: `${kind}.${GROUP}`,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: { url: `${url}/${path}`, caBundle: plane.caBundle },
      rules: [rule],
    };
  };
  // The names are Kueue's own, because they decide the order in which webhooks are called.
  await apply(plane.api, VALIDATING_WEBHOOKS, {
    metadata: { name: 'kueue-validating-webhook-configuration' },
    webhooks: HOOKED.map((target) => hook('validate', target)),
  });
  await apply(plane.api, MUTATING_WEBHOOKS, {
    metadata: { name: 'kueue-mutating-webhook-configuration' },
    webhooks: HOOKED.map((target) => hook('mutate', target)),
  });
}

async function addsFinalizer({ api }: ControlPlane): Promise<unknown> {
  const flavor = await dryRunCreate(api, CUSTOM.ResourceFlavor, { metadata: { name: 'probe' } });
  return flavor.metadata.finalizers;
}
