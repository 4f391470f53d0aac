import { resource } from '../../kube/resources.js';
import type { KubeObject } from '../../kube/types.js';
import type { KeyPair } from './served.js';

export interface Secret extends KubeObject {
  /** Base64 values. */
  data?: Record<string, string>;
}

export interface WebhookConfiguration extends KubeObject {
  webhooks?: {
    name: string;
    clientConfig: {
      /** Base64 of PEM. */
      caBundle?: string;
      url?: string;
      service?: { name: string; namespace: string; path?: string };
    };
  }[];
}

export const SECRETS = resource<Secret>('v1', 'Secret', 'secrets');
export const WEBHOOK_CONFIGURATIONS = resource<WebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration',
  'mutatingwebhookconfigurations',
);

/** The names under which the API server calls these webhooks, and so expects in their certificate. */
export function hostsOf(configuration: WebhookConfiguration | undefined): string[] {
  return (configuration?.webhooks ?? []).flatMap(({ clientConfig: { service, url } }) => {
    if (service) return [serviceHost(service)];
    return url && URL.canParse(url) ? [new URL(url).hostname.replace(/^\[|\]$/g, '')] : [];
  });
}

export function serviceHost({ name, namespace }: { name: string; namespace: string }): string {
  return `${name}.${namespace}.svc`;
}

/** The PEM texts in the certificate's Secret. Each is empty if it is missing. */
export function contentsOf(secret: Secret | undefined): { pair: KeyPair; bundle: string } {
  const text = (key: string): string => atob(secret?.data?.[key] ?? '');
  return { pair: { cert: text('tls.crt'), key: text('tls.key') }, bundle: text('ca.crt') };
}
