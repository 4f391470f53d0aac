import { timestamp } from '../../conditions/conditions.js';
import { listSome } from '../../text/wording.js';
import {
  certificatesIn,
  expiryOf,
  renewalTimeOf,
  type Validity,
  validityOf,
} from '../../runtime/certificates/inspect.js';
import {
  contentsOf,
  hostsOf,
  type Secret,
  SECRETS,
  type WebhookConfiguration,
} from '../../runtime/certificates/resources.js';
import { CERTIFICATE_SECRET_NAME } from '../../config/installation.js';
import type { Finding } from './finding.js';
import type { Setup } from './setup.js';

const decoded = (base64 = ''): string => Buffer.from(base64, 'base64').toString();

/** Checks the Secret's certificate against each caBundle, or only the bundle if files are served. */
export async function examineCertificate(
  configuration: WebhookConfiguration,
  { reader, controller, now }: Setup,
): Promise<Finding[]> {
  const { namespace, options } = controller;
  const webhooks = configuration.webhooks ?? [];
  const files = options?.webhookServer?.certificateFiles;
  const isStored = options?.webhookServer !== undefined && !files;
  const secret = isStored
    ? await reader.get(SECRETS, { namespace, name: CERTIFICATE_SECRET_NAME })
    : undefined;
  const object = `mutatingwebhookconfiguration/${configuration.metadata.name}`;
  const fix = files
    ? `Renew ${files.cert}, and set its authority as the caBundle of each webhook`
    : 'A running controller sees to this within seconds, so look in its log for why it has not';

  const judged = webhooks.map((webhook) => {
    const bundle = decoded(webhook.clientConfig.caBundle);
    const hosts = hostsOf({ ...configuration, webhooks: [webhook] });
    return { name: webhook.name, ...judge(bundle, secret, hosts, now) };
  });
  const fault = judged.find((one) => one.fault)?.fault;
  if (fault) {
    const names = judged.filter((one) => one.fault === fault).map(({ name }) => name);
    const message = `The API server cannot call the webhook ${listSome(names, 2)}, so TPU jobs are refused: ${fault}`;
    return [{ id: 'certificate-untrusted', object, message, fix }];
  }
  const due = judged.find(({ validity }) => validity!.renewAt < now)?.validity;
  if (!due) return [];
  const message = `The webhooks' certificate expires at ${timestamp(due.expiresAt)}, and was due for renewal at ${timestamp(due.renewAt)}`;
  return [{ id: 'certificate-expiring', object, message, fix }];
}

/** `secret` is null if it should exist and does not, and undefined if it is unused or unread. */
function judge(
  bundle: string,
  secret: Secret | null | undefined,
  hosts: string[],
  now: number,
): { fault?: string; validity?: Validity } {
  const [authority] = certificatesIn(bundle).sort((a, b) => expiryOf(b) - expiryOf(a));
  if (!authority) return { fault: 'its caBundle holds no certificate' };
  const expiresAt = expiryOf(authority);
  if (expiresAt <= now) return { fault: `its caBundle expired at ${timestamp(expiresAt)}` };
  if (secret === undefined) return { validity: { expiresAt, renewAt: renewalTimeOf(authority) } };

  const validity = validityOf(contentsOf(secret ?? undefined).pair, bundle, hosts, now);
  if (validity) return { validity };
  return {
    fault: `Secret ${CERTIFICATE_SECRET_NAME} holds no unexpired certificate for ${hosts.join(', ')} that its caBundle vouches for`,
  };
}
