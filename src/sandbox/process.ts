import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export interface Finished extends Exit {
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  input?: string | Buffer;
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

/** Runs a program to its end. It rejects only when the program cannot be started. */
export function run(program: string, args: string[], options: RunOptions = {}): Promise<Finished> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { env: options.env ?? process.env, cwd: options.cwd });
    let stdout = '';
    let stderr = '';
    child.stdout.setEncoding('utf8').on('data', (text: string) => (stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text: string) => (stderr += text));
    child.on('error', reject);
    child.on('close', (code, signal) => resolve({ code, signal, stdout, stderr }));
    // A program may end without reading its input; its exit code tells the story.
    child.stdin.on('error', () => {}).end(options.input);
  });
}

/**
 * The program takes the shell's place, beside a watcher that waits on a pipe from this process.
 * However this process ends, even by SIGKILL, the pipe closes and the watcher kills their group.
 */
const TETHER = 'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-';
const KEPT_LINES = 40;

export interface DaemonOptions {
  env?: NodeJS.ProcessEnv;
  onLine?: (line: string, stream: 'stdout' | 'stderr') => void;
}

/** A long-running program that cannot outlive this process. */
export class Daemon {
  /** Resolves once it has ended and all its output was read. */
  readonly exited: Promise<Exit>;
  exit?: Exit;
  /** Starts the same program anew, as a kubelet would once this one has ended. */
  readonly again: () => Daemon;
  private readonly child;
  private readonly lines: string[] = [];

  constructor(program: string, args: string[], options: DaemonOptions = {}) {
    this.again = () => new Daemon(program, args, options);
    this.child = spawn('/bin/sh', ['-c', TETHER, 'sh', program, ...args], {
      env: options.env ?? process.env,
      detached: true,
    });
    for (const stream of ['stdout', 'stderr'] as const) {
      createInterface({ input: this.child[stream] }).on('line', (line) => {
        if (this.lines.push(line) > KEPT_LINES) this.lines.shift();
        options.onLine?.(line, stream);
      });
    }
    this.exited = new Promise((resolve) => {
      this.child.on('close', (code, signal) => resolve((this.exit = { code, signal })));
    });
  }

  get pid(): number {
    return this.child.pid!;
  }

  lastLines(count = KEPT_LINES): string {
    return this.lines.slice(-count).join('\n');
  }

  keepProcessAlive(keep: boolean): void {
    const { child } = this;
    for (const handle of [child, ...([child.stdout, child.stderr] as Socket[])])
      handle[keep ? 'ref' : 'unref']();
  }

  signal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }

  /** Sends the signal, and waits for the end. */
  end(signal: NodeJS.Signals = 'SIGKILL'): Promise<Exit> {
    this.signal(signal);
    return this.exited;
  }
}
