import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { SetupError } from '../../kube/errors.js';
import { cachePath, type InstallOptions } from './cache.js';
import { findCondaClient, installFromConda } from './conda.js';
import { type Archive, envtestFolder, installEnvtest, publishedArchive } from './envtest.js';

export interface ProgramOptions extends InstallOptions {
  /** In place of the Kubernetes project's own envtest archive. */
  archive?: Archive;
}

const PROGRAMS = ['etcd', 'kube-apiserver', 'kubectl'];
const CONDA_ENTRY = 'kubernetes-1.34';
const CONDA_PACKAGES = ['etcd', 'kubernetes-server=1.34', 'kubernetes-client=1.34'];

/**
 * The folder with etcd, kube-apiserver and kubectl: `KUBEBUILDER_ASSETS`, else an install from
 * conda-forge, else the envtest archive. Installs are kept in the user's cache folder.
 */
export async function controlPlanePrograms(options: ProgramOptions = {}): Promise<string> {
  const assets = (options.env ?? process.env).KUBEBUILDER_ASSETS;
  const folder = assets ? resolve(assets) : await install(options);
  const missing = PROGRAMS.filter((program) => !existsSync(join(folder, program)));
  if (missing.length === 0) return folder;
  const fix = assets
    ? 'Point KUBEBUILDER_ASSETS at a folder that has them, or unset it to have them installed.'
    : `Delete ${cachePath('', options.env)} to have them installed again.`;
  throw new SetupError(`${folder} lacks ${missing.join(', ')}. ${fix}`);
}

async function install(options: ProgramOptions): Promise<string> {
  const { env } = options;
  if (existsSync(envtestFolder(env))) return envtestFolder(env);
  if (findCondaClient(env) || existsSync(cachePath(CONDA_ENTRY, env))) {
    try {
      return await installFromConda(CONDA_ENTRY, CONDA_PACKAGES, options);
    } catch (error) {
      // conda-forge does not build the API server for every platform that envtest covers.
      if (!(error instanceof SetupError)) throw error;
      options.onProgress?.(error.message);
    }
  }
  return installEnvtest(options.archive ?? publishedArchive(), options);
}
