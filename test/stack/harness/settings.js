import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { spedUp } from '../../../src/sandbox/timings.js';

/** Forming at once is the harder case: no earlier pod has had the time to go. */
export const QUICK_TIMINGS = { ...spedUp(10), formMs: 0 };

/** The gates of docs/reference/kueue-settings.md that bear on failures. */
export const RECOMMENDED_GATES = {
  ReclaimablePods: false,
  TASReplaceNodeOnNodeTaints: false,
  TASFailedNodeReplacementFailFast: false,
};

export const RECOMMENDED_FOR_KUBERAY = { RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV: '5' };

const VARIABLES = {
  kueue: 'KUEUE_BIN',
  jobset: 'JOBSET_BIN',
  lws: 'LWS_BIN',
  kuberay: 'KUBERAY_BIN',
  crds: 'SLICEGATE_CRD_DIR',
  webhooks: 'SLICEGATE_WEBHOOK_DIR',
};

export function unsetVariables() {
  return Object.values(VARIABLES).filter((variable) => !process.env[variable]);
}

/** The paths that the variables name. A wrong one fails the suite, where an unset one skips it. */
export function stackPaths() {
  const paths = Object.entries(VARIABLES).map(([key, variable]) => {
    const path = resolve(process.env[variable]);
    if (!existsSync(path)) throw new Error(`${variable} names ${path}, which does not exist.`);
    return [key, path];
  });
  return Object.fromEntries(paths);
}
