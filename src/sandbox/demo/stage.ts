import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import { SetupError } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/types.js';
import { type ControlPlane, startControlPlane } from '../control-plane.js';
import { createFleet, type Fleet } from '../fleet.js';
import type { JobId } from '../jobs/job-caches.js';
import { type Daemon, run } from '../process.js';
import { furnish, type Sandbox } from '../sandbox.js';
import { settingsFrom } from '../settings.js';
import { spedUp } from '../timings.js';
import { installController } from './controller.js';
import { narrate } from './narration.js';
import { packageFile, PROGRAM } from './package-files.js';
import type { Screen } from './screen.js';

export type Stop = () => Promise<unknown>;

const CUBES = 6;
/** Long enough to watch. */
const DELAYS = { ...spedUp(10), formMs: 1000, drainMs: 500 };
const PATIENCE_MS = 90_000;

export async function setStage(screen: Screen, onStop: (stop: Stop) => void): Promise<Stage> {
  const settings = settingsFrom();
  const { kueueProgram } = settings;
  screen.heading('slicegate demo');
  screen.term(
    'Real',
    `slicegate and its webhooks, etcd, kube-apiserver${kueueProgram ? `, Kueue (${kueueProgram})` : ''}`,
  );
  screen.term(
    'Stand-ins',
    `${kueueProgram ? '' : 'Kueue, '}GKE, pods, and ${CUBES} TPU cubes of 16 nodes each`,
  );
  screen.heading('Setting up');
  const plane = await startControlPlane({
    savesCpu: true,
    onProgress: (message) => screen.event('demo', message),
  });
  onStop(() => plane.stop());
  screen.event('demo', `the API server is up at ${plane.server}`);
  const fleet = await createFleet(plane.api, { cubes: CUBES });
  const sandbox = await furnish(plane, { ...DELAYS, ...settings, onStop });
  screen.event('demo', `Kueue, GKE and ${fleet.nodes.length} nodes are in place`);
  let controller: Daemon;
  await installController(plane, (started) => {
    controller = started;
    onStop(() => started.end());
  });
  screen.event('demo', 'deploy/ is applied, and slicegate runs under its ServiceAccount');
  narrate(sandbox.history, screen);
  return new Stage(plane, fleet, sandbox, controller!, screen);
}

/** The running sandbox, and what the story does in it, shown as a user would type it. */
export class Stage {
  constructor(
    readonly plane: ControlPlane,
    readonly fleet: Fleet,
    readonly sandbox: Sandbox,
    private readonly controller: Daemon,
    private readonly screen: Screen,
  ) {}

  /** Resolves to kubectl's output. */
  apply(example: string): Promise<string> {
    this.screen.command(`kubectl apply -f examples/${example}`);
    return this.plane.kubectl([
      'apply',
      '--validate=false',
      '-f',
      packageFile(`examples/${example}`),
    ]);
  }

  /** Applies an example job, under another name if one is given. */
  async submit(example: string, newName?: string): Promise<JobId> {
    const job = parse(readFileSync(packageFile(`examples/${example}`), 'utf8')) as KubeObject;
    if (newName) {
      this.screen.command(
        `sed s/${job.metadata.name}/${newName}/ examples/${example} | kubectl apply -f -`,
      );
      job.metadata.name = newName;
      await this.plane.kubectl(['apply', '--validate=false', '-f', '-'], {
        input: JSON.stringify(job),
      });
    } else await this.apply(example);
    return { kind: job.kind!, namespace: 'default', name: job.metadata.name };
  }

  async kubectl(...args: string[]): Promise<void> {
    const output = await this.plane.kubectl(args);
    this.screen.command(`kubectl ${args.join(' ')}`);
    this.screen.output(output);
  }

  async slicegate(...args: string[]): Promise<void> {
    const { code, stdout, stderr } = await run(process.execPath, [PROGRAM, ...args], {
      env: { KUBECONFIG: this.plane.kubeconfig },
    });
    if (code !== 0) throw new SetupError(`slicegate ${args.join(' ')} failed: ${stderr}`);
    this.screen.command(`slicegate ${args.join(' ')}`);
    this.screen.output(stdout);
  }

  /** Waits until `look` finds something. Failing that, the demo fails. */
  async observe<T>(what: string, look: () => T | Promise<T>): Promise<NonNullable<T>> {
    const deadline = Date.now() + PATIENCE_MS;
    while (Date.now() < deadline && !this.controller.exit) {
      const found = await look();
      if (found) return found;
      await sleep(25);
    }
    const log = `slicegate's last lines:\n${this.controller.lastLines(10)}`;
    this.screen.output([...this.sandbox.troubles(), log].join('\n'));
    const cause = this.controller.exit
      ? 'the controller has ended'
      : `waited ${PATIENCE_MS / 1000}s`;
    throw new SetupError(`the demo did not observe that ${what} (${cause}).`);
  }
}
