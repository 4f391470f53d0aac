import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { run } from '../../src/sandbox/process.js';
import { cachePath, fillOnce } from '../../src/sandbox/programs/cache.js';

/**
 * The path of `promtool`: from the PATH, or else unpacked from Debian's package into the cache,
 * which needs no root and starts no service. conda-forge's `prometheus` does not include it.
 */
export async function promtool() {
  const installed = (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, 'promtool'))
    .find((path) => existsSync(path));
  if (installed) return installed;
  const path = cachePath('promtool');
  await fillOnce(path, unpackFromDebian).catch((cause) => {
    throw new Error(`put promtool on the PATH; it could not be fetched: ${cause.message}`, {
      cause,
    });
  });
  return join(path, 'usr', 'bin', 'promtool');
}

async function unpackFromDebian(folder) {
  const work = join(folder, 'apt');
  mkdirSync(join(work, 'lists', 'partial'), { recursive: true });
  const own = ['-o', `Dir::State::Lists=${join(work, 'lists')}`, '-o', `Dir::Cache=${work}`];
  const succeed = async (program, args) => {
    const { code, stdout, stderr } = await run(program, args, { cwd: work });
    if (code !== 0) throw new Error(stderr);
    return stdout;
  };
  await succeed('apt-get', [...own, 'update']);
  // Newer releases give it a package of its own.
  const ownPackage = await succeed('apt-cache', [...own, 'pkgnames', 'promtool']);
  await succeed('apt-get', [...own, 'download', ownPackage ? 'promtool' : 'prometheus']);
  const archive = readdirSync(work).find((file) => file.endsWith('.deb'));
  await succeed('dpkg-deb', ['--extract', archive, folder]);
  rmSync(work, { recursive: true });
}
