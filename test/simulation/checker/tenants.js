import { isTainted } from '../models/objects.js';
import { failureHasCause } from './safety.js';

/** Invariant 28, which is asked like those of safety.js. The ledger believes no edited record. */
export const TENANT_SAFETY = [[28, editsHarmNobodyElse]];

function editsHarmNobodyElse(change, world) {
  const { kind, name, before, after } = change;
  const { kueue, cubeLedger, ledger } = world;
  if (![...kueue.jobs.values()].some(({ editsRecord }) => editsRecord)) return undefined;
  if (kind !== 'nodes') return failureHasCause(change, world);
  const hasFailed =
    cubeLedger.failures.has(name) ||
    ledger.slicesOn([name]).some((slice) => cubeLedger.hasTimedOut(slice));
  return (
    isTainted(after) &&
    !isTainted(before) &&
    !hasFailed &&
    'is tainted, though no Slice has failed on it'
  );
}
