import { listSome } from '../../text/wording.js';
import { resource } from '../../kube/resources.js';
import {
  WEBHOOK_CONFIGURATIONS,
  type WebhookConfiguration,
} from '../../runtime/certificates/resources.js';
import { JOB_KINDS } from '../../webhook/kinds.js';
import { WEBHOOK_CONFIGURATION_NAME } from '../../config/installation.js';
import { QUEUED_KINDS } from '../inspect/job-kinds.js';
import { isServed } from './apis.js';
import { examineCertificate } from './certificate.js';
import { APPLY_DEPLOY, type Finding } from './finding.js';
import type { Setup } from './setup.js';
import { callWebhooks } from './webhook-calls.js';

type Webhook = NonNullable<WebhookConfiguration['webhooks']>[number] & {
  failurePolicy?: string;
  matchConditions?: unknown[];
};

export const SERVICES = resource('v1', 'Service', 'services');
/** Every release has registered these. A configuration that lacks only others is merely older. */
const ALWAYS_REGISTERED = [
  'Job',
  'JobSet',
  'LeaderWorkerSet',
  'RayCluster',
  'RayJob',
  'StatefulSet',
];
const object = `mutatingwebhookconfiguration/${WEBHOOK_CONFIGURATION_NAME}`;

export async function examineWebhooks(setup: Setup): Promise<Finding[]> {
  const name = WEBHOOK_CONFIGURATION_NAME;
  const configuration = await setup.reader.get(WEBHOOK_CONFIGURATIONS, { name });
  if (configuration === undefined) return [];
  if (configuration === null) {
    const message = `There is no MutatingWebhookConfiguration ${name}, so nothing keeps a job on whole partitions`;
    return [{ id: 'webhook-missing', object, message, fix: APPLY_DEPLOY }];
  }
  const webhooks: Webhook[] = configuration.webhooks ?? [];
  const findings = [
    ...examineRegistration(webhooks, setup),
    ...(await examineServer(webhooks, setup)),
    ...(await examineCertificate(configuration, setup)),
  ];
  // With one of these the calls are sure to fail, and would report the same cause again.
  if (findings.some(({ id }) => id === 'webhook-unserved' || id === 'certificate-untrusted'))
    return findings;
  const callable = QUEUED_KINDS.filter(
    ({ apiVersion, route }) => isServed(setup, apiVersion) && isRegistered(route, webhooks),
  );
  const called = await callWebhooks(callable, setup);
  return [...findings, ...called.map((finding) => ({ object, ...finding }))];
}

function isRegistered(route: string, webhooks: Webhook[]): boolean {
  return webhooks.some(({ clientConfig: { service, url } }) =>
    (service?.path ?? url)?.endsWith(route),
  );
}

function* examineRegistration(webhooks: Webhook[], setup: Setup): Iterable<Finding> {
  const unhooked = JOB_KINDS.filter(
    ({ apiVersion, route }) => isServed(setup, apiVersion) && !isRegistered(route, webhooks),
  ).map(({ kind }) => kind);
  if (unhooked.length > 0) {
    const message = `No webhook is registered for ${unhooked.join(', ')}, so nothing keeps such jobs on whole partitions`;
    const isFault = unhooked.some((kind) => ALWAYS_REGISTERED.includes(kind));
    yield {
      id: isFault ? 'webhook-kind' : 'webhook-newer-kind',
      object,
      message,
      fix: APPLY_DEPLOY,
    };
  }
  const wide = webhooks
    .filter(({ failurePolicy, matchConditions }) => failurePolicy === 'Fail' && !matchConditions)
    .map(({ name }) => name);
  if (wide.length > 0) {
    const message = `The webhook ${listSome(wide)} has no matchConditions, so while the controller is down, jobs without TPUs are refused too`;
    yield { id: 'webhook-wide', object, message, fix: APPLY_DEPLOY };
  }
}

async function examineServer(webhooks: Webhook[], setup: Setup): Promise<Finding[]> {
  const { reader, controller } = setup;
  const unserved = (cause: string, fix: string): Finding[] => [
    { id: 'webhook-unserved', object, message: `${cause}, so every TPU job is refused`, fix },
  ];
  const services = webhooks.flatMap(({ clientConfig }) => clientConfig.service ?? []);
  if (services.length > 0 && controller.options && !controller.options.webhookServer) {
    return unserved(
      'The webhooks are registered, and --webhook-bind-address turns their server off',
      'Take that flag out of the Deployment',
    );
  }
  for (const id of new Map(services.map((one) => [`${one.namespace}/${one.name}`, one])).values()) {
    if ((await reader.get(SERVICES, id)) === null) {
      const cause = `The webhooks' Service ${id.namespace}/${id.name} does not exist`;
      return unserved(cause, APPLY_DEPLOY);
    }
  }
  return [];
}
