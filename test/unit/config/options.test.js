import { expect, test } from '@jest/globals';
import { DEFAULT_POLICY } from '../../../src/config/policy.js';
import { parseRunArguments } from '../../../src/config/options.js';
import { UsageError } from '../../../src/config/usage-error.js';
import { permissionsFor } from '../../../src/manager/permissions.js';
import { GUIDE_ARGUMENTS } from '../../support/google-install.js';

const parse = (...args) => parseRunArguments(args, false);

test('with no flag, only the health endpoints are served and the policy is the default', () => {
  expect(parse()).toEqual({
    cluster: {},
    rateLimit: { qps: 0, burst: 0 },
    policy: DEFAULT_POLICY,
    webhook: {
      shapeFromSelector: true,
      healthAffinity: 'HEALTHY_AND_DEGRADED',
      preferWarmSlices: false,
      avoidHandMadeSlices: false,
    },
    storesFailures: false,
    webhooksOnly: false,
    leaderElect: false,
    healthServer: { address: { port: 8081 } },
    logLevel: 'info',
    ignoredFlags: [],
  });
});

test('webhooks are served by default in a pod alone', () => {
  expect(parseRunArguments([], true).webhookServer).toEqual({ address: { port: 9443 } });
  expect(parseRunArguments(['--webhook-bind-address=0'], true).webhookServer).toBeUndefined();
});

test.each([[[]], [['run']], [['/manager']], [['slicegate', 'run']]])(
  "the arguments of GKE's guide are read after %j",
  (command) => {
    expect(parse(...command, ...GUIDE_ARGUMENTS)).toMatchObject({
      policy: {
        ...DEFAULT_POLICY,
        activationTimeoutMs: 3_600_000,
        gkeSideRetry: true,
        reuseSlices: true,
      },
      webhook: { preferWarmSlices: true },
      rateLimit: { qps: 100, burst: 200 },
      leaderElect: true,
      metricsServer: { address: { port: 8443 }, secure: true },
      logLevel: 'debug',
    });
  },
);

test('every policy flag reaches its own field', () => {
  const options = parse(
    ...['--activation-timeout=1s', '--retry-delay-on-slice-failure=2s', '--max-retries=3'],
    ...['--unknown-health-grace=4s', '--drain-timeout=5s', '--idle-slice-ttl=6s'],
    ...['--quarantine-after=7', '--quarantine-duration=8s', '--reuse-slices'],
    ...['--quarantine-after-run-failures=9', '--max-quarantine-duration=10s', '--max-probes=11'],
    ...['--probe-timeout=12s', '--failure-window=13s', '--creation-failure-timeout=14s'],
    ...['--pod-start-grace=15s', '--repair-timeout=16s', '--keep-queue-position'],
    ...['--dead-host-grace=17s', '--drain-on-maintenance', '--avoid-hand-made-slices'],
    ...['--taint-failed-partitions', '--form-replacements'],
    '--feature-gates=MoveFailedSlices=true',
    '--report-workload-annotations=false',
    '--feature-gates=FailOnUntoleratedDegradedSlice=true, UseRetryMechanismForSliceCreation=true',
    '--feature-gates=TopologyFromNodeSelectorOrAffinity=false',
    '--default-slice-health-node-affinity=healthy',
  );
  expect(options.policy).toEqual({
    activationTimeoutMs: 1000,
    retryDelayMs: 2000,
    maxRetries: 3,
    unknownHealthGraceMs: 4000,
    drainTimeoutMs: 5000,
    idleSliceTtlMs: 6000,
    quarantineAfter: 7,
    quarantineDurationMs: 8000,
    quarantineAfterRunFailures: 9,
    maxQuarantineDurationMs: 10_000,
    maxProbes: 11,
    probeTimeoutMs: 12_000,
    drainOnMaintenance: true,
    avoidHandMadeSlices: true,
    taintFailedPartitions: true,
    formReplacements: true,
    failureWindowMs: 13_000,
    creationFailureTimeoutMs: 14_000,
    podStartGraceMs: 15_000,
    deadHostGraceMs: 17_000,
    repairTimeoutMs: 16_000,
    keepQueuePosition: true,
    moveFailedSlices: true,
    reuseSlices: true,
    reportAnnotations: false,
    gkeSideRetry: true,
    failOnUntoleratedDegraded: true,
    shapeFromSelector: false,
  });
  expect(options.webhook).toMatchObject({ shapeFromSelector: false, healthAffinity: 'HEALTHY' });
});

test.each([
  [['--leader-elect'], true],
  [['-leader-elect'], true],
  [['--leader-elect', '--reuse-slices=false'], true],
  [['--leader-elect', '-reuse-slices=false'], true],
  [['--leader-elect=T'], true],
  [['--leader-elect=false'], false],
  [['--leader-elect', 'false'], false],
  [['-leader-elect=0'], false],
])('%j sets the boolean to %s', (args, expected) => {
  expect(parse(...args).leaderElect).toBe(expected);
});

test.each([
  ['90s', 90_000],
  ['1h30m', 5_400_000],
  ['1.5h', 5_400_000],
  ['.5s', 500],
  ['250ms', 250],
  ['1m500ms', 60_500],
  ['2000µs', 2],
  ['0', 0],
])('the duration %s is %d ms', (text, ms) => {
  expect(parse('--drain-timeout', text).policy.drainTimeoutMs).toBe(ms);
});

test.each([
  ['127.0.0.1:0', { host: '127.0.0.1', port: 0 }],
  ['[::1]:8443', { host: '::1', port: 8443 }],
  ['localhost:80', { host: 'localhost', port: 80 }],
])('the address %s is read', (text, address) => {
  expect(parse(`--metrics-bind-address=${text}`).metricsServer.address).toEqual(address);
});

test('certificate files are found under their path', () => {
  const options = parse(
    ...['--webhook-bind-address=:1', '--webhook-cert-path=/w', '--webhook-cert-key=k.pem'],
    ...['--metrics-bind-address=:2', '--metrics-cert-path=/m', '--metrics-cert-name=c.pem'],
  );
  expect(options.webhookServer.certificateFiles).toEqual({ cert: '/w/tls.crt', key: '/w/k.pem' });
  expect(options.metricsServer.certificateFiles).toEqual({ cert: '/m/c.pem', key: '/m/tls.key' });
});

test("--log-level wins over Google's name for it, and its other flags are noted as ignored", () => {
  expect(parse('--zap-log-level=error').logLevel).toBe('error');
  expect(parse('--log-level=warn', '--zap-log-level=3').logLevel).toBe('warn');
  expect(
    parse('--zap-devel', '--zap-encoder=console', '--enable-http2=false').ignoredFlags,
  ).toEqual(['--enable-http2', '--zap-devel', '--zap-encoder']);
});

test.each(['--record-failures', '--quarantine-after=1', '--quarantine-after-run-failures=1'])(
  '%s has failures stored',
  (arg) => expect(parse(arg).storesFailures).toBe(true),
);

test("--webhooks-only needs only the permissions for the webhooks' certificate", () => {
  const options = parseRunArguments(['--webhooks-only', '--leader-elect', '--record-failures']);
  const { required, optional } = permissionsFor(options, 'ns');
  expect(new Set([...required, ...optional].map(({ resource }) => resource.plural))).toEqual(
    new Set(['secrets', 'mutatingwebhookconfigurations']),
  );
});

test('a negative rate is no limit, as in Go', () => {
  expect(parse('--kube-api-qps', '-1').rateLimit.qps).toBe(0);
});

test.each([
  ['--no-such-flag', /--no-such-flag/],
  ['--feature-gates=Turbo=true', /Turbo is no gate/],
  ['--feature-gates=constructor=true', /constructor is no gate/],
  ['--feature-gates=FailOnUntoleratedDegradedSlice', /FailOnUntoleratedDegradedSlice=true/],
  ['--feature-gates=FailOnUntoleratedDegradedSlice=yes', /true or false/],
  ['--reuse-slices=yes', /--reuse-slices.*true or false/],
  ...['10', '1d', '1M', '1m foo', '-5s', '', 's', '1e3s'].map((text) => [
    `--drain-timeout=${text}`,
    /--drain-timeout.*such as 90s/,
  ]),
  ['--drain-timeout=9999999h', /292 years/],
  ['--activation-timeout=0', /--activation-timeout.*above 0/],
  ['--max-retries=1.5', /--max-retries.*whole number/],
  ['--quarantine-after=-1', /--quarantine-after/],
  ['--kube-api-qps=fast', /--kube-api-qps/],
  ['--metrics-bind-address=8443', /--metrics-bind-address.*:PORT/],
  ['--metrics-bind-address=:70000', /--metrics-bind-address/],
  ['--leader-election-namespace=a/b', /--leader-election-namespace/],
  ['--default-slice-health-node-affinity=ANY', /HEALTHY, HEALTHY_AND_DEGRADED/],
  ['--webhooks-only', /--webhooks-only.*--webhook-bind-address/],
  ['--failure-window=0', /--failure-window.*above 0/],
  ['--log-level=loud', /--log-level/],
])('%s is a usage error that names it', (arg, message) => {
  expect(() => parse(arg)).toThrow(UsageError);
  expect(() => parse(arg)).toThrow(message);
});
