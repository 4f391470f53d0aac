import { messageOf } from '../kube/errors.js';
import { groupOf } from '../kube/types.js';
import type { ControlPlane } from './control-plane.js';
import { ALL_KINDS, installCrds } from './crds/install.js';
import { type Gke, type GkeOptions, startGke } from './gke/gke.js';
import { History } from './history.js';
import { type Runner, startRunner } from './jobs/runner.js';
import { CUSTOM } from './kinds.js';
import { Kueue, startKueue } from './kueue/kueue.js';
import { startRealKueue } from './kueue/real.js';
import { Nodes } from './nodes.js';
import { Outages } from './outages.js';
import type { Settings } from './settings.js';
import type { Timings } from './timings.js';

export interface SandboxOptions extends Omit<GkeOptions, 'formMs'>, Timings, Settings {
  /** Is given each part's way to stop, as that part starts. Call them in reverse order. */
  onStop(stop: () => Promise<unknown>): void;
}

export interface Sandbox {
  gke: Gke;
  runner: Runner;
  outages: Outages;
  history: History;
  /** What has gone wrong in its parts, for a failed wait to show. */
  troubles(): string[];
}

/** Gives a control plane all that surrounds slicegate in a cluster: the CRDs, GKE, Kueue and pods. */
export async function furnish(plane: ControlPlane, options: SandboxOptions): Promise<Sandbox> {
  const { api } = plane;
  const { kueueProgram, crdFolder = '' } = options;
  const isKueues = (kind: keyof typeof CUSTOM): boolean =>
    groupOf(CUSTOM[kind]) === 'kueue.x-k8s.io';
  await installCrds(
    api,
    ALL_KINDS.filter((kind) => !(kueueProgram && isKueues(kind))),
    crdFolder,
  );

  const kueue = kueueProgram
    ? await startRealKueue(plane, kueueProgram, crdFolder)
    : await startKueue(api);
  options.onStop(() => (kueue instanceof Kueue ? kueue.stop() : kueue.end()));
  const gke = await startGke(api, options);
  options.onStop(() => gke.stop());
  const runner = await startRunner(api, options);
  options.onStop(() => runner.stop());
  const { kubelet } = runner;
  const outages = new Outages({ gke, kubelet, nodes: new Nodes(api) }, options);
  options.onStop(() => outages.endAll());
  const history = new History(api);
  await history.start();
  options.onStop(() => history.stop());

  const troubles = (): string[] => [
    ...[gke, runner, kubelet, ...(kueue instanceof Kueue ? [kueue] : [])]
      .filter(({ loop }) => loop.lastError)
      .map(({ loop }) => `a stand-in's last error: ${messageOf(loop.lastError)}`),
    ...(kueue instanceof Kueue ? [] : [`Kueue's last lines:\n${kueue.lastLines(8)}`]),
  ];
  return { gke, runner, outages, history, troubles };
}
