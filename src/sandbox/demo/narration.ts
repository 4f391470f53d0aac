import { conditionOf, holds } from '../conditions.js';
import { type History, ownerOf } from '../history.js';
import { hostsOf } from '../kueue/assignment.js';
import type { Slice } from '../../slice/slice.js';
import type { Workload } from '../../workload/workload.js';
import type { Screen, Tone } from './screen.js';

const TONES: Record<string, Tone> = {
  Pending: 'yellow',
  Ready: 'green',
  Retry: 'red',
  Rejected: 'red',
};

const OUTCOMES = ['ACTIVE', 'FAILED', 'SliceCreationFailed'];

/** Prints what the watches show, as it happens. Nothing here knows the story. */
export function narrate({ workloads, slices }: History, screen: Screen): void {
  /** Workloads whose wait, in this reservation, has been told. */
  const waiting = new Set<string>();
  workloads.onChange((before, after) => {
    if (!after) return screen.event('Kueue', `${jobOf(before!)} is deleted`);
    const became = (type: string): boolean => holds(after, type) && !holds(before, type);
    const job = jobOf(after);
    if (became('QuotaReserved')) {
      waiting.delete(after.metadata.uid);
      screen.event('Kueue', `reserves ${domainsOf(after)} for ${job}`);
    }
    if (became('Evicted')) screen.event('Kueue', `evicts ${job}`);
    else if (holds(after, 'QuotaReserved')) {
      const [was, check] = [before, after].map(
        (workload) => workload?.status?.admissionChecks?.[0],
      );
      const hasChanged =
        check?.state === 'Pending'
          ? check.message && check.message !== was?.message && !waiting.has(after.metadata.uid)
          : check?.state !== was?.state;
      if (check && hasChanged) {
        waiting.add(after.metadata.uid);
        // A failure is told in full. Other messages go on to list Slices, which have lines of their own.
        const failed = check.state === 'Retry' || check.state === 'Rejected';
        const message = failed ? check.message : check.message.split(': ')[0];
        screen.event('slicegate', `${job} is ${check.state}: ${message}`, TONES[check.state]);
      }
    }
    if (became('Admitted')) screen.event('Kueue', `starts ${job}`);
    if (became('Finished')) screen.event('Kueue', `${job} has finished`);
  });

  workloads.onChange((before, after) => {
    const [was, step] = [before, after].map((one) => conditionOf(one, 'TPUSliceRepair')?.reason);
    if (step && step !== was) screen.event('slicegate', `repair of ${jobOf(after!)}: ${step}`);
  });

  const jobNamed = (name: string): string => {
    const workload = workloads.list().find(({ metadata }) => metadata.name === name);
    return workload ? jobOf(workload) : name;
  };
  slices.onChange((before, after) => {
    if (!after) return;
    const [slice, owner] = [describe(after), ownerOf(after)];
    if (!before) screen.event('slicegate', `creates ${slice}`);
    else if (after.metadata.deletionTimestamp) {
      if (!before.metadata.deletionTimestamp) screen.event('slicegate', `deletes ${slice}`);
    } else if (owner !== ownerOf(before)) {
      screen.event(
        'slicegate',
        owner ? `gives ${slice} to ${jobNamed(owner)}` : `keeps ${slice} warm`,
      );
    }
    const state = conditionOf(after, 'Ready')?.reason;
    if (state !== conditionOf(before, 'Ready')?.reason && OUTCOMES.includes(state ?? ''))
      screen.event('GKE', `${slice} is ${state}`);
  });
}

function jobOf({ metadata }: Workload): string {
  return metadata.ownerReferences?.[0]?.name ?? metadata.name;
}

function describe({ spec }: Slice): string {
  return `the ${spec.topology} Slice on ${spec.partitionIds.join(' and ')}`;
}

/** A sandbox Node's name is its cube's id and a number. */
function domainsOf({ status }: Workload): string {
  const hosts = new Set(status?.admission?.podSetAssignments?.flatMap(hostsOf));
  const cubes = new Set([...hosts].map((host) => host.replace(/-n\d+$/, '')));
  return hosts.size > 0 ? `${hosts.size} nodes of ${[...cubes].join(' and ')}` : 'quota';
}
