import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

/**
 * A free loopback port. It lies below the range that outgoing connections draw from, so it stays
 * free while its server starts or restarts.
 */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(12_000, 32_000);
    if ((await reserve(port)) && (await isFree(port))) return port;
  }
}

/** Holds the UDP port of that number, so that no process is handed the port while this one lives. */
function reserve(port: number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const socket = createSocket('udp4').unref();
    socket.on('error', (error: NodeJS.ErrnoException) =>
      socket.close(() => (error.code === 'EADDRINUSE' ? resolve(false) : reject(error))),
    );
    socket.bind(port, LOOPBACK, () => resolve(true));
  });
}

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const server = createServer();
    server.on('error', (error: NodeJS.ErrnoException) =>
      error.code === 'EADDRINUSE' ? resolve(false) : reject(error),
    );
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)));
  });
}
