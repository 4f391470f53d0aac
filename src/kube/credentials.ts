import type { Agent, OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node';
import type { Clock } from './clock.js';
import { messageOf, SetupError } from './errors.js';

export interface Identity {
  agent: Agent;
  headers: OutgoingHttpHeaders;
  auth?: string;
}

/** Short against any token's life, and long enough to keep file reads off a burst of requests. */
const REREAD_AFTER_MS = 1000;

/** Follows rotated tokens and certificates, and keeps connections while the certificates stay. */
export class Credentials {
  private source: KubeConfig;
  private current?: { identity: Promise<Identity>; readAt: number };
  private pool?: { agent: Agent; certificates: string };

  constructor(
    config: KubeConfig,
    private readonly clock: Clock,
  ) {
    this.source = config;
  }

  get(): Promise<Identity> {
    const now = this.clock.now();
    if (!this.current || Math.abs(now - this.current.readAt) >= REREAD_AFTER_MS) {
      this.current = { identity: this.read(), readAt: now };
    }
    return this.current.identity;
  }

  /** For a 401: the library would otherwise keep serving a cached token for up to a minute. */
  invalidate(): void {
    const fresh = new KubeConfig();
    fresh.loadFromOptions(this.source);
    this.source = fresh;
    this.current = undefined;
  }

  close(): void {
    this.pool?.agent.destroy();
  }

  private async read(): Promise<Identity> {
    const options: RequestOptions = {};
    try {
      await this.source.applyToHTTPSOptions(options);
    } catch (error) {
      throw new SetupError(
        `cannot load the cluster's credentials: ${messageOf(error)}. Fix the kubeconfig's user, or log in again.`,
      );
    }
    const headers = { ...(options.headers as OutgoingHttpHeaders) };
    // A token file usually ends in a newline, which a header may not hold.
    if (typeof headers.Authorization === 'string')
      headers.Authorization = headers.Authorization.trim();
    return { agent: this.agentFor(options), headers, auth: options.auth ?? undefined };
  }

  /** The library builds an agent per call, proxy included, but without keep-alive. */
  private agentFor(options: RequestOptions): Agent {
    const certificates = [options.ca, options.cert]
      .map((pem) => (pem as Buffer | undefined)?.toString())
      .join();
    if (this.pool?.certificates !== certificates) {
      for (const sockets of Object.values(this.pool?.agent.freeSockets ?? {})) {
        for (const socket of sockets ?? []) socket.destroy();
      }
      if (this.pool) Object.assign(this.pool.agent, { keepAlive: false });
      this.pool = {
        agent: Object.assign(options.agent as Agent, { keepAlive: true }),
        certificates,
      };
    }
    return this.pool.agent;
  }
}
