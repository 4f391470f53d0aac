import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import type { KeyPair } from './served.js';

const DAY_MS = 86_400_000;
/** Google's controller renews 90 days ahead, so the two never both renew one certificate. */
const LONGEST_RENEWAL_LEAD_MS = 30 * DAY_MS;

/** Throws unless a TLS server can present this pair. */
export function assertKeyPair({ cert, key }: KeyPair): void {
  if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key)))
    throw new Error("the key is not the certificate's");
  createSecureContext({ cert, key });
}

/** The readable certificates of a PEM bundle, in order. */
export function certificatesIn(pem: string): X509Certificate[] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.flatMap((block) => {
    try {
      return [new X509Certificate(block)];
    } catch {
      return [];
    }
  });
}

export function expiryOf(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo);
}

/** When a third of its life is left, or 30 days if that is less. */
export function renewalTimeOf(certificate: X509Certificate): number {
  const lifeMs = expiryOf(certificate) - Date.parse(certificate.validFrom);
  return expiryOf(certificate) - Math.min(lifeMs / 3, LONGEST_RENEWAL_LEAD_MS);
}

export function issuerOf(
  certificate: X509Certificate,
  bundle: string,
): X509Certificate | undefined {
  return certificatesIn(bundle).find((authority) => certificate.verify(authority.publicKey));
}

export interface Validity {
  expiresAt: number;
  renewAt: number;
}

/** How long a client that trusts `bundle` accepts the pair for all of `hosts`. Undefined if it does not now. */
export function validityOf(
  pair: KeyPair,
  bundle: string,
  hosts: string[],
  now: number,
): Validity | undefined {
  try {
    assertKeyPair(pair);
  } catch {
    return undefined;
  }
  const leaf = new X509Certificate(pair.cert);
  const issuer = issuerOf(leaf, bundle);
  const covers = (host: string): boolean =>
    Boolean(isIP(host) ? leaf.checkIP(host) : leaf.checkHost(host, { subject: 'never' }));
  if (!issuer || !hosts.every(covers)) return undefined;
  const expiresAt = Math.min(expiryOf(leaf), expiryOf(issuer));
  const renewAt = Math.min(renewalTimeOf(leaf), renewalTimeOf(issuer));
  return now < expiresAt ? { expiresAt, renewAt } : undefined;
}
