import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export interface ScratchDirectory {
  path: string;
  remove(): Promise<void>;
}

/** The pause lets the programs that write there die first. */
const SWEEPER = 'read _ || { sleep 1; rm -rf "$1"; }';

/** A private temporary folder that goes away even when this process is killed. */
export async function scratchDirectory(): Promise<ScratchDirectory> {
  const path = await mkdtemp(join(tmpdir(), 'slicegate-'));
  const sweeper = spawn('/bin/sh', ['-c', SWEEPER, 'sh', path], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  sweeper.unref();
  const dismissed = once(sweeper, 'close');
  return {
    path,
    async remove() {
      await rm(path, { recursive: true, force: true });
      sweeper.ref();
      sweeper.kill();
      await dismissed;
    },
  };
}
