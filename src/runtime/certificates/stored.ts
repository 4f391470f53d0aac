import type { Api } from '../../kube/api.js';
import { backoffMs } from '../../kube/backoff.js';
import { sleep, systemClock } from '../../kube/clock.js';
import { keyOf, type ObjectId } from '../../kube/types.js';
import type { Log } from '../log.js';
import { Loop } from '../loop.js';
import { NamedObject } from '../named-object.js';
import { type Retry, withRetry } from '../retry.js';
import { certificatesIn, expiryOf, issuerOf, validityOf } from './inspect.js';
import {
  contentsOf,
  hostsOf,
  type Secret,
  SECRETS,
  WEBHOOK_CONFIGURATIONS,
  type WebhookConfiguration,
} from './resources.js';
import { type CertificateSource, type KeyPair, ServedCertificate } from './served.js';

export interface StoredCertificateOptions {
  api: Api;
  log: Log;
  secret: ObjectId;
  /** The name of the MutatingWebhookConfiguration, which need not exist yet. */
  configuration: string;
  /** Covered besides the hosts that the configuration names. */
  hosts: string[];
}

/** Time for every API server, and for a Prometheus that mounts the Secret, to trust a new authority. */
const SETTLE_MS = 300_000;

/**
 * A certificate that all replicas share through a Secret, with its authority kept as the webhooks'
 * `caBundle`. Any replica may renew it: version guards let one win, and the others follow.
 *
 * No request is refused during a renewal. The bundle keeps the previous authority, and a replica
 * presents the previous certificate until the new bundle has had time to spread.
 */
export class StoredCertificate implements CertificateSource {
  readonly certificate = new ServedCertificate();
  private readonly secret: NamedObject<Secret>;
  private readonly configuration: NamedObject<WebhookConfiguration>;
  private readonly loop: Loop;
  private upcoming?: { cert: string; serveAt: number };

  constructor(private readonly options: StoredCertificateOptions) {
    const { api, log, secret, configuration: name } = options;
    const wake = (): void => this.loop.wake();
    this.loop = new Loop('keep the webhook certificate', () => this.step(), log);
    this.secret = new NamedObject(api, SECRETS, secret, log, wake);
    this.configuration = new NamedObject(api, WEBHOOK_CONFIGURATIONS, { name }, log, wake);
  }

  /** Resolves once there is a certificate that the webhooks trust. Rejects if one cannot be stored. */
  async start(retry: Retry = withRetry): Promise<void> {
    await this.secret.start(retry);
    await this.configuration.start(retry);
    if (!this.configuration.current) {
      this.options.log.warn(
        { configuration: this.options.configuration },
        'the webhooks are not registered, so no job is checked or completed until deploy/ is applied',
      );
    }
    // One step makes the certificate and the next serves it. More follow only after conflicts.
    for (let steps = 0; !this.certificate.current; steps++) {
      if (steps > 1) await sleep(systemClock, backoffMs(systemClock, steps, [10, 2000]));
      await retry(() => this.step());
    }
    this.loop.start();
  }

  async stop(): Promise<void> {
    await Promise.all([this.loop.stop(), this.secret.stop(), this.configuration.stop()]);
  }

  private async step(): Promise<number> {
    const now = Date.now();
    const secret = this.secret.current;
    const hosts = [...new Set([...this.options.hosts, ...hostsOf(this.configuration.current)])];
    const { pair, bundle } = contentsOf(secret);
    const validity = validityOf(pair, bundle, hosts, now);
    if (!validity || now >= validity.renewAt) {
      await this.renew(secret, hosts, now);
      return 0;
    }
    if (!(await this.publish(bundle))) return 0;
    const serveAt = this.timeToServe(pair, bundle, hosts);
    if (Date.now() < serveAt) return Math.min(serveAt, validity.renewAt) - Date.now();
    if (this.certificate.serve(pair)) {
      const expires = new Date(validity.expiresAt).toISOString();
      this.options.log.info({ expires }, 'serving the webhook certificate');
    }
    return validity.renewAt - Date.now();
  }

  private async renew(secret: Secret | undefined, hosts: string[], now: number): Promise<void> {
    const { issue } = await import('./issue.js');
    const { authority, server } = await issue(hosts, now);
    const data = {
      ...secret?.data,
      'ca.crt': btoa(authority.cert + authorityInUse(secret, now)),
      'ca.key': btoa(authority.key),
      'tls.crt': btoa(server.cert),
      'tls.key': btoa(server.key),
    };
    if (await this.secret.write(secret, { data }))
      this.options.log.info({ secret: keyOf(this.secret.id), hosts }, 'made a webhook certificate');
  }

  /** False if the Secret or the configuration changed meanwhile. */
  private async publish(bundle: string): Promise<boolean> {
    const configuration = this.configuration.current;
    const caBundle = btoa(bundle);
    const webhooks = configuration?.webhooks ?? [];
    if (webhooks.every(({ clientConfig }) => clientConfig.caBundle === caBundle)) return true;
    // Another replica's new bundle can show here before its Secret does, and must not be undone.
    await this.secret.refresh();
    if (contentsOf(this.secret.current).bundle !== bundle) return false;
    return this.configuration.write(configuration, {
      webhooks: webhooks.map((webhook) => ({
        ...webhook,
        clientConfig: { ...webhook.clientConfig, caBundle },
      })),
    });
  }

  /** When to start serving `pair`: now, or after a wait if the certificate in use is still trusted. */
  private timeToServe(pair: KeyPair, bundle: string, hosts: string[]): number {
    const now = Date.now();
    const served = this.certificate.current;
    const bridge = served && served.cert !== pair.cert && validityOf(served, bundle, hosts, now);
    if (!bridge) return now;
    if (this.upcoming?.cert !== pair.cert) {
      const serveAt = now + Math.min(SETTLE_MS, (bridge.expiresAt - now) / 2);
      this.upcoming = { cert: pair.cert, serveAt };
    }
    return this.upcoming.serveAt;
  }
}

/** The PEM of the authority behind the stored certificate, which other pods may still present. */
function authorityInUse(secret: Secret | undefined, now: number): string {
  const { pair, bundle } = contentsOf(secret);
  const [leaf] = certificatesIn(pair.cert);
  const issuer = leaf && issuerOf(leaf, bundle);
  return issuer && expiryOf(issuer) > now ? issuer.toString() : '';
}
