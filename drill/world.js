// What the played world imposes, in seconds. The stand-ins and the floor both read it from here.
import { PARTITION_NODES } from '../src/sandbox/labels.js';
import { REAL_TIMINGS } from '../src/sandbox/timings.js';

export const SECONDS = {
  sliceFails: REAL_TIMINGS.sliceFailsMs / 1000,
  nodeUnknown: REAL_TIMINGS.nodeUnknownMs / 1000,
  /** Nobody has published this one, so it is an assumption. */
  dismantle: 10,
  /** How long broken hardware is away on a site that has no spare. Elsewhere it never returns. */
  mend: 90,
  blip: 45,
  /** The length of Kueue's Lease. */
  kueueAway: 15,
};

/** Operators report 70 to 100 s for a Slice of whole cubes. */
export const secondsToForm = (shape) => (shape === '4x4x4' ? 85 : REAL_TIMINGS.formMs / 1000);

export const chipsIn = (shape) => 4 * PARTITION_NODES[shape];

/** What a pod does on SIGTERM: the played kubelet's name for it, its grace, and the time it takes. */
export const HABITS = {
  quits: { onSigterm: 'quit', grace: 30, stop: 0 },
  saves: { onSigterm: 'save', grace: 30, stop: 15 },
  'saves slowly': { onSigterm: 'save', grace: 90, stop: 45 },
  'ignores SIGTERM': { onSigterm: 'ignore', grace: 30, stop: 30 },
};

export const TIMINGS = {
  ...REAL_TIMINGS,
  formMs: ({ spec }) => 1000 * secondsToForm(spec.topology),
  drainMs: 1000 * SECONDS.dismantle,
};
