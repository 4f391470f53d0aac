import { readFileSync } from 'node:fs';
import { messageOf, SetupError } from '../../kube/errors.js';
import type { Log } from '../log.js';
import { assertKeyPair } from './inspect.js';
import { type CertificateSource, type KeyPair, ServedCertificate } from './served.js';

export interface CertificateFiles {
  cert: string;
  key: string;
}

/** The kubelet replaces a mounted Secret by moving a link, which a watch on the file would miss. */
const REREAD_MS = 1000;

/** Serves the files as they change. While they are unusable, as between two writes, the last good pair stays. */
export function followFiles(files: CertificateFiles, log: Log): CertificateSource {
  const certificate = new ServedCertificate();
  certificate.serve(readPair(files));
  let lastComplaint: string | undefined;
  const timer = setInterval(() => {
    try {
      if (certificate.serve(readPair(files, certificate.current)))
        log.info({ file: files.cert }, 'reloaded the certificate');
      lastComplaint = undefined;
    } catch (error) {
      if (messageOf(error) !== lastComplaint)
        log.warn({ cause: messageOf(error) }, 'still serving the previous certificate');
      lastComplaint = messageOf(error);
    }
  }, REREAD_MS);
  return { certificate, stop: () => clearInterval(timer) };
}

function readPair(files: CertificateFiles, knownGood?: KeyPair): KeyPair {
  try {
    const pair = { cert: readFileSync(files.cert, 'utf8'), key: readFileSync(files.key, 'utf8') };
    if (pair.cert !== knownGood?.cert || pair.key !== knownGood.key) assertKeyPair(pair);
    return pair;
  } catch (error) {
    throw new SetupError(
      `cannot use the certificate ${files.cert} with the key ${files.key}: ${messageOf(error)}. Supply a matching PEM pair, or pass no path to have one made.`,
    );
  }
}
