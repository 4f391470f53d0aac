import type { RequestListener } from 'node:http';
import { followFiles } from '../runtime/certificates/files.js';
import { serviceHost } from '../runtime/certificates/resources.js';
import { selfMadeCertificate } from '../runtime/certificates/self-made.js';
import type { CertificateSource, ServedCertificate } from '../runtime/certificates/served.js';
import { StoredCertificate } from '../runtime/certificates/stored.js';
import { type Address, listen, type Listener } from '../runtime/listener.js';
import { metricsHandler, reviewGate } from '../runtime/metrics-endpoint.js';
import { type Health, healthHandler } from '../runtime/health-endpoints.js';
import {
  CERTIFICATE_SECRET_NAME,
  METRICS_SERVICE_NAME,
  WEBHOOK_CONFIGURATION_NAME,
  WEBHOOK_SERVICE_NAME,
} from '../config/installation.js';
import type { Parts } from './parts.js';
import { listenInThread } from './webhook-thread.js';

/** The health endpoints answer before the API server does, so they need only these. */
type EarlyParts = Pick<Parts, 'options' | 'log' | 'lifetime' | 'metrics'>;

export async function serveHealth(parts: EarlyParts, health: Health): Promise<void> {
  const { healthServer } = parts.options;
  if (healthServer) await serve(parts, 'health-probe', healthServer.address, healthHandler(health));
}

/** Resolves to the certificate in the Secret, if that is the one in use. */
export async function serveWebhooks(parts: Parts): Promise<ServedCertificate | undefined> {
  const { options, log, metrics } = parts;
  if (!options.webhookServer) return undefined;
  const { address, certificateFiles } = options.webhookServer;
  const certificate = certificateFiles
    ? kept(parts, followFiles(certificateFiles, log))
    : await storedCertificate(parts);
  const settings = { options: options.webhook, log, onReview: metrics?.onReview };
  adopt(parts, 'webhook', await listenInThread(address, certificate, settings), certificate);
  return certificateFiles ? undefined : certificate;
}

/** `stored` is preferred to a certificate of its own, since a scraper can verify it. */
export async function serveMetrics(parts: Parts, stored?: ServedCertificate): Promise<void> {
  const { options, log, metrics, upkeepClient, namespace } = parts;
  if (!options.metricsServer || !metrics) return;
  const { address, secure, certificateFiles } = options.metricsServer;
  if (!secure) return serve(parts, 'metrics', address, metricsHandler(metrics.registry, log));
  const hosts = [serviceHost({ name: METRICS_SERVICE_NAME, namespace }), 'localhost'];
  const certificate = certificateFiles
    ? kept(parts, followFiles(certificateFiles, log))
    : (stored ?? kept(parts, await selfMadeCertificate(hosts, log)));
  const handler = metricsHandler(metrics.registry, log, reviewGate(upkeepClient));
  await serve(parts, 'metrics', address, handler, certificate);
}

async function storedCertificate(parts: Parts): Promise<ServedCertificate> {
  const { log, upkeepClient, namespace } = parts;
  const source = new StoredCertificate({
    api: upkeepClient,
    log,
    secret: { namespace, name: CERTIFICATE_SECRET_NAME },
    configuration: WEBHOOK_CONFIGURATION_NAME,
    hosts: [serviceHost({ name: WEBHOOK_SERVICE_NAME, namespace })],
  });
  const certificate = kept(parts, source);
  await source.start(parts.retry);
  return certificate;
}

function kept({ lifetime }: Parts, source: CertificateSource): ServedCertificate {
  lifetime.onStop(() => source.stop());
  return source.certificate;
}

async function serve(
  parts: EarlyParts,
  server: 'health-probe' | 'metrics',
  address: Address,
  handler: RequestListener,
  certificate?: ServedCertificate,
): Promise<void> {
  const listener = await listen(address, `--${server}-bind-address`, handler, certificate);
  adopt(parts, server, listener, certificate);
}

function adopt(
  { log, lifetime, metrics }: EarlyParts,
  server: 'health-probe' | 'webhook' | 'metrics',
  listener: Listener,
  certificate?: ServedCertificate,
): void {
  lifetime.onStop(() => listener.close());
  if (certificate) metrics?.certificates.set(server, certificate);
  log.info({ server, address: listener.address }, 'listening');
}
