import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import type { ControlPlane } from './control-plane.js';
import { JOBS, MUTATING_WEBHOOKS } from './kinds.js';
import { KUEUE } from './kueue/types.js';
import { TPU } from './labels.js';
import { LOOPBACK } from './ports.js';
import { waitUntilUp } from './wait.js';
import { dryRunCreate } from './writes.js';

interface Registration {
  metadata: { name: string };
  webhooks: { clientConfig: { service: { path: string } } }[];
}

/** The flags that have `slicegate run` serve its webhooks where `registerWebhooks` looks for them. */
export function webhookFlags(plane: ControlPlane, port: number): string[] {
  return [
    `--webhook-bind-address=${LOOPBACK}:${port}`,
    `--webhook-cert-path=${plane.directory}`,
    '--webhook-cert-name=apiserver.crt',
    '--webhook-cert-key=apiserver.key',
  ];
}

/** Registers the configuration in `file`, with loopback URLs for its Service, until it is in force. */
export async function registerWebhooks(
  plane: ControlPlane,
  file: string,
  port: number,
): Promise<void> {
  const { metadata, webhooks } = parse(readFileSync(file, 'utf8')) as Registration;
  await plane.api.remove(MUTATING_WEBHOOKS, metadata);
  await plane.api.create(MUTATING_WEBHOOKS, {
    metadata,
    webhooks: webhooks.map((webhook) => ({
      ...webhook,
      clientConfig: {
        url: `https://${LOOPBACK}:${port}${webhook.clientConfig.service.path}`,
        caBundle: plane.caBundle,
      },
    })),
  });
  const container = { name: 'probe', image: 'probe', resources: { limits: { [TPU]: 4 } } };
  const template = {
    metadata: { annotations: { 'cloud.google.com/gke-tpu-slice-topology': '2x2x1' } },
    spec: { restartPolicy: 'Never', containers: [container] },
  };
  const probe = {
    metadata: { namespace: 'default', name: 'probe', labels: { [KUEUE.queue]: 'probe' } },
    spec: { completionMode: 'Indexed', completions: 1, template },
  };
  await waitUntilUp("slicegate's webhooks", async () =>
    JSON.stringify(await dryRunCreate(plane.api, JOBS, probe)).includes('podset-required-topology'),
  );
}
