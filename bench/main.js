import { cpus, totalmem } from 'node:os';
import { Command, InvalidArgumentError } from 'commander';
import { startControlPlane } from '../src/sandbox/control-plane.js';
import { startContender } from './contender.js';
import { Driver } from './driver.js';
import { measureRound, MEASURES } from './measures.js';
import { printReport } from './report.js';
import { setUp } from './world.js';

const FULL = { cubes: 144, burst: 500, samples: 15, rounds: 3, wideSamples: 3, otherPods: 20_000 };
const TINY = { cubes: 3, burst: 6, samples: 2, rounds: 1, wideSamples: 1, otherPods: 40 };

function count(text) {
  if (!/^[1-9]\d{0,2}$/.test(text))
    throw new InvalidArgumentError('Give a whole number from 1 to 999.');
  return Number(text);
}

function measureNames(text) {
  const names = text.split(',');
  if (!names.every((name) => name in MEASURES))
    throw new InvalidArgumentError(`Choose from ${Object.keys(MEASURES).join(', ')}.`);
  return names;
}

export async function main(paths) {
  const options = new Command('npm run bench --')
    .description('Measures a controller against a bare client that makes only the needed writes.')
    .option('--scale <blocks>', 'blocks of 2,304 Nodes; 10 adds 20,000 bound Pods', count, 1)
    .option('--rounds <count>', 'how often the floor and the controller take turns', count)
    .option('--only <measures>', `some of ${Object.keys(MEASURES).join(', ')}`, measureNames)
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
  const progress = (line) => process.stderr.write(`${line}\n`);

  const plane = await startControlPlane({ onProgress: progress });
  try {
    const world = await setUp(plane, size, progress);
    const driver = await new Driver(plane.api).start();
    const results = { floor: [], controller: [] };
    for (let round = 1; round <= size.rounds; round++) {
      // Who goes first changes too, so that neither always meets the fuller database.
      for (const role of round % 2 ? ['floor', 'controller'] : ['controller', 'floor']) {
        progress(`Round ${round} of ${size.rounds}: ${role}`);
        const start = () => startContender(role, plane, { ...paths, command: options.command });
        results[role].push(await measureRound({ driver, world, size }, start, options.only));
      }
    }
    await driver.stop();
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
    printReport(results, size);
  } finally {
    await plane.stop();
  }
}
