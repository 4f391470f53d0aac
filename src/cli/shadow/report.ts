import type { Policy } from '../../config/policy.js';
import type { CheckState } from '../../workload/workload.js';
import type { Unknown } from '../inspect/unknowns.js';

// The output of `shadow -o json`: see docs/reference/shadow.md.

/** What the two controllers differ on. */
export type Subject = 'verdict' | 'create' | 'release' | 'dead-host-pod';

export const COSTS = ['could-not-train', 'waited', 'unreleased', 'blocked', 'evicted'] as const;
export type Cost = (typeof COSTS)[number];

export interface Evidence {
  kind: 'Slice' | 'Node' | 'Pod';
  name: string;
  /** It has no name or free text in it, so redaction keeps it. */
  state: string;
  /** The Node of a pod. */
  node: string | null;
}

export interface Disagreement {
  /** `namespace/name`. */
  workload: string;
  subject: Subject;
  installed: { verdict: CheckState | null; message: string };
  slicegate: { verdict: CheckState | null; message: string };
  rule: string;
  evidence: Evidence[];
  cost: Cost | null;
  chips: number;
  since: string;
  /** Null while it lasts. It is `since` for an answer, which is judged as of its moment. */
  until: string | null;
  /** Without the time in which the shadow was blind. */
  seconds: number;
}

export interface Saving {
  cost: Cost;
  times: number;
  seconds: number;
  chipSeconds: number;
}

export const STEPS = ['form', 'slice-labels', 'health-label', 'dismantle'] as const;

export interface Timing {
  step: (typeof STEPS)[number];
  shape: string;
  count: number;
  /** How often the step began and did not end well. */
  missed: number;
  medianSeconds: number | null;
  longestSeconds: number | null;
}

export interface ShadowReport {
  version: string;
  since: string;
  seconds: number;
  /** For how long a watch was down or the machine asleep, so that nothing was compared. */
  blindSeconds: number;
  lagSeconds: number;
  redacted: boolean;
  policy: Policy;
  /** How many of the installed controller's answers were compared. */
  answers: number;
  /** Differences that had not lasted for the lag when it stopped. */
  unsettled: number;
  disagreements: Disagreement[];
  /** How many more there were. `savings` counts them too. */
  omitted: number;
  savings: Saving[];
  gke: { timings: Timing[]; unknown: (Unknown & { count: number })[] };
}

/** What is printed as it happens. */
export type News =
  | { kind: 'began' | 'ended'; disagreement: Disagreement }
  | { kind: 'unknown'; unknown: Unknown }
  | { kind: 'notice'; text: string };
