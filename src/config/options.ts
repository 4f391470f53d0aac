import { join } from 'node:path';
import { Command, CommanderError } from 'commander';
import { isQuarantineOn, type Options, type Policy, type WebhookOptions } from './policy.js';
import type { ClusterChoice } from '../kube/kubeconfig.js';
import type { CertificateFiles } from '../runtime/certificates/files.js';
import type { Address } from '../runtime/listener.js';
import type { LogLevel } from '../runtime/log.js';
import { UsageError } from './usage-error.js';
import { defineFlags, parsedOptions } from './flags.js';
import { fieldOf } from './row.js';
import { IGNORED } from './table.js';

export interface TlsServerOptions {
  address: Address;
  /** Undefined when the controller makes the certificate. */
  certificateFiles?: CertificateFiles;
}

/** What a command line of `slicegate run` asks for. A server that is off is undefined. */
export interface RunOptions {
  cluster: ClusterChoice;
  /** 0 is no limit. */
  rateLimit: { qps: number; burst: number };
  policy: Policy;
  /** Whether failures are stored in the cluster: `--record-failures`, or quarantine is on. */
  storesFailures: boolean;
  webhook: WebhookOptions;
  /** No cache is filled, no Lease is sought, and no reconciler runs. */
  webhooksOnly: boolean;
  leaderElect: boolean;
  /** Undefined for the controller's own namespace. */
  leaderElectionNamespace?: string;
  healthServer?: { address: Address };
  webhookServer?: TlsServerOptions;
  metricsServer?: TlsServerOptions & { secure: boolean };
  logLevel: LogLevel;
  ignoredFlags: string[];
}

const WEBHOOK_PORT = 9443;

/**
 * The options of a container's `args`, or of its `command` and `args` together: words before the
 * first flag, such as `/manager` or `run`, are passed over. Throws a UsageError for a bad flag.
 */
export function parseRunArguments(args: readonly string[], inCluster = true): RunOptions {
  const command = defineFlags(new Command())
    .helpOption(false)
    .exitOverride()
    .configureOutput({ outputError: () => undefined });
  const firstFlag = args.findIndex((arg) => arg.startsWith('-'));
  try {
    command.parse(firstFlag < 0 ? [] : args.slice(firstFlag), { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    throw new UsageError(error.message.replace(/^error: /, ''));
  }
  return optionsOf(command, inCluster);
}

/** The options of a command that has been through `defineFlags` and has parsed its arguments. */
export function optionsOf(command: Command, inCluster: boolean): RunOptions {
  const flags = parsedOptions(command, 'process', 'wiring');
  const policy = parsedOptions(command, 'queue', 'fleet');
  const health = flags.healthAddress;
  const metrics = flags.metricsAddress;
  const webhooks = flags.webhookAddress ?? (inCluster ? { port: WEBHOOK_PORT } : 'off');
  if (flags.webhooksOnly && webhooks === 'off')
    throw new UsageError(
      '--webhooks-only leaves nothing to do while the webhooks are off. Pass --webhook-bind-address=:9443.',
    );
  return {
    cluster: { kubeconfig: flags.kubeconfig, context: flags.context },
    rateLimit: { qps: flags.qps, burst: flags.burst },
    policy,
    storesFailures: flags.recordFailures || isQuarantineOn(policy),
    webhook: parsedOptions(command, 'webhook'),
    webhooksOnly: flags.webhooksOnly,
    leaderElect: flags.leaderElect,
    leaderElectionNamespace: flags.leaderElectionNamespace || undefined,
    healthServer: health === 'off' ? undefined : { address: health },
    webhookServer:
      webhooks === 'off'
        ? undefined
        : { address: webhooks, certificateFiles: certificateFilesOf(flags, 'webhook') },
    metricsServer:
      metrics === 'off'
        ? undefined
        : {
            address: metrics,
            secure: flags.metricsSecure,
            certificateFiles: certificateFilesOf(flags, 'metrics'),
          },
    logLevel: flags.logLevel ?? flags.zapLogLevel ?? 'info',
    ignoredFlags: IGNORED.filter((row) => fieldOf(row) in command.opts()).map(({ flag }) => flag),
  };
}

function certificateFilesOf(
  flags: Options<'process' | 'wiring'>,
  server: 'webhook' | 'metrics',
): CertificateFiles | undefined {
  const folder = flags[`${server}CertPath`];
  if (!folder) return undefined;
  return {
    cert: join(folder, flags[`${server}CertName`]),
    key: join(folder, flags[`${server}CertKey`]),
  };
}
