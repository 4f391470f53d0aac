import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { issue } from '../../src/runtime/certificates/issue.js';
import { startCluster } from '../support/cluster.js';
import { freePort, startController } from '../support/controller.js';
import { alertRules, dashboardQueries, metricsIn, samplesIn } from '../support/monitoring.js';
import { ROOT } from '../support/paths.js';
import { startPrometheus } from '../support/prometheus.js';
import { requestTls } from '../support/tls.js';
import { eventually, until } from '../support/until.js';
import { createCheck, podSet, submit } from '../support/workloads.js';

let cluster;

beforeAll(async () => (cluster = await startCluster()));
afterAll(() => cluster?.stop());

async function startServing(...args) {
  const address = `127.0.0.1:${await freePort()}`;
  const controller = await startController(cluster, [`--metrics-bind-address=${address}`, ...args]);
  return { controller, address };
}

describe('by default', () => {
  let controller;
  let url;

  beforeAll(async () => {
    const serving = await startServing();
    controller = serving.controller;
    url = `https://${serving.address}/metrics`;
  });
  afterAll(() => controller?.stop());

  test('a caller needs a token that the API server knows', async () => {
    expect((await requestTls(url)).code).toBe(401);
    expect((await requestTls(url, { token: 'made-up' })).code).toBe(401);
    await expect(fetch(url.replace('https', 'http'))).rejects.toThrow();
  });

  test('a known caller needs the right to get /metrics', async () => {
    await cluster.kubectl(['create', 'serviceaccount', 'scraper']);
    const token = await cluster.serviceAccountToken('default', 'scraper');
    expect(await requestTls(url, { token })).toMatchObject({
      code: 403,
      body: 'system:serviceaccount:default:scraper may not get /metrics\n',
    });

    const create = (line) => cluster.kubectl(['create', ...line.split(' ')]);
    await create('clusterrole reader --verb=get --non-resource-url=/metrics');
    await create('clusterrolebinding reader --clusterrole=reader --group=system:serviceaccounts');
    await eventually(async () =>
      expect(samplesIn((await requestTls(url, { token })).body).slicegate_leader).toBe(1),
    );
    expect((await requestTls(`${url}/other`, { token })).code).toBe(404);
  });
});

test('both servers present the files under their path, and follow them', async () => {
  const folder = join(cluster.directory, 'certificates');
  mkdirSync(folder);
  const renew = async () => {
    const { authority, server } = await issue(['127.0.0.1'], Date.now());
    writeFileSync(join(folder, 'tls.crt'), server.cert);
    writeFileSync(join(folder, 'tls.key'), server.key);
    return authority.cert;
  };
  const webhooks = `127.0.0.1:${await freePort()}`;
  const firstAuthority = await renew();
  const { controller, address } = await startServing(
    `--metrics-cert-path=${folder}`,
    `--webhook-cert-path=${folder}`,
    `--webhook-bind-address=${webhooks}`,
  );
  const reachBoth = (ca) =>
    Promise.all([address, webhooks].map((server) => requestTls(`https://${server}/`, { ca })));
  await reachBoth(firstAuthority);
  const secondAuthority = await renew();
  await until('the new files are served', () => reachBoth(secondAuthority));
  await expect(reachBoth(firstAuthority)).rejects.toThrow(/certificate/);
  expect(await cluster.kubectl(['get', 'secrets', '-A', '-o', 'name'])).toBe('');
  await controller.stop();
});

// These tell one story, in order.
describe('with --metrics-secure=false', () => {
  let scrape;
  let gke;
  let cubes;
  let first;
  let odd;
  let controller;
  let prometheus;

  const shows = (expected) =>
    eventually(async () => {
      const samples = samplesIn(await scrape());
      const seen = Object.fromEntries(Object.keys(expected).map((key) => [key, samples[key]]));
      expect(seen).toEqual(expected);
      return samples;
    });
  const newWorkload = (name, shape = '4x4x4', count = 1) =>
    submit(cluster.api, { name, podSets: [podSet({ shape, count, tpus: 64 })] });
  const slices = (status, inUse) =>
    `tpu_ac_slices_status{status="${status}",is_reusable="true",in_use="${inUse}"}`;

  beforeAll(async () => {
    ({ cubes } = await cluster.addFleet({ cubes: 4, wholeCubeNodes: true }));
    await createCheck(cluster.api);
    gke = await cluster.startGke();
    const serving = await startServing(
      '--metrics-secure=false',
      '--webhook-bind-address=127.0.0.1:0',
      '--reuse-slices',
      '--quarantine-after=1',
    );
    controller = serving.controller;
    scrape = async () => (await fetch(`http://${serving.address}/metrics`)).text();
    prometheus = await startPrometheus(cluster, serving.address);
  });

  test('a Workload that waits shows its chips, and they add up over time', async () => {
    const form = gke.holdForming();
    first = await newWorkload('first');
    await first.reserve(cubes[0].nodes);
    const waiting = await shows({
      slicegate_waiting_chips: 64,
      'slicegate_workloads{state="Pending"}': 1,
      'tpu_ac_slices_created{is_reusable="true"}': 1,
      [slices('ACTIVATING', true)]: 1,
    });
    expect(waiting.slicegate_longest_wait_seconds).toBeGreaterThan(0);

    form();
    const ready = await shows({
      slicegate_waiting_chips: 0,
      slicegate_longest_wait_seconds: 0,
      'slicegate_workloads{state="Ready"}': 1,
      'tpu_ac_workload_processed{target_state="Ready"}': 1,
      tpu_ac_admission_time_count: 1,
      tpu_ac_slice_create_time_count: 1,
      [slices('ACTIVATING', true)]: undefined,
      [slices('ACTIVE', true)]: 1,
    });
    const waited = 'slicegate_waiting_chip_seconds_total';
    expect(ready[waited]).toBeGreaterThan(waiting[waited]);
    await shows({ [waited]: ready[waited] });
  });

  test('a Slice that goes idle, is reused and is then in the way is counted each time', async () => {
    await first.finish();
    await shows({ [slices('ACTIVE', false)]: 1 });
    const second = await (await newWorkload('second')).run(cubes[0].nodes);
    await shows({ tpu_ac_slices_reused: 1, tpu_ac_slice_create_time_count: 1 });
    await second.finish();
    await shows({ [slices('ACTIVE', false)]: 1 });

    const drain = gke.holdDraining();
    const wider = await newWorkload('wider', '4x4x8', 2);
    await wider.reserve([...cubes[0].nodes, ...cubes[1].nodes]);
    const draining = await shows({
      tpu_ac_slices_conflict: 1,
      tpu_ac_slices_deleted: 1,
      tpu_ac_slices_gc: 0,
      slicegate_waiting_chips: 128,
    });
    expect(draining.slicegate_longest_slice_deletion_seconds).toBeGreaterThan(0);
    drain();
    await wider.until('Ready');
    await shows({ tpu_ac_slice_delete_time_count: 1, slicegate_longest_slice_deletion_seconds: 0 });

    const [{ metadata }] = await wider.slices();
    await wider.finish();
    await wider.untilReleased();
    await gke.failSlice(metadata.name);
    await shows({ tpu_ac_slices_gc: 1, tpu_ac_slices_deleted: 2 });
  });

  test('a failure is counted, and its quarantine names the cube and the end', async () => {
    gke.failForming(cubes[2].id);
    const unlucky = await newWorkload('unlucky');
    await unlucky.reserve(cubes[2].nodes);
    await unlucky.until('Retry');
    await unlucky.requeue();
    // A Retry waits only so long for its taint.
    const end = await until('the cube is quarantined', async () => {
      const node = JSON.parse(await cluster.kubectl(['get', 'node', ...cubes[2].nodes, '-o=json']));
      return node.metadata.annotations['slicegate.dev/quarantined-until'];
    });
    await shows({
      'tpu_ac_workload_processed{target_state="Retry"}': 1,
      'slicegate_workload_failures_total{reason="RuntimeFailure"}': 1,
      slicegate_most_failures_in_a_row: 1,
      slicegate_quarantined_nodes: 1,
      'slicegate_quarantine_changes_total{change="tainted"}': 1,
      [`slicegate_quarantined_until_timestamp_seconds{cube="${cubes[2].id}"}`]:
        Date.parse(end) / 1000,
    });
  });

  test('a state that is new to us makes no new label value', async () => {
    odd = await (await newWorkload('odd')).run(cubes[3].nodes);
    await gke.setState((await odd.slices())[0].metadata.name, 'BRAND_NEW', '', 'True');
    await shows({ [slices('OTHER', true)]: 1 });
    expect(await scrape()).not.toMatch(/BRAND_NEW|unlucky|s-4x4x4/);
  });

  test("the chips' states add up to the fleet, and a scrape sends no request", async () => {
    const chips = (state, queue = '') =>
      `slicegate_chips{state="${state}",cluster_queue="${queue}"}`;
    const total = (samples, name) =>
      Object.entries(samples).reduce((sum, [key, n]) => sum + (key.startsWith(name) ? n : 0), 0);
    const samples = await shows({
      [chips('free')]: 128,
      [chips('unusable')]: 64,
      [chips('running', 'queue')]: 64,
    });
    expect(total(samples, 'slicegate_chips{')).toBe(256);
    const seconds = 'slicegate_chip_seconds_total{';
    await eventually(async () => {
      const before = samplesIn(await scrape());
      const after = samplesIn(await scrape());
      expect(total(after, seconds)).toBeGreaterThan(total(before, seconds));
      expect(total(after, 'rest_client_requests')).toBe(total(before, 'rest_client_requests'));
    });
  });

  test('every metric that the alerts and the dashboard use is exported', async () => {
    const exported = Object.keys(samplesIn(await scrape())).map((key) => key.split('{')[0]);
    const queries = [...alertRules().map(({ expr }) => expr), ...dashboardQueries()];
    const used = new Set(queries.flatMap(metricsIn));
    expect(used).toContain('tpu_ac_admission_time_bucket');
    expect([...used].filter((name) => !exported.includes(name))).toEqual([]);
  });

  test("Google's eleven are there, and the docs list exactly what is exported", async () => {
    const exported = [...(await scrape()).matchAll(/^# TYPE (?!nodejs_|process_)(\S+)/gm)].map(
      ([, name]) => name,
    );
    expect(exported.filter((name) => name.startsWith('tpu_ac_'))).toHaveLength(11);
    const page = readFileSync(join(ROOT, 'docs/reference/metrics.md'), 'utf8');
    const documented = [...page.matchAll(/^\| `([a-z]\w+)/gm)].map(([, name]) => name);
    expect(documented.sort()).toEqual(exported.sort());
  });

  test("Prometheus answers the weekly report's queries, as the docs give them", async () => {
    const {
      cubes: [cube],
    } = await cluster.addFleet({ prefix: 'real' });
    const podSets = [podSet({ shape: '2x2x1', count: 1, tpus: 4 })];
    await (await submit(cluster.api, { name: 'small', podSets })).run([cube.nodes[0]]);
    await shows({ slicegate_stranded_chips: 60 });
    const page = readFileSync(join(ROOT, 'docs/reference/metrics.md'), 'utf8');
    const queries = [...page.matchAll(/^# (.*)\n([^#`]+)/gm)].slice(1);
    const positive = { asymmetricMatch: (value) => value > 0 };
    const near = (value) => expect.closeTo(value, 1);
    await eventually(async () => {
      const answers = {};
      for (const [, title, text] of queries) answers[title] = await prometheus.query(text);
      const [ran, shares, ...rest] = Object.values(answers);
      expect(ran).toEqual({ '': near(shares.running) });
      expect(shares).toMatchObject({ running: positive, free: positive, unusable: positive });
      expect(Object.values(shares).reduce((a, b) => a + b)).toEqual(near(1));
      expect(rest).toMatchObject([
        { default: positive },
        { 'forming default': expect.any(Number), 'stalled default': 0 },
        { queue: positive },
        { '': positive },
        { RuntimeFailure: expect.any(Number) },
        { repaired: 0, evicted: 0 },
      ]);
    });
    for (const text of dashboardQueries()) await prometheus.query(text);
  });

  test('Prometheus evaluates every alert, and raises those whose cause it scrapes', async () => {
    const raised = (expected) =>
      eventually(async () => {
        const [{ rules }] = (await prometheus.get('rules')).groups;
        expect(rules.map(({ health }) => health)).toEqual(alertRules().map(() => 'ok'));
        expect(rules.filter(({ alerts }) => alerts.length > 0).map(({ name }) => name)).toEqual(
          expected,
        );
      });
    await raised([]);
    await odd.startPod(cubes[3].nodes[0], { tpus: 64, isBound: false });
    await cluster.kubectl(['cordon', ...cubes[3].nodes]);
    await shows({ 'slicegate_workloads_missing_pods{reason="NodeUnusable"}': 1 });
    await raised(['SlicegatePodsMissing']);
    await controller.stop();
    await raised(['SlicegateNoLeader']);
  });
});
