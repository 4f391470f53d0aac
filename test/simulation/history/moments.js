import { moveIn } from '../checker/safety.js';
import { hostsOf, openRepairsOf } from '../models/objects.js';

/**
 * The narrow windows that a wait of random length would seldom hit. Each tests one happening: a
 * request that the controller has just sent, or a change that the server has just stored.
 */
export const MOMENTS = {
  'a write is under way': ({ sent }) => sent === 'write',
  'a read is under way': ({ sent }) => sent === 'read',
  'a verdict is stored': (change) => change.write && moveIn(change) !== undefined,
  'a Node is tainted': ({ kind, write }) => kind === 'nodes' && write !== undefined,
  'a pod is bound': ({ kind, before, after }) =>
    kind === 'pods' && !before?.spec.nodeName && after?.spec.nodeName !== undefined,
  'a move is stored': ({ kind, write, after }) =>
    kind === 'workloads' && write && openRepairsOf(after).some(({ move }) => move),
  'a replica is moved': ({ kind, write, before, after }) =>
    kind === 'workloads' && write && after && hostsOf(before).join() !== hostsOf(after).join(),
  'a repair goes on': ({ kind, write, after }) =>
    kind === 'workloads' && write && openRepairsOf(after).length > 0,
};
