import type { Policy } from '../../../config/policy.js';
import { earliest } from '../plan.js';
import { withLateEvidence } from './blame.js';
import { explainCrashes } from './crashes.js';
import { markHandMadeSlices } from './hand-made.js';
import { coverLateLabels } from './late-label.js';
import type { HardwarePlan, HardwareSnapshot, Steps } from './plan.js';
import { probeSuspects } from './probe.js';
import { endQuarantines, takeOutOfService } from './quarantine.js';
import { carryHolds, recordDowntime } from './service.js';

type Rule = (snapshot: HardwareSnapshot, policy: Policy, earlier: Steps[]) => Steps;

/**
 * Every rule applies, and sees the history as the rules before it left it. Where two would write to
 * one Node, the first wins, and a mark wins over a lift.
 */
const RULES: Rule[] = [
  explainCrashes,
  ({ history, cluster, now }) => ({ history: withLateEvidence(history, cluster, now) }),
  carryHolds,
  takeOutOfService,
  endQuarantines,
  probeSuspects,
  coverLateLabels,
  markHandMadeSlices,
  recordDowntime,
];

/** What to do about the fleet's hardware. Pure, as the decision on a Workload is. */
export function decideHardware(snapshot: HardwareSnapshot, policy: Policy): HardwarePlan {
  let { history } = snapshot;
  const all: Steps[] = [];
  for (const rule of RULES) {
    all.push(rule({ ...snapshot, history }, policy, all));
    history = all.at(-1)!.history ?? history;
  }
  const written = new Set<object>();
  const isFirst = ({ node }: { node: object }): boolean =>
    !written.has(node) && Boolean(written.add(node));
  return {
    history,
    confirm: all.flatMap(({ confirm = [] }) => confirm),
    incidents: all.flatMap(({ incidents = [] }) => incidents),
    markings: all.flatMap(({ markings = [] }) => markings).filter(isFirst),
    lifts: all.flatMap(({ lifts = [] }) => lifts).filter(isFirst),
    slices: all.flatMap(({ slices = [] }) => slices),
    causesOfDeath: all.flatMap(({ causesOfDeath = [] }) => causesOfDeath),
    overLimit: all.flatMap(({ overLimit = [] }) => overLimit),
    wakeAt: earliest(all.map(({ wakeAt }) => wakeAt)),
  };
}
