// Runs the image's files as a kubelet would run the Deployment's container.
import { chmodSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Daemon } from '../../src/sandbox/process.js';

const ACCOUNT_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';

/** It runs in mount and PID namespaces of its own, and each `exec` keeps it process 1. */
const ENTER = `
  set -e
  root=$1 account=$2 user=$3 folder=$4
  shift 4
  mount --bind "$root" "$root"
  mount -t proc proc "$root/proc"
  mount --bind /dev/null "$root/dev/null"
  mount --bind -o ro "$account" "$root${ACCOUNT_PATH}"
  mount -o remount,bind,ro "$root"
  exec setpriv --no-new-privs --inh-caps=-all \\
    unshare --root="$root" --wd="$folder" --setuid="\${user%:*}" --setgid="\${user#*:}" "$@"
`;

/** The folder that the kubelet would mount. */
export class ServiceAccountVolume {
  constructor(path, files) {
    this.path = path;
    mkdirSync(path);
    chmodSync(path, 0o755);
    for (const [name, content] of Object.entries(files)) this.write(name, content);
  }

  /** The file is replaced in one step, as the kubelet does it. */
  write(name, content) {
    writeFileSync(join(this.path, '.new'), content, { mode: 0o644 });
    renameSync(join(this.path, '.new'), join(this.path, name));
  }
}

/** Returns a `Daemon`, with `logs` and with `hostPid()`, the container's process 1 as seen from here. */
export function startContainer({ root, config }, command, { server, volume }) {
  for (const folder of ['proc', 'dev', ACCOUNT_PATH])
    mkdirSync(join(root, folder), { recursive: true });
  writeFileSync(join(root, 'dev/null'), '');
  const { hostname, port } = new URL(server);
  const env = {
    ...Object.fromEntries(config.Env.map((pair) => pair.split(/=(.*)/, 2))),
    KUBERNETES_SERVICE_HOST: hostname,
    KUBERNETES_SERVICE_PORT: port,
  };
  const namespaces = ['--mount', '--pid', '--fork', '--kill-child'];
  const place = [root, volume.path, config.User, config.WorkingDir];
  const logs = [];
  const daemon = new Daemon(
    'unshare',
    [...namespaces, '/bin/sh', '-c', ENTER, 'sh', ...place, ...command],
    {
      env,
      onLine: (line) => line.startsWith('{') && line.endsWith('}') && logs.push(JSON.parse(line)),
    },
  );
  const hostPid = () =>
    readFileSync(`/proc/${daemon.pid}/task/${daemon.pid}/children`, 'utf8')
      .trim()
      .split(' ')
      .map(Number)
      .find((pid) => /^NSpid:.*\t\d+\t1$/m.test(readFileSync(`/proc/${pid}/status`, 'utf8')));
  return Object.assign(daemon, { logs, hostPid });
}
