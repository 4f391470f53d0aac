import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';

export interface InstallOptions {
  env?: NodeJS.ProcessEnv;
  /** Hears what is being installed, and then every few seconds how far along it is. */
  onProgress?: (message: string) => void;
}

export function cachePath(name: string, env: NodeJS.ProcessEnv = process.env): string {
  return resolve(env.XDG_CACHE_HOME || join(env.HOME ?? homedir(), '.cache'), 'slicegate', name);
}

/**
 * Fills the cache entry at `path` unless it exists. Each caller fills a folder of its own, and a
 * symbolic link publishes the first that is complete. So there is no lock to go stale, and a
 * half-finished install is never seen.
 */
export async function fillOnce(
  path: string,
  fill: (folder: string) => Promise<void>,
): Promise<void> {
  if (existsSync(path)) return;
  await mkdir(join(path, '..'), { recursive: true });
  const folder = await mkdtemp(`${path}.`);
  try {
    await fill(folder);
    await symlink(basename(folder), path);
  } catch (error) {
    await rm(folder, { recursive: true, force: true });
    if (!existsSync(path)) throw error;
  }
}

const PROGRESS_INTERVAL_MS = 3000;

export async function reportingProgress<T>(
  options: InstallOptions,
  describe: (seconds: number) => string,
  work: Promise<T>,
): Promise<T> {
  const startedAt = Date.now();
  const timer = setInterval(
    () => options.onProgress?.(describe(Math.round((Date.now() - startedAt) / 1000))),
    PROGRESS_INTERVAL_MS,
  );
  return work.finally(() => clearInterval(timer));
}
