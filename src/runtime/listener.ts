import { once } from 'node:events';
import http, { type RequestListener, type ServerResponse } from 'node:http';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import { messageOf, SetupError } from '../kube/errors.js';
import type { ServedCertificate } from './certificates/served.js';

export interface Address {
  /** Undefined for every interface. */
  host?: string;
  port: number;
}

export interface Listener {
  /** `host:port`, with the port that the system chose for port 0. */
  address: string;
  /** Takes no new connection, and gives requests under way a moment to finish. */
  close(): Promise<void>;
}

/** Longer than the 90 s for which the API server keeps a connection, or it could use one as we close it. */
const KEEP_ALIVE_MS = 120_000;
const CLOSING_GRACE_MS = 2000;

/** Serves HTTP, or HTTPS with a certificate that may change. `flag` is named if the address is unusable. */
export async function listen(
  { host, port }: Address,
  flag: string,
  handler: RequestListener,
  certificate?: ServedCertificate,
): Promise<Listener> {
  const server = certificate ? tlsServer(certificate, handler) : http.createServer(handler);
  server.keepAliveTimeout = KEEP_ALIVE_MS;
  try {
    await once(server.listen({ host, port }), 'listening');
  } catch (error) {
    throw new SetupError(
      `cannot listen on ${host ?? ''}:${port}: ${messageOf(error)}. Pass another ${flag}, or 0 for off.`,
    );
  }
  const bound = server.address() as AddressInfo;
  return {
    address: `${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`,
    close: () =>
      new Promise((resolve) => {
        const grace = setTimeout(() => {
          server.closeAllConnections();
          resolve();
        }, CLOSING_GRACE_MS);
        server.close(() => {
          clearTimeout(grace);
          resolve();
        });
      }),
  };
}

function tlsServer(certificate: ServedCertificate, handler: RequestListener): https.Server {
  const server = https.createServer({ ...certificate.current }, handler);
  certificate.onChange((pair) => server.setSecureContext(pair));
  return server;
}

export function pathOf(url: string | undefined): string {
  return url?.split('?')[0] ?? '';
}

export function answerText(response: ServerResponse, code: number, text: string): void {
  response.writeHead(code, { 'content-type': 'text/plain; charset=utf-8' }).end(`${text}\n`);
}
