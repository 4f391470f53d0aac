// The X.509 library is large, so import this file only when a certificate has to be made.
import 'reflect-metadata';
import { KeyObject, randomBytes, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import type { KeyPair } from './served.js';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const YEAR_MS = 365 * 86_400_000;
/** A client whose clock is behind ours must still accept a new certificate. */
const BACKDATE_MS = 3_600_000;

export interface Issued {
  authority: KeyPair;
  server: KeyPair;
}

/** A new authority, and a server certificate from it for `hosts`. */
export async function issue(
  hosts: string[],
  now: number,
  validity = { from: now - BACKDATE_MS, to: now + YEAR_MS },
): Promise<Issued> {
  const [authorityKeys, serverKeys] = await Promise.all([newKeys(), newKeys()]);
  // A bundle holds the old authority beside the new one, and OpenSSL picks an issuer by name.
  const issuer = `CN=slicegate-ca-${randomBytes(4).toString('hex')}`;
  const certify = async (
    subject: string,
    keys: webcrypto.CryptoKeyPair,
    extensions: x509.Extension[],
  ): Promise<KeyPair> => {
    const certificate = await x509.X509CertificateGenerator.create({
      subject,
      issuer,
      notBefore: new Date(validity.from),
      notAfter: new Date(validity.to),
      signingAlgorithm: ALGORITHM,
      publicKey: keys.publicKey,
      signingKey: authorityKeys.privateKey,
      extensions,
    });
    const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
    return { cert: `${certificate.toString('pem')}\n`, key: key.toString() };
  };
  return {
    authority: await certify(issuer, authorityKeys, [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ]),
    server: await certify('CN=slicegate', serverKeys, [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension(
        hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value })),
      ),
    ]),
  };
}

function newKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}
