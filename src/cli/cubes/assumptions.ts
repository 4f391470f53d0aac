import { type Cause, judgeCube } from '../../node/trouble.js';
import { counted, listSome } from '../../text/wording.js';
import type { Observations } from './trial.js';

export interface Assumption {
  id: keyof typeof ASSUMPTIONS;
  text: string;
  /** Null if the test did not get far enough to tell. */
  held: boolean | null;
  detail: string | null;
}

type Judgement = [held: boolean | undefined, detail?: string];

interface Row {
  text: string;
  /** The cube fails if this does not hold. The other rows are about GKE, and only inform. */
  decides?: boolean;
  judge(seen: Observations): Judgement;
}

/** A hold, a cordon or a quarantine is what a repaired cube is expected to have. */
const FAULTS: Cause[] = ['label', 'not-ready', 'unfit'];

/** It holds if the list is empty. */
const none = (found: string[] | undefined): Judgement => [
  found && found.length === 0,
  found && listSome(found),
];

const ASSUMPTIONS = {
  whole: {
    text: 'The cube has all its Nodes, and each is healthy and offers its chips',
    decides: true,
    judge({ nodes }) {
      if (!nodes) return [undefined];
      const cube = judgeCube(nodes);
      const faults = cube.nodes.flatMap(({ node, troubles }) => {
        const fault = troubles.find(({ cause }) => FAULTS.includes(cause));
        return fault ? `${node.metadata.name}: ${fault.detail || 'NotReady'}` : [];
      });
      const missing = `${counted(cube.missingNodes, 'Node')} missing`;
      return none(cube.missingNodes > 0 ? [missing, ...faults] : faults);
    },
  },
  accepted: {
    text: "The cluster accepts a Slice with slicegate's name and spec",
    judge: ({ isCreated, refusal }) => [isCreated, refusal],
  },
  forms: {
    text: 'The Slice turns ACTIVE in time',
    decides: true,
    judge: ({ outcome, state }) => [
      outcome === undefined || outcome === 'inconclusive' ? undefined : outcome === 'formed',
      state && `it is ${state}`,
    ],
  },
  finalizer: {
    text: 'GKE puts a finalizer on it, so it stays until it is dismantled',
    judge: ({ outcome, hasFinalizer }) => [outcome && hasFinalizer],
  },
  labels: {
    text: "Every Node gets the labels with the Slice's name and shape",
    decides: true,
    judge: ({ unlabelled }) => none(unlabelled),
  },
  dismantles: {
    text: 'The deleted Slice goes in time',
    decides: true,
    judge: ({ isGone, deleteError }) => [isGone, deleteError],
  },
  unlabels: {
    text: 'The Nodes have lost those labels by then',
    judge: ({ stillLabelled }) => none(stillLabelled),
  },
  known: {
    text: 'slicegate knows every state and label that GKE showed',
    judge: ({ unknowns }) => none([...unknowns]),
  },
} satisfies Record<string, Row>;

export function assumptionsOf(seen: Observations): Assumption[] {
  return (Object.entries(ASSUMPTIONS) as [Assumption['id'], Row][]).map(([id, row]) => {
    const [held = null, detail] = row.judge(seen);
    return { id, text: row.text, held, detail: (held !== true && detail) || null };
  });
}

export function resultOf(assumptions: Assumption[]): 'passed' | 'failed' | 'inconclusive' {
  const deciding = assumptions.filter(({ id }) => 'decides' in ASSUMPTIONS[id]);
  if (deciding.some(({ held }) => held === false)) return 'failed';
  return deciding.every(({ held }) => held) ? 'passed' : 'inconclusive';
}
