import { resource } from '../../kube/resources.js';
import type { KubeObject } from '../../kube/types.js';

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
