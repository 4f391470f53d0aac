import type { Action, SliceChange } from '../../admission/decide/plan.js';
import { counted } from '../../text/wording.js';
import { hasFinalizer } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';

const SLICE_CHANGES: Record<SliceChange['kind'], (slices: string) => string> = {
  create: (slices) => `create ${slices}`,
  claim: (slices) => `claim ${slices}`,
  idle: (slices) => `keep ${slices} idle for reuse`,
  'start-drain': (slices) => `wait for the pods on ${slices} to end`,
  'cancel-drain': (slices) => `keep ${slices} after all`,
  'mirror-use': (slices) => `update the status of ${slices}`,
  delete: (slices) => `delete ${slices}`,
};

/** What the controller will do, in words that follow "will". */
export function describeAction(action: Action, workload: Workload): string[] {
  switch (action.kind) {
    case 'metadata':
      if (action.finalizer === hasFinalizer(workload)) return ['update its annotations'];
      return [`${action.finalizer ? 'add' : 'remove'} its finalizer`];
    case 'verdict':
      return [`set the check to ${action.verdict.state}`];
    case 'quarantine':
      // Whether a failure is counted depends on options that the Plan does not show.
      return [];
    case 'condition':
      return [`set the condition ${action.condition.type}`];
    case 'record':
      return ['update its record of replicas'];
    case 'move':
      return [`move ${counted(action.hostnames.size, 'host')} of its assignment`];
    case 'disown-assignment':
      return ['leave its assignment to Kueue again'];
    case 'delete-pods':
      return [`delete ${counted(action.pods.length, 'pod')} of the failed Slice`];
    case 'untrack-pods':
      return [`keep ${counted(action.pods.length, 'stopped pod')} from counting as done`];
    case 'remove-dead-pods':
      return [`force ${counted(action.pods.length, 'pod')} off a dead host`];
    case 'priority':
      return [action.isRaised ? 'raise its priority by one' : 'restore its priority'];
    case 'contest':
      return ['have Kueue count the nodes of the job that runs there'];
    case 'slices':
      return Object.entries(SLICE_CHANGES).flatMap(([kind, describe]) => {
        const count = action.changes.filter((change) => change.kind === kind).length;
        return count > 0 ? [describe(counted(count, 'Slice'))] : [];
      });
  }
}
