import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { run } from '../../src/sandbox/process.js';
import { scratchDirectory } from '../../src/sandbox/scratch-directory.js';
import { alertGroups, alertRules, dashboardQueries } from '../support/monitoring.js';
import { prometheusProgram } from '../support/prometheus.js';

const DAY = 86_400;

/** `series` have a sample a minute. `firing` and `quiet` are minutes at which the alert is judged. */
const CASES = {
  SlicegateNoLeader: {
    'every replica stands by': {
      series: { 'slicegate_leader{pod="a"}': '1x4 0x10', 'slicegate_leader{pod="b"}': '0x15' },
      quiet: [4, 6],
      firing: [7],
    },
    'no replica is left to scrape': {
      series: { 'slicegate_leader{pod="a"}': '1x4 stale' },
      quiet: [4],
      firing: [7],
    },
    'a failover': {
      series: { 'slicegate_leader{pod="a"}': '1x4 stale', 'slicegate_leader{pod="b"}': '0x5 1x9' },
      quiet: [5, 6, 7, 15],
    },
  },
  SlicegateWorkloadLongPending: {
    'a wait that ends after 20 minutes': {
      series: {
        'slicegate_longest_wait_seconds{pod="a"}': '0+60x20 0',
        'slicegate_longest_wait_seconds{pod="b"}': '0x21',
      },
      quiet: [15, 21],
      firing: [17],
    },
  },
  SlicegateSliceStuckDeleting: {
    'a deletion that ends after 15 minutes': {
      series: { slicegate_longest_slice_deletion_seconds: '0+60x15 0' },
      quiet: [10, 16],
      firing: [12],
    },
  },
  SlicegateRepeatedFailures: {
    'one job fails three times in a row': {
      series: { slicegate_most_failures_in_a_row: '1 2 2 3 3 0' },
      quiet: [2, 5],
      firing: [4],
    },
    'a failure a minute': {
      series: { 'slicegate_workload_failures_total{reason="RuntimeFailure"}': '0+1x15 15x40' },
      quiet: [5, 50],
      firing: [15],
    },
  },
  SlicegatePodsMissing: {
    'one cause lasts, and another passes': {
      series: {
        'slicegate_workloads_missing_pods{pod="a",reason="NotCreated"}': '0 1x14 0',
        'slicegate_workloads_missing_pods{pod="b",reason="NotCreated"}': '0x16',
        'slicegate_workloads_missing_pods{pod="a",reason="NodeUnusable"}': '0x9 1 1 1 0x3',
      },
      quiet: [10, 16],
      firing: [11],
      labels: { reason: 'NotCreated' },
    },
  },
  SlicegatePodOnDeadHost: {
    'a pod that is removed by hand after five minutes': {
      series: { slicegate_workloads_stuck_on_dead_hosts: '0 1x4 0' },
      quiet: [2, 6],
      firing: [3],
    },
  },
  SlicegateWatchBroken: {
    'one replica loses one watch': {
      series: {
        'slicegate_cache_synced{pod="a",resource="slices"}': '1 0x10',
        'slicegate_cache_synced{pod="b",resource="slices"}': '1x11',
        'slicegate_cache_synced{pod="a",resource="nodes"}': '1x11',
      },
      quiet: [4],
      firing: [6],
      labels: { resource: 'slices' },
    },
  },
  SlicegateCertificateExpiring: {
    'a certificate that is renewed late': {
      series: {
        'slicegate_certificate_expiry_timestamp_seconds{server="webhook"}': `${6 * DAY}x12 ${365 * DAY}`,
        'slicegate_certificate_expiry_timestamp_seconds{server="metrics"}': `${8 * DAY}x13`,
      },
      quiet: [13],
      firing: [11],
      labels: { server: 'webhook' },
    },
  },
};

let program;
let scratch;

beforeAll(async () => {
  program = await prometheusProgram('promtool');
  scratch = await scratchDirectory();
  write('alerts.yaml', { groups: alertGroups() });
});
afterAll(() => scratch?.remove());

function write(name, content) {
  writeFileSync(join(scratch.path, name), stringify(content));
  return name;
}

async function expectSuccess(...args) {
  const { code, stdout, stderr } = await run(program, args, { cwd: scratch.path });
  expect(stdout + stderr).toMatch(/^\s*SUCCESS/m);
  expect(code).toBe(0);
}

test('the rules are valid, and each has a case below', async () => {
  await expectSuccess('check', 'rules', 'alerts.yaml');
  expect(alertRules().map(({ alert }) => alert)).toEqual(Object.keys(CASES));
});

describe.each(Object.entries(CASES))('%s', (alertname, cases) => {
  test.each(Object.entries(cases))('%s', async (_, { series, quiet, firing = [], labels }) => {
    const rule = alertRules().find(({ alert }) => alert === alertname);
    const summary = rule.annotations.summary.replace(
      /\{\{ \$labels\.(\w+) \}\}/,
      (_, label) => labels[label],
    );
    const alert = {
      exp_labels: { ...rule.labels, ...labels },
      exp_annotations: { ...rule.annotations, summary },
    };
    const at = (alerts) => (minute) => ({ eval_time: `${minute}m`, alertname, exp_alerts: alerts });
    const scenario = {
      interval: '1m',
      input_series: Object.entries(series).map(([name, values]) => ({ series: name, values })),
      alert_rule_test: [...quiet.map(at([])), ...firing.map(at([alert]))],
    };
    const file = write('case.yaml', { rule_files: ['alerts.yaml'], tests: [scenario] });
    await expectSuccess('test', 'rules', file);
  });
});

test("the dashboard's queries are valid", async () => {
  const rules = dashboardQueries().map((expr, at) => ({ record: `query:${at}`, expr }));
  expect(rules.length).toBeGreaterThan(10);
  await expectSuccess(
    'check',
    'rules',
    write('queries.yaml', { groups: [{ name: 'all', rules }] }),
  );
});
