import { readFileSync } from 'node:fs';
import { cpus, totalmem } from 'node:os';
import { Command, InvalidArgumentError } from 'commander';
import { parseAllDocuments } from 'yaml';
import { startControlPlane } from '../src/sandbox/control-plane.js';
import { CASES } from './cases.js';
import { startContender } from './contender.js';
import { Driver } from './driver.js';
import { measureRound, MEASURES } from './measures.js';
import { printCase, printReport } from './report.js';
import { setUp } from './world.js';

const FULL = {
  cubes: 144,
  burst: 500,
  samples: 15,
  rounds: 4,
  wideSamples: 10,
  handovers: 9,
  otherPods: 20_000,
  bystanders: 20_000,
  senders: 400,
  waitingRepairs: 196,
};
const TINY = {
  cubes: 3,
  burst: 6,
  samples: 2,
  rounds: 1,
  wideSamples: 1,
  handovers: 1,
  otherPods: 40,
  bystanders: 20,
  senders: 10,
  waitingRepairs: 2,
};

function count(text) {
  if (!/^[1-9]\d{0,2}$/.test(text))
    throw new InvalidArgumentError('Give a whole number from 1 to 999.');
  return Number(text);
}

const NAMES = Object.keys({ ...MEASURES, ...CASES });

function measureNames(text) {
  const names = text.split(',');
  if (!names.every((name) => NAMES.includes(name)))
    throw new InvalidArgumentError(`Choose from ${NAMES.join(', ')}.`);
  return names;
}

/** The cases run as `deploy/` does, but on loopback, where each replica needs ports of its own. */
function argumentsIn(deployment) {
  const { spec } = parseAllDocuments(readFileSync(deployment, 'utf8'))[0].toJS();
  return spec.template.spec.containers[0].args
    .filter((flag) => !flag.startsWith('--health-probe-bind-address'))
    .map((flag) => flag.replace(/=:\d+$/, '=127.0.0.1:0'));
}

/** Runs a case at a tenth of its size and at the whole, and leaves the cluster clean after each. */
async function measureCase({ size, run }, bench, startController) {
  const results = [];
  for (const count of [Math.ceil(size(bench.size) / 10), size(bench.size)]) {
    const controllers = [];
    const start = async (...flags) => {
      const controller = await startController(flags);
      controller.crashed.catch(() => {});
      controllers.push(controller);
      return controller.ready().then(() => controller);
    };
    try {
      results.push({ count, figures: await run({ ...bench, start }, count) });
    } finally {
      await Promise.all(controllers.map((controller) => controller.stop()));
    }
    await bench.driver.clear();
  }
  return results;
}

export async function main({ deployment, ...paths }) {
  const deployedFlags = argumentsIn(deployment);
  const options = new Command('npm run bench --')
    .description('Measures a controller against a bare client that makes only the needed writes.')
    .option('--scale <blocks>', 'blocks of 2,304 Nodes; 10 adds 20,000 bound Pods', count, 1)
    .option('--rounds <count>', 'how often the floor and the controller take turns', count)
    .option('--only <measures>', `some of ${NAMES.join(', ')}`, measureNames)
    .option('--command <shell command>', 'another controller; it finds the cluster in KUBECONFIG')
    .option('--tiny', 'a few Nodes and Workloads, to see that the benchmark works')
    .parse()
    .opts();
  const base = options.tiny ? TINY : FULL;
  const size = {
    ...base,
    blocks: options.scale,
    rounds: options.rounds ?? base.rounds,
    otherPods: Math.round((base.otherPods * (options.scale - 1)) / 9),
  };
  // The cases need slicegate's own flags and probes.
  const only = options.only ?? (options.command ? Object.keys(MEASURES) : NAMES);
  const measures = Object.keys(MEASURES).filter((name) => only.includes(name));
  const progress = (line) => process.stderr.write(`${line}\n`);

  const plane = await startControlPlane({
    onProgress: progress,
    savesCpu: options.tiny,
  });
  try {
    const world = await setUp(plane, size, progress);
    const driver = await new Driver(plane.api).start();
    const results = { floor: [], controller: [] };
    for (let round = 1; measures.length > 0 && round <= size.rounds; round++) {
      // Who goes first changes too, so that neither always meets the fuller database.
      for (const role of round % 2 ? ['floor', 'controller'] : ['controller', 'floor']) {
        progress(`Round ${round} of ${size.rounds}: ${role}`);
        const start = () => startContender(role, plane, { ...paths, command: options.command });
        results[role].push(await measureRound({ driver, world, size }, start, measures));
      }
    }
    const machine = `${cpus().length} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GiB`;
    const crds = process.env.SLICEGATE_CRD_DIR
      ? 'the CRDs in SLICEGATE_CRD_DIR'
      : "the sandbox's small CRDs, which make writes cheaper than on a cluster";
    console.log(
      `${world.nodeCount} Nodes of ${(world.nodeBytes / 1000).toFixed(1)} KB, ${size.otherPods} other Pods, ${crds}`,
    );
    console.log(
      `${machine}, Node ${process.version}, kube-apiserver ${world.serverVersion}, ${size.rounds} rounds\n`,
    );
    if (measures.length > 0) printReport(results, size);
    for (const name of options.command ? [] : only.filter((one) => one in CASES)) {
      progress(`Case: ${name}`);
      const start = (flags) =>
        startContender('controller', plane, { ...paths, flags: [...deployedFlags, ...flags] });
      printCase(CASES[name].title, await measureCase(CASES[name], { driver, world, size }, start));
    }
    await driver.stop();
  } finally {
    await plane.stop();
  }
}
