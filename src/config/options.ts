import { join } from 'node:path';
import { Command, CommanderError } from 'commander';
import { isQuarantineOn, type Policy } from './policy.js';
import type { ClusterChoice } from '../kube/kubeconfig.js';
import type { CertificateFiles } from '../runtime/certificates/files.js';
import type { Address } from '../runtime/listener.js';
import type { LogLevel } from '../runtime/log.js';
import type { WebhookOptions } from '../webhook/options.js';
import { UsageError } from './usage-error.js';
import { defineFlags, type Flags, IGNORED_GROUP } from './flags.js';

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
  probeServer?: { address: Address };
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
  const flags = command.opts<Flags>();
  const policy = policyOf(flags);
  const probes = flags.healthProbeBindAddress;
  const metrics = flags.metricsBindAddress;
  const webhooks = flags.webhookBindAddress ?? (inCluster ? { port: WEBHOOK_PORT } : 'off');
  if (flags.webhooksOnly && webhooks === 'off')
    throw new UsageError(
      '--webhooks-only leaves nothing to do while the webhooks are off. Pass --webhook-bind-address=:9443.',
    );
  return {
    cluster: { kubeconfig: flags.kubeconfig, context: flags.context },
    rateLimit: { qps: flags.kubeApiQps, burst: flags.kubeApiBurst },
    policy,
    storesFailures: flags.recordFailures || isQuarantineOn(policy),
    webhook: {
      shapeFromSelector: policy.shapeFromSelector,
      healthAffinity: flags.defaultSliceHealthNodeAffinity,
      preferWarmSlices: flags.addPreferredNodeAffinity,
      avoidHandMadeSlices: flags.avoidHandMadeSlices,
    },
    webhooksOnly: flags.webhooksOnly,
    leaderElect: flags.leaderElect,
    leaderElectionNamespace: flags.leaderElectionNamespace || undefined,
    probeServer: probes === 'off' ? undefined : { address: probes },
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
    ignoredFlags: command.options
      .filter((option) => option.helpGroupHeading === IGNORED_GROUP)
      .filter((option) => option.attributeName() in flags)
      .map((option) => `--${option.name()}`),
  };
}

function policyOf(flags: Flags): Policy {
  return {
    activationTimeoutMs: flags.activationTimeout,
    creationFailureTimeoutMs: flags.creationFailureTimeout,
    retryDelayMs: flags.retryDelayOnSliceFailure,
    maxRetries: flags.maxRetries,
    unknownHealthGraceMs: flags.unknownHealthGrace,
    podStartGraceMs: flags.podStartGrace,
    deadHostGraceMs: flags.deadHostGrace,
    drainTimeoutMs: flags.drainTimeout,
    repairTimeoutMs: flags.repairTimeout,
    moveFailedSlices: flags.featureGates.MoveFailedSlices,
    keepQueuePosition: flags.keepQueuePosition,
    reportAnnotations: flags.reportWorkloadAnnotations,
    reuseSlices: flags.reuseSlices,
    idleSliceTtlMs: flags.idleSliceTtl,
    quarantineAfter: flags.quarantineAfter,
    quarantineAfterRunFailures: flags.quarantineAfterRunFailures,
    quarantineDurationMs: flags.quarantineDuration,
    maxQuarantineDurationMs: flags.maxQuarantineDuration,
    failureWindowMs: flags.failureWindow,
    maxProbes: flags.maxProbes,
    probeTimeoutMs: flags.probeTimeout,
    drainOnMaintenance: flags.drainOnMaintenance,
    avoidHandMadeSlices: flags.avoidHandMadeSlices,
    gkeSideRetry: flags.featureGates.UseRetryMechanismForSliceCreation,
    failOnUntoleratedDegraded: flags.featureGates.FailOnUntoleratedDegradedSlice,
    shapeFromSelector: flags.featureGates.TopologyFromNodeSelectorOrAffinity,
  };
}

function certificateFilesOf(
  flags: Flags,
  server: 'webhook' | 'metrics',
): CertificateFiles | undefined {
  const folder = flags[`${server}CertPath`];
  if (!folder) return undefined;
  return {
    cert: join(folder, flags[`${server}CertName`]),
    key: join(folder, flags[`${server}CertKey`]),
  };
}
