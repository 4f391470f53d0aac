import { type Command, Option } from 'commander';
import { DEFAULT_POLICY } from './policy.js';
import type { Address } from '../runtime/listener.js';
import type { LogLevel } from '../runtime/log.js';
import { formatDuration } from '../text/wording.js';
import {
  addressValue,
  booleanValue,
  choiceValue,
  countValue,
  durationValue,
  gatesValue,
  LOG_LEVELS,
  namespaceValue,
  positiveDurationValue,
  rateValue,
  zapLevelValue,
} from './values.js';

const DEFAULT_GATES = {
  UseRetryMechanismForSliceCreation: DEFAULT_POLICY.gkeSideRetry,
  FailOnUntoleratedDegradedSlice: DEFAULT_POLICY.failOnUntoleratedDegraded,
  TopologyFromNodeSelectorOrAffinity: DEFAULT_POLICY.shapeFromSelector,
  MoveFailedSlices: DEFAULT_POLICY.moveFailedSlices,
};
const HEALTH_AFFINITIES = ['HEALTHY', 'HEALTHY_AND_DEGRADED'] as const;

/** The values that commander gives the flags below. Durations are milliseconds. */
export interface Flags {
  kubeconfig?: string;
  context?: string;
  kubeApiQps: number;
  kubeApiBurst: number;
  activationTimeout: number;
  creationFailureTimeout?: number;
  retryDelayOnSliceFailure: number;
  maxRetries: number;
  unknownHealthGrace: number;
  podStartGrace: number;
  deadHostGrace: number;
  drainTimeout: number;
  repairTimeout: number;
  keepQueuePosition: boolean;
  reportWorkloadAnnotations: boolean;
  featureGates: typeof DEFAULT_GATES;
  reuseSlices: boolean;
  idleSliceTtl: number;
  quarantineAfter: number;
  quarantineAfterRunFailures: number;
  quarantineDuration: number;
  maxQuarantineDuration: number;
  recordFailures: boolean;
  failureWindow: number;
  maxProbes: number;
  probeTimeout: number;
  drainOnMaintenance: boolean;
  avoidHandMadeSlices: boolean;
  webhooksOnly: boolean;
  webhookBindAddress?: Address | 'off';
  defaultSliceHealthNodeAffinity: (typeof HEALTH_AFFINITIES)[number];
  addPreferredNodeAffinity: boolean;
  webhookCertPath?: string;
  webhookCertName: string;
  webhookCertKey: string;
  leaderElect: boolean;
  leaderElectionNamespace?: string;
  healthProbeBindAddress: Address | 'off';
  metricsBindAddress: Address | 'off';
  metricsSecure: boolean;
  metricsCertPath?: string;
  metricsCertName: string;
  metricsCertKey: string;
  logLevel?: LogLevel;
  zapLogLevel?: LogLevel;
}

export const IGNORED_GROUP = "Accepted and ignored, so that Google's arguments work:";

function flag<T>(usage: string, help: string, read?: (text: string) => T, unset?: string): Option {
  const option = new Option(usage, help);
  if (read) option.argParser(read);
  return unset === undefined ? option : option.default(read ? read(unset) : unset, unset);
}

function toggle(name: string, help: string, unset?: boolean): Option {
  return flag(`${name} [bool]`, help, booleanValue, unset?.toString()).preset('true');
}

function duration(name: string, help: string, unsetMs: number, read = durationValue): Option {
  return flag(`${name} <duration>`, help, read, formatDuration(unsetMs));
}

function certificateFlags(server: 'webhook' | 'metrics'): Option[] {
  return [
    flag(
      `--${server}-cert-path <dir>`,
      'serve the certificate in this folder, reloading it when it changes; without it, one is made and renewed',
    ),
    flag(`--${server}-cert-name <file>`, 'the certificate in that folder', undefined, 'tls.crt'),
    flag(`--${server}-cert-key <file>`, 'the key in that folder', undefined, 'tls.key'),
  ];
}

function clusterFlags(): Option[] {
  return [
    flag('--kubeconfig <file>', "else KUBECONFIG, the pod's ServiceAccount, or ~/.kube/config"),
    flag('--context <name>', "else the kubeconfig's current context"),
    flag('--kube-api-qps <rate>', 'API requests a second; 0 is no limit', rateValue, '0'),
    flag(
      '--kube-api-burst <count>',
      "requests that may go at once under that limit; 0 is one second's worth",
      countValue,
      '0',
    ),
    toggle('--leader-elect', 'write only while holding the Lease; needed with replicas', false),
    flag(
      '--leader-election-namespace <name>',
      "where the Lease is; else the controller's own namespace",
      namespaceValue,
    ),
  ];
}

function verdictFlags(): Option[] {
  const gates = Object.entries(DEFAULT_GATES).map(([gate, on]) => `${gate}=${on}`);
  return [
    duration(
      '--activation-timeout',
      'how long Slices may take to form before Retry',
      DEFAULT_POLICY.activationTimeoutMs,
      positiveDurationValue,
    ),
    flag(
      '--creation-failure-timeout <duration>',
      'how long a Slice may stay SliceCreationFailed while GKE tries again (default: the activation timeout)',
      positiveDurationValue,
    ),
    duration(
      '--retry-delay-on-slice-failure',
      'the wait at a second failure in a row, doubling up to 5m',
      DEFAULT_POLICY.retryDelayMs,
    ),
    flag(
      '--max-retries <count>',
      'failures in a row after which Retry becomes Rejected; 0 is no limit',
      countValue,
      String(DEFAULT_POLICY.maxRetries),
    ),
    duration(
      '--unknown-health-grace',
      "how long a job keeps running while its Slice's health is unknown",
      DEFAULT_POLICY.unknownHealthGraceMs,
    ),
    duration(
      '--pod-start-grace',
      'how long a pod may wait for an assigned node that cannot take it',
      DEFAULT_POLICY.podStartGraceMs,
    ),
    duration(
      '--dead-host-grace',
      'how long a Node is silent before its terminating TPU pods are forced out; 0 is off',
      DEFAULT_POLICY.deadHostGraceMs,
    ),
    duration(
      '--repair-timeout',
      'how long the repair of a failed Slice may take before Retry; 0 turns repair off',
      DEFAULT_POLICY.repairTimeoutMs,
    ),
    toggle(
      '--keep-queue-position',
      'after a hardware failure, place a job again ahead of those that were behind it',
      DEFAULT_POLICY.keepQueuePosition,
    ),
    duration(
      '--drain-timeout',
      'how long a released Slice waits for its pods to end',
      DEFAULT_POLICY.drainTimeoutMs,
    ),
    toggle(
      '--report-workload-annotations',
      'record Slice names and revisions on each Workload',
      DEFAULT_POLICY.reportAnnotations,
    ),
    new Option('--feature-gates <list>', 'Gate=true or Gate=false, separated by commas')
      .argParser(gatesValue<typeof DEFAULT_GATES>)
      .default(DEFAULT_GATES, gates.join(', ')),
  ];
}

function fleetFlags(): Option[] {
  return [
    toggle(
      '--reuse-slices',
      'keep a released Slice for the next job that wants it',
      DEFAULT_POLICY.reuseSlices,
    ),
    duration('--idle-slice-ttl', 'how long an idle Slice is kept', DEFAULT_POLICY.idleSliceTtlMs),
    flag(
      '--quarantine-after <count>',
      "failed Slices in a row after which a partition's nodes are tainted; 0 is off",
      countValue,
      String(DEFAULT_POLICY.quarantineAfter),
    ),
    flag(
      '--quarantine-after-run-failures <count>',
      'the same for Slices that fail after they have formed, within the failure window; 0 is off',
      countValue,
      String(DEFAULT_POLICY.quarantineAfterRunFailures),
    ),
    duration(
      '--quarantine-duration',
      'how long that taint stays the first time',
      DEFAULT_POLICY.quarantineDurationMs,
      positiveDurationValue,
    ),
    duration(
      '--max-quarantine-duration',
      'a quarantine that recurs doubles up to this; with 0 it never grows',
      DEFAULT_POLICY.maxQuarantineDurationMs,
    ),
    flag(
      '--max-probes <count>',
      'suspect cubes that are held and probed at a time; 0 quarantines every suspect instead',
      countValue,
      String(DEFAULT_POLICY.maxProbes),
    ),
    duration(
      '--probe-timeout',
      "how long a probe's Slice may take to form, if the activation timeout is not shorter",
      DEFAULT_POLICY.probeTimeoutMs,
      positiveDurationValue,
    ),
    toggle(
      '--drain-on-maintenance',
      'empty a partition when GKE starts maintenance on one of its nodes',
      false,
    ),
    toggle(
      '--avoid-hand-made-slices',
      'keep queued jobs off the nodes of Slices that were made by hand',
      false,
    ),
    toggle('--record-failures', "keep each partition's failures, even with quarantine off", false),
    duration(
      '--failure-window',
      'how long a failure is remembered',
      DEFAULT_POLICY.failureWindowMs,
      positiveDurationValue,
    ),
  ];
}

function webhookFlags(): Option[] {
  return [
    toggle(
      '--webhooks-only',
      'serve the webhooks and reconcile nothing, as on a MultiKueue manager cluster',
      false,
    ),
    flag(
      '--webhook-bind-address <address>',
      'where webhooks are served (default: :9443 in a pod, else 0)',
      addressValue,
    ),
    flag(
      '--default-slice-health-node-affinity <states>',
      `the partitions that pods may land on: ${HEALTH_AFFINITIES.join(' or ')}`,
      choiceValue(HEALTH_AFFINITIES),
      'HEALTHY_AND_DEGRADED',
    ),
    toggle('--add-preferred-node-affinity', 'steer jobs to formed Slices of their shape', false),
    ...certificateFlags('webhook'),
  ];
}

function monitoringFlags(): Option[] {
  return [
    flag(
      '--health-probe-bind-address <address>',
      'where /healthz and /readyz are served',
      addressValue,
      ':8081',
    ),
    flag('--metrics-bind-address <address>', 'where /metrics is served', addressValue, '0'),
    toggle('--metrics-secure', 'serve metrics by HTTPS, to callers who may get /metrics', true),
    ...certificateFlags('metrics'),
    flag(
      '--log-level <level>',
      `${LOG_LEVELS.join(', ')} (default: info)`,
      choiceValue(LOG_LEVELS),
    ),
    flag(
      '--zap-log-level <level>',
      "Google's name for --log-level, which wins over it; a number above 0 is debug",
      zapLevelValue,
    ),
  ];
}

function ignoredFlags(): Option[] {
  return [
    toggle('--enable-http2', 'the servers speak HTTP/1.1'),
    toggle('--zap-devel', 'the log is always JSON'),
    flag('--zap-encoder <name>', 'the log is always JSON'),
    flag('--zap-stacktrace-level <level>', 'only a bug is logged with a stack'),
    flag('--zap-time-encoding <name>', 'times are always RFC 3339'),
  ];
}

export function defineFlags(command: Command): Command {
  const groups = {
    'Cluster:': clusterFlags(),
    'Verdicts:': verdictFlags(),
    'Reuse and quarantine:': fleetFlags(),
    'Webhooks:': webhookFlags(),
    'Probes, metrics and log:': monitoringFlags(),
    [IGNORED_GROUP]: ignoredFlags(),
  };
  for (const [heading, options] of Object.entries(groups)) {
    for (const option of options) command.addOption(option.helpGroup(heading));
  }
  // Go reads `-flag` as `--flag`, so a Deployment of Google's controller may be written either way.
  const parseOptions = command.parseOptions.bind(command);
  command.parseOptions = (args) =>
    parseOptions(args.map((arg) => arg.replace(/^-(?=[a-z]{2})/, '--')));
  return command.configureHelp({
    // Commander would add `(preset: "true")` to every boolean.
    optionDescription: ({ description, defaultValueDescription: unset }) =>
      unset ? `${description} (default: ${unset})` : description,
    // Beside names this long, a column of descriptions would not fit a terminal.
    formatItem: (term, _width, description, help) =>
      `  ${term}\n${help.boxWrap(description, (help.helpWidth ?? 80) - 6).replace(/^/gm, '      ')}`,
  });
}
