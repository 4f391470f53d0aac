import { SOURCES } from '../../admission/observe/caches.js';
import { listSome } from '../../text/wording.js';
import { SetupError } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/types.js';
import { hasEnded, jobOf } from '../../workload/lifecycle.js';
import { type Workload, WORKLOADS } from '../../workload/workload.js';
import { QUEUED_KINDS } from '../inspect/job-kinds.js';
import { byName, Reader } from '../inspect/reader.js';
import { jobName } from '../inspect/workload-state.js';
import { UsageError } from '../../config/usage-error.js';
import { workloadsOfPods } from './pod-workloads.js';

export interface Target {
  /** In lower case, as typed but for its API group. A bare name has none. */
  kind?: string;
  name: string;
}

/** `job` is read only if no Workload names it as owner. With no Workloads, Kueue has made none for it. */
export interface Found {
  workloads: Workload[];
  job?: KubeObject & { kind: string };
}

const SHORT_NAMES = new Map([
  ['wl', 'workload'],
  ['kwl', 'workload'],
  ['kueueworkload', 'workload'],
  ['lws', 'leaderworkerset'],
  ['sts', 'statefulset'],
  ['deploy', 'deployment'],
  ['po', 'pod'],
]);

/** Takes `NAME`, `KIND/NAME` and `KIND NAME`, with kubectl's plurals, short names and groups. */
export function parseTarget(words: string[]): Target {
  const parts = words
    .join('/')
    .split('/')
    .map((part) => part.trim().toLowerCase());
  if (parts.length > 2 || parts.includes(''))
    throw new UsageError(
      `cannot read "${words.join(' ')}": write NAME or KIND/NAME, as job/train.`,
    );
  const [first, name] = parts as [string, string?];
  if (name === undefined) return { name: first };
  const kind = first.split('.')[0]!;
  return { kind: SHORT_NAMES.get(kind) ?? kind, name };
}

function isOfKind({ kind }: Target, candidate: string): boolean {
  return kind === undefined || [kind, kind.replace(/s$/, '')].includes(candidate.toLowerCase());
}

/** Throws a SetupError if nothing has the name. An undefined `namespace` searches all. */
export async function find(
  reader: Reader,
  target: Target,
  namespace: string | undefined,
): Promise<Found> {
  const { name } = target;
  const { trim } = SOURCES.workloads;
  const mayBeWorkload = isOfKind(target, 'Workload');
  if (mayBeWorkload && namespace) {
    const workload = await new Reader(reader.api).get(WORKLOADS, { namespace, name });
    if (workload) return { workloads: [trim(workload)] };
  }

  const all = await reader.list(WORKLOADS, { namespace }, trim);
  if (!all) throw new SetupError(`cannot look for ${name}. ${reader.gaps[0]!.message}.`);
  const named = mayBeWorkload ? all.filter(({ metadata }) => metadata.name === name) : [];
  const owned = all.filter((workload) => {
    const job = jobOf(workload);
    return job?.name === name && isOfKind(target, job.kind);
  });
  const workloads = named.length > 0 ? named : current(owned);
  if (workloads.length > 0) return { workloads };

  const job = await findJob(reader, target, namespace);
  if (!job) throw new SetupError(notFound(target, namespace, all, reader));
  return { workloads: current(await workloadsOfPods(reader, job, all)), job };
}

/** A job that was submitted again leaves the Workloads of its earlier runs behind for a while. */
function current(workloads: Workload[]): Workload[] {
  const live = workloads.filter((workload) => !hasEnded(workload));
  return (live.length > 0 ? live : workloads).sort(byName);
}

async function findJob(
  reader: Reader,
  target: Target,
  namespace: string | undefined,
): Promise<(KubeObject & { kind: string }) | undefined> {
  if (!/^[a-z0-9.-]+$/.test(target.name)) return undefined;
  const selection = { namespace, fieldSelector: `metadata.name=${target.name}` };
  const found = await Promise.all(
    QUEUED_KINDS.filter(({ kind }) => isOfKind(target, kind)).map(async (row) => {
      const jobs = await reader.list<KubeObject>(row, selection);
      return (jobs ?? []).map((job) => ({ ...job, kind: row.kind }));
    }),
  );
  return found.flat()[0];
}

function notFound(
  { kind, name }: Target,
  namespace: string | undefined,
  all: Workload[],
  reader: Reader,
): string {
  const near = all.flatMap((workload) => {
    const job = jobOf(workload);
    if (job?.name.includes(name)) return [jobName(job)];
    return workload.metadata.name.includes(name) ? [workload.metadata.name] : [];
  });
  const what = kind ? jobName({ kind, name }) : name;
  const hidden = reader.gaps.find(({ cause }) => cause !== 'not-served');
  return [
    `found no Workload for ${what} in ${namespace ? `namespace ${namespace}` : 'any namespace'}.`,
    kind && hidden && `${hidden.message}.`,
    near.length > 0
      ? `Did you mean ${listSome([...new Set(near)])}?`
      : namespace && 'Pass -n NAMESPACE, or -A to search all.',
  ]
    .filter(Boolean)
    .join(' ');
}
