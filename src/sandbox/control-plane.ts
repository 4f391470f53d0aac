import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, type KubeClient } from '../kube/client.js';
import { SetupError } from '../kube/errors.js';
import { Transport } from '../kube/transport.js';
import { loadKubeConfig } from '../kube/kubeconfig.js';
import { freePort, LOOPBACK } from './ports.js';
import { Daemon, run } from './process.js';
import { controlPlanePrograms, type ProgramOptions } from './programs/programs.js';
import { type ScratchDirectory, scratchDirectory } from './scratch-directory.js';
import { answersOk, waitUntilUp } from './wait.js';

export interface ControlPlaneOptions extends ProgramOptions {
  /** Added last, so they win over the defaults. */
  apiServerArgs?: string[];
  /** Trades the programs' memory and parallelism for CPU. Leave it off when measuring. */
  savesCpu?: boolean;
}

export const THRIFTY_GO = { GOGC: '400', GOMEMLIMIT: '1500MiB', GOMAXPROCS: '1' };

export interface KubeconfigOptions {
  /** The admin's by default. */
  token?: string;
  tokenFile?: string;
  /** Such as a proxy in front of the API server. */
  server?: string;
  namespace?: string;
}

/** Starts etcd and kube-apiserver on loopback. Neither they nor their files outlive this process. */
export async function startControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const programs = await controlPlanePrograms(options);
  const ports = { api: await freePort(), etcd: await freePort(), peer: await freePort() };
  const plane = new ControlPlane(programs, await scratchDirectory(), ports, options);
  try {
    await plane.start();
    return plane;
  } catch (error) {
    await plane.stop();
    throw error;
  }
}

export class ControlPlane {
  /** A private folder, removed by `stop`. */
  readonly directory: string;
  readonly server: string;
  readonly etcdUrl: string;
  readonly adminToken = randomBytes(24).toString('hex');
  /** The server's certificate, then its CA's. It suits any other server on 127.0.0.1 too. */
  readonly certificateFile: string;
  readonly keyFile: string;
  /** The path of the admin's kubeconfig. */
  readonly kubeconfig: string;
  private admin?: KubeClient;
  private etcd?: Daemon;
  private apiServer?: Daemon;
  private kubeconfigs = 0;

  constructor(
    /** The folder with etcd, kube-apiserver and kubectl. */
    readonly programs: string,
    private readonly scratch: ScratchDirectory,
    private readonly ports: { api: number; etcd: number; peer: number },
    private readonly options: ControlPlaneOptions,
  ) {
    this.directory = scratch.path;
    this.server = `https://${LOOPBACK}:${ports.api}`;
    this.etcdUrl = `http://${LOOPBACK}:${ports.etcd}`;
    this.certificateFile = join(this.directory, 'apiserver.crt');
    this.keyFile = join(this.directory, 'apiserver.key');
    this.kubeconfig = this.writeKubeconfig();
  }

  /** The admin's client. */
  get api(): KubeClient {
    return (this.admin ??= connect({ kubeconfig: this.kubeconfig }, { fieldManager: 'sandbox' }));
  }

  /** `certificateFile` as a webhook's `caBundle` wants it. */
  get caBundle(): string {
    return readFileSync(this.certificateFile, 'base64');
  }

  /** Writes a new kubeconfig, and returns its path. */
  writeKubeconfig({ token, tokenFile, server, namespace }: KubeconfigOptions = {}): string {
    const name = 'sandbox';
    const cluster = {
      server: server ?? this.server,
      // The client library refuses plain HTTP without this.
      ...(server?.startsWith('http:')
        ? { 'insecure-skip-tls-verify': true }
        : { 'certificate-authority': this.certificateFile }),
    };
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': name,
      clusters: [{ name, cluster }],
      users: [{ name, user: tokenFile ? { tokenFile } : { token: token ?? this.adminToken } }],
      contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    };
    const number = this.kubeconfigs++;
    return this.writeFile(`kubeconfig${number ? `-${number}` : ''}`, JSON.stringify(config));
  }

  /** Writes into the private folder, and returns the path. */
  writeFile(name: string, content: string): string {
    const path = join(this.directory, name);
    writeFileSync(path, content, { mode: 0o600 });
    return path;
  }

  /** Makes a folder with `tls.crt` and `tls.key` for another server, and returns its path. */
  copyCertificate(server: string): string {
    const folder = join(this.directory, `${server}-certificate`);
    mkdirSync(folder);
    copyFileSync(this.certificateFile, join(folder, 'tls.crt'));
    copyFileSync(this.keyFile, join(folder, 'tls.key'));
    return folder;
  }

  /** Resolves to kubectl's output, and rejects with its complaint. */
  async kubectl(
    args: string[],
    { input, kubeconfig = this.kubeconfig }: { input?: string; kubeconfig?: string } = {},
  ): Promise<string> {
    // Its own HOME keeps the user's preferences and discovery cache out of it.
    const env = {
      ...this.goEnvironment(),
      PATH: process.env.PATH,
      HOME: this.directory,
      KUBECONFIG: kubeconfig,
    };
    const { code, stdout, stderr } = await run(join(this.programs, 'kubectl'), args, {
      input,
      env,
    });
    if (code !== 0) throw new SetupError(`kubectl ${args.join(' ')} failed: ${stderr.trim()}`);
    return stdout;
  }

  /** A token of an existing ServiceAccount. */
  async serviceAccountToken(namespace: string, name: string): Promise<string> {
    const answer = await this.api.request<{ status: { token: string } }>({
      method: 'POST',
      path: `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`,
      body: { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: {} },
    });
    return answer.status.token;
  }

  async start(): Promise<void> {
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    this.writeFile('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }).toString());
    this.writeFile('tokens.csv', `${this.adminToken},admin,admin,system:masters\n`);
    const peer = `http://${LOOPBACK}:${this.ports.peer}`;
    const args = [
      `--data-dir=${join(this.directory, 'etcd')}`,
      `--listen-client-urls=${this.etcdUrl}`,
      `--advertise-client-urls=${this.etcdUrl}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
      `--quota-backend-bytes=${8 * 2 ** 30}`,
      '--unsafe-no-fsync',
    ];
    this.etcd = new Daemon(join(this.programs, 'etcd'), args, { env: this.goEnvironment() });
    await waitUntilUp('etcd', () => answersOk(`${this.etcdUrl}/health`), this.etcd);
    await this.startApiServer();
  }

  /** Ends the API server with SIGKILL. etcd keeps the data. */
  async killApiServer(): Promise<void> {
    await this.apiServer?.end();
  }

  /** Starts the API server, always at the same address and with the same credentials. */
  async startApiServer(): Promise<void> {
    await this.killApiServer();
    const env = this.goEnvironment();
    this.apiServer = new Daemon(join(this.programs, 'kube-apiserver'), this.apiServerArgs(), {
      env,
    });
    const wroteCertificate = (): Promise<boolean> => Promise.resolve(existsSync(this.keyFile));
    await waitUntilUp('kube-apiserver', wroteCertificate, this.apiServer);
    const probe = new Transport(loadKubeConfig({ kubeconfig: this.kubeconfig }), {});
    const isReady = async (): Promise<string> => {
      await probe.send({ method: 'GET', path: '/readyz' });
      return probe.send({ method: 'GET', path: '/api/v1/namespaces/default' });
    };
    await waitUntilUp('kube-apiserver', isReady, this.apiServer).finally(() => probe.close());
  }

  /** With false, this process may exit while the control plane runs, which then ends with it. */
  keepProcessAlive(keep: boolean): void {
    for (const part of [this.etcd, this.apiServer]) part?.keepProcessAlive(keep);
  }

  async stop(): Promise<void> {
    this.admin?.close();
    await Promise.all([this.apiServer?.end(), this.etcd?.end()]);
    await this.scratch.remove();
  }

  /** It inherits nothing, since ETCD_* and proxy variables would redirect these programs. */
  private goEnvironment(): NodeJS.ProcessEnv {
    return this.options.savesCpu ? THRIFTY_GO : {};
  }

  private apiServerArgs(): string[] {
    const accountsKey = join(this.directory, 'accounts.key');
    return [
      `--etcd-servers=${this.etcdUrl}`,
      `--bind-address=${LOOPBACK}`,
      `--advertise-address=${LOOPBACK}`,
      `--secure-port=${this.ports.api}`,
      '--endpoint-reconciler-type=none',
      `--cert-dir=${this.directory}`,
      `--token-auth-file=${join(this.directory, 'tokens.csv')}`,
      '--authorization-mode=RBAC',
      `--service-account-issuer=${this.server}`,
      `--service-account-key-file=${accountsKey}`,
      `--service-account-signing-key-file=${accountsKey}`,
      '--service-cluster-ip-range=10.0.0.0/24',
      // These two wait for a controller manager and kubelets, which the sandbox lacks.
      '--disable-admission-plugins=ServiceAccount,TaintNodesByCondition',
      '--profiling=false',
      ...(this.options.apiServerArgs ?? []),
    ];
  }
}
