import { X509Certificate } from 'node:crypto';
import { type Clock, systemClock } from '../../kube/clock.js';
import { Loop } from '../loop.js';
import type { Log } from '../log.js';
import { renewalTimeOf } from './inspect.js';
import { type CertificateSource, ServedCertificate } from './served.js';

/** A certificate that lives in memory and that nobody can verify. It only encrypts. */
export async function selfMadeCertificate(
  hosts: string[],
  log: Log,
  clock: Clock = systemClock,
): Promise<CertificateSource> {
  const certificate = new ServedCertificate();
  let renewAt = 0;
  const renewIfDue = async (): Promise<number> => {
    if (clock.now() >= renewAt) {
      const { issue } = await import('./issue.js');
      const { server } = await issue(hosts, clock.now());
      certificate.serve(server);
      renewAt = renewalTimeOf(new X509Certificate(server.cert));
    }
    return renewAt - clock.now();
  };
  await renewIfDue();
  const loop = new Loop('renew the certificate', renewIfDue, log, clock);
  loop.start();
  return { certificate, stop: () => loop.stop() };
}
