import { readFileSync } from 'node:fs';
import { type Agent, type OutgoingHttpHeaders, validateHeaderValue } from 'node:http';
import type { Agent as HttpsAgent, RequestOptions } from 'node:https';
import { createSecureContext } from 'node:tls';
import { KubeConfig } from '@kubernetes/client-node';
import type { Clock } from './clock.js';
import { CredentialPlugin, type PluginConfig } from './credential-plugin.js';
import { messageOf, SetupError } from './errors.js';
import { impersonationHeaders } from './impersonation.js';
import { currentUserEntry } from './kubeconfig.js';

export interface Identity {
  agent: Agent;
  headers: OutgoingHttpHeaders;
  auth?: string;
}

interface TokenFileProvider {
  config?: { tokenFile?: string };
}

/** Short against any token's life, and long enough to keep file reads off a burst of requests. */
const REREAD_AFTER_MS = 1000;
/** The API server closes a connection after 90 s without use, and a write that meets that is lost. */
const IDLE_MS = 60_000;

/** Follows rotated tokens and certificates, and keeps connections while the certificates stay. */
export class Credentials {
  private source: KubeConfig;
  private readonly plugin?: CredentialPlugin;
  private current?: { identity: Identity; readAt: number };
  private reading?: Promise<Identity>;
  private pool?: { agent: Agent; certificates: string };

  constructor(
    config: KubeConfig,
    private readonly clock: Clock,
    /** For a credential plugin or an identity provider. */
    private readonly timeoutMs: number,
    private readonly idleMs = IDLE_MS,
  ) {
    const exec = config.getCurrentUser()?.exec as PluginConfig | undefined;
    if (exec)
      this.plugin = new CredentialPlugin(exec, config.getCurrentCluster()!, clock, timeoutMs);
    this.source = withoutPlugins(config);
  }

  get(): Promise<Identity> {
    const { current } = this;
    if (current && Math.abs(this.clock.now() - current.readAt) < REREAD_AFTER_MS)
      return Promise.resolve(current.identity);
    return (this.reading ??= this.reread().finally(() => (this.reading = undefined)));
  }

  /** Call it after a 401. A token would otherwise be kept until it expires. */
  invalidate(refused: Identity): void {
    if (this.current?.identity !== refused) return;
    this.source = withoutPlugins(this.source);
    this.plugin?.forget();
    this.current = undefined;
  }

  closeIdleConnections(): void {
    for (const sockets of Object.values(this.pool?.agent.freeSockets ?? {})) {
      for (const socket of sockets ?? []) socket.destroy();
    }
  }

  close(): void {
    this.plugin?.close();
    this.pool?.agent.destroy();
  }

  /** A file may be unreadable during a rotation, so the last identity is used until it is refused. */
  private async reread(): Promise<Identity> {
    const identity = await this.read().catch((error: unknown) => {
      if (this.current) return this.current.identity;
      const cause = messageOf(error).trim().replace(/\s+/g, ' ');
      throw new SetupError(
        `cannot load the cluster's credentials: ${cause}. Fix the kubeconfig's user, or log in again.`,
      );
    });
    this.current = { identity, readAt: this.clock.now() };
    return identity;
  }

  private async read(): Promise<Identity> {
    const options: RequestOptions = {};
    await new Promise((resolve, reject) => {
      const late = (): void =>
        reject(new Error(`its provider took over ${this.timeoutMs / 1000}s`));
      const deadline = setTimeout(late, this.timeoutMs);
      this.source
        .applyToHTTPSOptions(options)
        .finally(() => clearTimeout(deadline))
        .then(resolve, reject);
    });
    const headers: OutgoingHttpHeaders = {
      ...(options.headers as OutgoingHttpHeaders),
      ...impersonationHeaders(currentUserEntry(this.source)),
    };
    const issued = await this.plugin?.get();
    if (issued?.clientCertificateData)
      Object.assign(options, { cert: issued.clientCertificateData, key: issued.clientKeyData });
    const authorization =
      this.authorizationFromFile() ??
      headers.Authorization?.toString().trim() ??
      (issued?.token && `Bearer ${issued.token.trim()}`);
    if (authorization) {
      validateHeaderValue('Authorization', authorization);
      headers.Authorization = authorization;
    }
    return { agent: this.agentFor(options), headers, auth: options.auth ?? undefined };
  }

  /** The library keeps a file's token for a minute, even the empty one of a half-written file. */
  private authorizationFromFile(): string | undefined {
    const provider = this.source.getCurrentUser()?.authProvider as TokenFileProvider | undefined;
    const path = provider?.config?.tokenFile;
    if (!path) return undefined;
    const token = readFileSync(path, 'utf8').trim();
    if (!token) throw new Error(`${path} is empty`);
    return `Bearer ${token}`;
  }

  /** The library builds an agent per call, proxy included, but without keep-alive. */
  private agentFor({ agent, ca, cert, key }: RequestOptions): Agent {
    const certificates = [ca, cert, key]
      .map((pem) => (pem as Buffer | undefined)?.toString())
      .join();
    if (this.pool?.certificates !== certificates) {
      // Throws for a key that is not the certificate's. Node would build one for each connection.
      const secureContext = createSecureContext({ ca, cert, key });
      Object.assign((agent as HttpsAgent).options, { secureContext, timeout: this.idleMs });
      this.closeIdleConnections();
      if (this.pool) Object.assign(this.pool.agent, { keepAlive: false });
      this.pool = { agent: Object.assign(agent as Agent, { keepAlive: true }), certificates };
    }
    return this.pool.agent;
  }
}

/** A copy that remembers no token, and for which the library runs no credential plugin. */
function withoutPlugins({ clusters, contexts, users, currentContext }: KubeConfig): KubeConfig {
  const copy = new KubeConfig();
  copy.loadFromOptions({
    clusters,
    contexts,
    currentContext,
    users: users.map((user) => ({ ...user, exec: undefined })),
  });
  return copy;
}
