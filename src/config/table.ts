import { row, type Row } from './row.js';
import * as kinds from './values.js';

// Every option of `slicegate run`: its name in the code, flag, kind of value, default and scopes.
// Run `npm run generate` after an edit. The order is that of the help and of a SlicePolicy's fields.

const { ADDRESS, BOOLEAN, COUNT, DURATION, GATE, POSITIVE_DURATION, text } = kinds;
const HEALTH_AFFINITY = kinds.choice('states', ['HEALTHY', 'HEALTHY_AND_DEGRADED']);
const CERTIFICATE_FOLDER = {
  help: 'serve the certificate in this folder, reloading it when it changes',
  otherwise: 'one is made and renewed',
  page: 'deployment.md#certificates',
};

const CLUSTER = {
  kubeconfig: {
    ...row('--kubeconfig', text('file'), undefined, 'wiring'),
    help: "the cluster's kubeconfig",
    otherwise: "the first of KUBECONFIG, the pod's ServiceAccount and ~/.kube/config",
  },
  context: {
    ...row('--context', text('name'), undefined, 'wiring'),
    help: 'the context in that kubeconfig',
    otherwise: 'the current one',
  },
  qps: {
    ...row('--kube-api-qps', kinds.RATE, '0', 'process'),
    help: 'API requests a second; 0 is no limit. The Lease, the certificate and scrapes are exempt',
  },
  burst: {
    ...row('--kube-api-burst', COUNT, '0', 'process'),
    help: "requests that may go at once under that limit; 0 is one second's worth",
  },
  leaderElect: {
    ...row('--leader-elect', BOOLEAN, 'false', 'wiring'),
    help: 'write only while holding the Lease; needed with more than one replica',
    page: 'deployment.md#replicas',
  },
  leaderElectionNamespace: {
    ...row('--leader-election-namespace', kinds.NAMESPACE, undefined, 'wiring'),
    help: "where the Lease is. Outside a pod the default is the namespace of the webhooks' Service, or else slice-controller-system, or the context's if that does not exist",
    otherwise: "the pod's",
  },
};

const VERDICTS = {
  activationTimeoutMs: {
    ...row('--activation-timeout', POSITIVE_DURATION, '3m', 'queue'),
    help: 'how long Slices may take to form before Retry',
  },
  creationFailureTimeoutMs: {
    ...row('--creation-failure-timeout', POSITIVE_DURATION, undefined, 'queue'),
    help: 'how long a Slice may stay SliceCreationFailed while GKE tries again, before it has failed to form',
    otherwise: 'the activation timeout',
  },
  retryDelayMs: {
    ...row('--retry-delay-on-slice-failure', DURATION, '10s', 'queue'),
    help: 'the wait at a second failure in a row, doubling up to 5m. There is none after a first failure, or when a running job fails',
  },
  maxRetries: {
    ...row('--max-retries', COUNT, '0', 'queue'),
    help: 'failures in a row after which Retry becomes Rejected; 0 is no limit. A Rejected Workload cannot be reactivated',
  },
  unknownHealthGraceMs: {
    ...row('--unknown-health-grace', DURATION, '5m', 'queue'),
    help: "how long a job keeps running while its Slice's health is unknown",
  },
  podStartGraceMs: {
    ...row('--pod-start-grace', DURATION, '2m', 'queue'),
    help: "how long a running job's pod may be missing, or wait for an assigned node that cannot take it",
  },
  deadHostGraceMs: {
    ...row('--dead-host-grace', DURATION, '0', 'queue'),
    help: 'how long a Node is silent before its terminating TPU pods are forced out; 0 is off',
    page: '../concepts/dead-hosts.md#removing-the-pod',
  },
  drainTimeoutMs: {
    ...row('--drain-timeout', DURATION, '10m', 'queue'),
    help: 'how long a released Slice waits for its pods to end',
  },
  reportAnnotations: {
    ...row('--report-workload-annotations', BOOLEAN, 'true', 'queue'),
    help: 'record Slice names and revisions on each Workload. When it is off, they are removed',
  },
  repairTimeoutMs: {
    ...row('--repair-timeout', DURATION, '10m', 'queue'),
    help: 'how long the repair of a failed Slice may take before Retry; 0 turns repair off',
  },
  gkeSideRetry: {
    ...row('UseRetryMechanismForSliceCreation', GATE, 'false', 'fleet'),
    help: 'ask GKE to keep trying after SliceCreationFailed',
  },
  failOnUntoleratedDegraded: {
    ...row('FailOnUntoleratedDegradedSlice', GATE, 'false', 'fleet'),
    help: 'count a degraded Slice as failed for pods that select only HEALTHY',
  },
  shapeFromSelector: {
    ...row('TopologyFromNodeSelectorOrAffinity', GATE, 'true', 'fleet', 'webhook'),
    help: 'with no shape annotation, take the shape from a partition label in the selector or required affinity',
  },
  moveFailedSlices: {
    ...row('MoveFailedSlices', GATE, 'false', 'queue'),
    help: 'let a repair move a Slice to spare partitions',
  },
  keepQueuePosition: {
    ...row('--keep-queue-position', BOOLEAN, 'false', 'queue'),
    help: 'after a hardware failure, place a job again ahead of the equal-priority jobs that were behind it',
  },
};

const FLEET = {
  reuseSlices: {
    ...row('--reuse-slices', BOOLEAN, 'false', 'queue'),
    help: 'keep a released Slice for the next job that wants it, and claim idle ones. When it is off, idle Slices are deleted',
  },
  idleSliceTtlMs: {
    ...row('--idle-slice-ttl', DURATION, '30m', 'queue'),
    help: 'how long an idle Slice is kept',
  },
  formReplacements: {
    ...row('--form-replacements', BOOLEAN, 'false', 'fleet'),
    help: 'with reuse, form an idle Slice on a spare partition while a job waits for its old pods to stop',
    page: '../concepts/reuse-and-quarantine.md#replacements',
  },
  taintFailedPartitions: {
    ...row('--taint-failed-partitions', BOOLEAN, 'false', 'fleet'),
    help: 'taint a partition for 30 s if GKE blames it or a Slice fails to form on it alone, so that the job goes elsewhere at once',
    page: '../concepts/dead-hosts.md#keeping-off-the-broken-partition',
  },
  quarantineAfter: {
    ...row('--quarantine-after', COUNT, '0', 'fleet'),
    help: "Slices in a row that fail to form before a partition's nodes are tainted; 0 is off",
  },
  quarantineAfterRunFailures: {
    ...row('--quarantine-after-run-failures', COUNT, '0', 'fleet'),
    help: 'the same for Slices that fail after they have formed, within the failure window; 0 is off',
  },
  quarantineDurationMs: {
    ...row('--quarantine-duration', POSITIVE_DURATION, '30m', 'fleet'),
    help: 'how long that taint stays the first time',
  },
  maxQuarantineDurationMs: {
    ...row('--max-quarantine-duration', DURATION, '0', 'fleet'),
    help: 'a quarantine that recurs doubles up to this; with 0 it never grows',
  },
  maxProbes: {
    ...row('--max-probes', COUNT, '0', 'fleet'),
    help: 'suspect cubes that are held and probed at a time; 0 quarantines every suspect instead',
  },
  probeTimeoutMs: {
    ...row('--probe-timeout', POSITIVE_DURATION, '5m', 'fleet'),
    help: "how long a probe's Slice may take to form, if the activation timeout is not shorter",
  },
  drainOnMaintenance: {
    ...row('--drain-on-maintenance', BOOLEAN, 'false', 'fleet'),
    help: 'empty a partition when GKE starts maintenance on one of its nodes',
    page: 'cubes.md#gkes-maintenance',
  },
  avoidHandMadeSlices: {
    ...row('--avoid-hand-made-slices', BOOLEAN, 'false', 'fleet', 'webhook'),
    help: 'keep queued jobs off the nodes of Slices that were made by hand',
    page: 'cubes.md#hand-made-slices',
  },
  recordFailures: {
    ...row('--record-failures', BOOLEAN, 'false', 'process'),
    help: "store each partition's failures in the cluster, even with quarantine off",
  },
  failureWindowMs: {
    ...row('--failure-window', POSITIVE_DURATION, '24h', 'fleet'),
    help: 'how long a failure is remembered',
  },
};

const WEBHOOKS = {
  webhooksOnly: {
    ...row('--webhooks-only', BOOLEAN, 'false', 'process'),
    help: 'serve the webhooks and reconcile nothing, as on a MultiKueue manager cluster. It needs no Slice API, and fills no cache',
  },
  webhookAddress: {
    ...row('--webhook-bind-address', ADDRESS, undefined, 'wiring'),
    help: 'where webhooks are served',
    otherwise: ':9443 in a pod, else 0',
  },
  healthAffinity: {
    ...row(
      '--default-slice-health-node-affinity',
      HEALTH_AFFINITY,
      'HEALTHY_AND_DEGRADED',
      'webhook',
    ),
    help: 'the partitions that pods may land on: HEALTHY or HEALTHY_AND_DEGRADED',
  },
  preferWarmSlices: {
    ...row('--add-preferred-node-affinity', BOOLEAN, 'false', 'webhook'),
    help: 'steer jobs to formed Slices of their shape. Kueue heeds it from v0.18, with its gate TASRespectNodeAffinityPreferred',
  },
  webhookCertPath: {
    ...row('--webhook-cert-path', text('dir'), undefined, 'wiring'),
    ...CERTIFICATE_FOLDER,
  },
  webhookCertName: {
    ...row('--webhook-cert-name', text('file'), 'tls.crt', 'wiring'),
    help: 'the certificate in that folder',
  },
  webhookCertKey: {
    ...row('--webhook-cert-key', text('file'), 'tls.key', 'wiring'),
    help: 'the key in that folder',
  },
};

const MONITORING = {
  healthAddress: {
    ...row('--health-probe-bind-address', ADDRESS, ':8081', 'wiring'),
    help: 'where /healthz and /readyz are served',
  },
  metricsAddress: {
    ...row('--metrics-bind-address', ADDRESS, '0', 'wiring'),
    help: 'where /metrics is served',
    page: 'metrics.md',
  },
  metricsSecure: {
    ...row('--metrics-secure', BOOLEAN, 'true', 'wiring'),
    help: 'serve metrics by HTTPS, and only to callers who may get /metrics',
  },
  metricsCertPath: {
    ...row('--metrics-cert-path', text('dir'), undefined, 'wiring'),
    ...CERTIFICATE_FOLDER,
  },
  metricsCertName: {
    ...row('--metrics-cert-name', text('file'), 'tls.crt', 'wiring'),
    help: 'the certificate in that folder',
  },
  metricsCertKey: {
    ...row('--metrics-cert-key', text('file'), 'tls.key', 'wiring'),
    help: 'the key in that folder',
  },
  logLevel: {
    ...row('--log-level', kinds.choice('level', kinds.LOG_LEVELS), undefined, 'process'),
    help: `one of ${kinds.LOG_LEVELS.join(', ')}. The log is one JSON object a line, on standard output`,
    otherwise: 'info',
  },
  zapLogLevel: {
    ...row('--zap-log-level', kinds.ZAP_LEVEL, undefined, 'wiring'),
    help: "Google's name for --log-level, which wins over it; a number above 0 is debug",
  },
};

function ignored(flag: string, kind: kinds.ValueKind, help: string): Row {
  return { ...row(flag, kind, undefined, 'wiring'), help };
}

export const IGNORED = [
  ignored('--enable-http2', BOOLEAN, 'the servers speak HTTP/1.1'),
  ignored('--zap-devel', BOOLEAN, 'the log is always JSON'),
  ignored('--zap-encoder', text('name'), 'the log is always JSON'),
  ignored('--zap-stacktrace-level', text('level'), 'only a bug is logged with a stack'),
  ignored('--zap-time-encoding', text('name'), 'times are always RFC 3339'),
];

export const OPTIONS = { ...CLUSTER, ...VERDICTS, ...FLEET, ...WEBHOOKS, ...MONITORING };

/** The rows under each heading of the help and of the flags page. */
export const GROUPS: Record<string, Row[]> = {
  Cluster: Object.values(CLUSTER),
  Verdicts: Object.values(VERDICTS),
  'Reuse and quarantine': Object.values(FLEET),
  Webhooks: Object.values(WEBHOOKS),
  'Health, metrics and log': Object.values(MONITORING),
  "Accepted and ignored, so that Google's arguments work": IGNORED,
};
