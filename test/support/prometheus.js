import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { stringify } from 'yaml';
import { freePort } from '../../src/sandbox/ports.js';
import { Daemon, run } from '../../src/sandbox/process.js';
import { cachePath, fillOnce } from '../../src/sandbox/programs/cache.js';
import { answersOk, waitUntilUp } from '../../src/sandbox/wait.js';
import { alertGroups } from './monitoring.js';

/**
 * The path of `prometheus` or `promtool`: from the PATH, or else unpacked from Debian's package into
 * the cache, which needs no root and starts no service. conda-forge's `prometheus` lacks `promtool`.
 */
export async function prometheusProgram(name) {
  const installed = (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
  if (installed) return installed;
  const path = cachePath(name);
  await fillOnce(path, (folder) => unpackFromDebian(name, folder)).catch((cause) => {
    throw new Error(`put ${name} on the PATH; it could not be fetched: ${cause.message}`, {
      cause,
    });
  });
  return join(path, 'usr', 'bin', name);
}

/**
 * Runs Prometheus on loopback with our alerts, scraping `target` until the cluster stops. `get` calls
 * its API, and `query` resolves to an instant query's values by their labels' values.
 */
export async function startPrometheus(cluster, target) {
  const [config, rules, data] = ['prometheus.yaml', 'alerts.yaml', 'prometheus-data'].map((name) =>
    join(cluster.directory, name),
  );
  writeFileSync(rules, stringify({ groups: alertGroups() }));
  const settings = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [rules],
    // The Prometheus Operator gives every target the label `namespace`.
    scrape_configs: [
      {
        job_name: 'slicegate',
        static_configs: [{ targets: [target], labels: { namespace: 'own' } }],
      },
    ],
  };
  writeFileSync(config, stringify(settings));
  const address = `127.0.0.1:${await freePort()}`;
  const flags = [
    `--config.file=${config}`,
    `--storage.tsdb.path=${data}`,
    `--web.listen-address=${address}`,
  ];
  const daemon = new Daemon(await prometheusProgram('prometheus'), flags, { env: {} });
  cluster.onStop(() => daemon.end('SIGKILL'));
  await waitUntilUp('Prometheus', () => answersOk(`http://${address}/-/ready`), daemon);
  const get = async (path) => {
    const { data, error } = await (await fetch(`http://${address}/api/v1/${path}`)).json();
    if (error) throw new Error(error);
    return data;
  };
  const query = async (text) => {
    const { result } = await get(`query?${new URLSearchParams({ query: text })}`);
    return Object.fromEntries(
      result.map(({ metric, value }) => [Object.values(metric).join(' '), Number(value[1])]),
    );
  };
  return { get, query };
}

async function unpackFromDebian(name, folder) {
  const work = join(folder, 'apt');
  mkdirSync(join(work, 'lists', 'partial'), { recursive: true });
  const own = ['-o', `Dir::State::Lists=${join(work, 'lists')}`, '-o', `Dir::Cache=${work}`];
  const succeed = async (program, args) => {
    const { code, stdout, stderr } = await run(program, args, { cwd: work });
    if (code !== 0) throw new Error(stderr);
    return stdout;
  };
  await succeed('apt-get', [...own, 'update']);
  // Newer releases give `promtool` a package of its own.
  const ownPackage = await succeed('apt-cache', [...own, 'pkgnames', 'promtool']);
  await succeed('apt-get', [...own, 'download', ownPackage ? name : 'prometheus']);
  const archive = readdirSync(work).find((file) => file.endsWith('.deb'));
  await succeed('dpkg-deb', ['--extract', archive, folder]);
  rmSync(work, { recursive: true });
}
