import { execFile, type ExecFileException } from 'node:child_process';
import { readFileSync } from 'node:fs';
import type { Cluster } from '@kubernetes/client-node';
import type { Clock } from './clock.js';

/** The `exec` of a kubeconfig's user. */
export interface PluginConfig {
  apiVersion?: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string;
  provideClusterInfo?: boolean;
}

/** The `status` of an ExecCredential. */
export interface Issued {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

/**
 * Runs a kubeconfig's credential plugin by the ExecCredential protocol, with no terminal. The client
 * library's own runner sets no `KUBERNETES_EXEC_INFO`, keeps no token that lacks an expiry, and
 * cannot end a plugin that hangs.
 */
export class CredentialPlugin {
  private readonly closing = new AbortController();
  private issued?: Issued;

  constructor(
    private readonly config: PluginConfig,
    private readonly cluster: Cluster,
    private readonly clock: Clock,
    private readonly timeoutMs: number,
  ) {}

  /** The last credential, until it expires or `forget` is called. */
  async get(): Promise<Issued> {
    const expiry = this.issued?.expirationTimestamp;
    if (expiry && Date.parse(expiry) <= this.clock.now()) this.forget();
    return (this.issued ??= issuedIn(await this.run()));
  }

  forget(): void {
    this.issued = undefined;
  }

  close(): void {
    this.closing.abort();
  }

  private run(): Promise<string> {
    const { command, args, env } = this.config;
    const options = {
      env: {
        ...process.env,
        ...Object.fromEntries((env ?? []).map(({ name, value }) => [name, value])),
        KUBERNETES_EXEC_INFO: JSON.stringify(this.execInfo()),
      },
      timeout: this.timeoutMs,
      killSignal: 'SIGKILL' as const,
      signal: this.closing.signal,
    };
    return new Promise((resolve, reject) => {
      execFile(command, args ?? [], options, (error, stdout, stderr) =>
        error ? reject(new Error(this.describe(error, stderr))) : resolve(stdout),
      ).stdin?.end();
    });
  }

  private execInfo(): object {
    const { apiVersion, provideClusterInfo } = this.config;
    const { server, caData, caFile, tlsServerName, skipTLSVerify, proxyUrl } = this.cluster;
    const cluster = provideClusterInfo
      ? {
          server,
          'certificate-authority-data': caFile ? readFileSync(caFile, 'base64') : caData,
          'tls-server-name': tlsServerName,
          'insecure-skip-tls-verify': skipTLSVerify || undefined,
          'proxy-url': proxyUrl,
        }
      : undefined;
    return { apiVersion, kind: 'ExecCredential', spec: { interactive: false, cluster } };
  }

  /** Node's own message is not used, since it repeats the arguments, which may hold a secret. */
  private describe({ code, killed, signal }: ExecFileException, stderr: string): string {
    const { command, installHint } = this.config;
    if (code === 'ENOENT')
      return `its plugin ${command} is not installed${installHint ? ` (${installHint.trim()})` : ''}`;
    if (killed) return `its plugin took over ${this.timeoutMs / 1000}s`;
    return stderr.trim() || `its plugin ${command} failed with ${code ?? signal}`;
  }
}

function issuedIn(output: string): Issued {
  try {
    const { status } = JSON.parse(output) as { status: Issued };
    if (status.token || status.clientCertificateData) return status;
  } catch {
    // The parser's message would quote the output, which may hold a token.
  }
  throw new Error('its plugin printed no ExecCredential with a token or a certificate');
}
