import { createHash } from 'node:crypto';
import { messageOf, SetupError } from '../../kube/errors.js';
import { run } from '../process.js';
import { cachePath, fillOnce, type InstallOptions, reportingProgress } from './cache.js';

export interface Archive {
  url: string;
  sha512: string;
}

const RELEASE = 'envtest-v1.34.1';
const RELEASES = 'https://github.com/kubernetes-sigs/controller-tools/releases/download';
const SHA512: Record<string, string> = {
  'linux-amd64':
    'c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd',
  'linux-arm64':
    'bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903',
  'darwin-amd64':
    'd9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0',
  'darwin-arm64':
    '43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809',
};
const DOWNLOAD_TIMEOUT_MS = 15 * 60_000;
const OTHER_WAYS =
  'Put micromamba on the PATH, or set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kubectl.';

export function publishedArchive(
  os: string = process.platform,
  cpu: string = process.arch,
): Archive {
  const platform = `${os}-${cpu === 'x64' ? 'amd64' : cpu}`;
  const sha512 = SHA512[platform];
  if (!sha512) throw new SetupError(`there is no envtest archive for ${platform}. ${OTHER_WAYS}`);
  return { url: `${RELEASES}/${RELEASE}/${RELEASE}-${platform}.tar.gz`, sha512 };
}

export function envtestFolder(env?: NodeJS.ProcessEnv): string {
  return cachePath(RELEASE, env);
}

/** Unpacks the archive into the cache, once, and only if its SHA-512 is the expected one. */
export async function installEnvtest(archive: Archive, options: InstallOptions): Promise<string> {
  const path = envtestFolder(options.env);
  await fillOnce(path, async (folder) => {
    options.onProgress?.(`downloading ${archive.url} into ${path}`);
    const input = await download(archive.url, options);
    if (createHash('sha512').update(input).digest('hex') !== archive.sha512) {
      throw new SetupError(`${archive.url} does not have the expected SHA-512. ${OTHER_WAYS}`);
    }
    // The programs lie in controller-tools/envtest/.
    const tar = await run('tar', ['-xzf', '-', '-C', folder, '--strip-components=2'], { input });
    if (tar.code !== 0) throw new SetupError(`cannot unpack ${archive.url}: ${tar.stderr}`);
  });
  return path;
}

async function download(url: string, options: InstallOptions): Promise<Buffer> {
  const pieces: Uint8Array[] = [];
  const receive = async (): Promise<void> => {
    const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    for await (const piece of response.body!) pieces.push(piece as Uint8Array);
  };
  const describe = (): string =>
    `${Math.round(pieces.reduce((sum, piece) => sum + piece.length, 0) / 1e6)} MB so far`;
  await reportingProgress(options, describe, receive()).catch((error: Error) => {
    throw new SetupError(
      `cannot download ${url}: ${messageOf(error.cause ?? error)}. ${OTHER_WAYS}`,
    );
  });
  return Buffer.concat(pieces);
}
