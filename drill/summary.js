import { PHASES } from './judge.js';
import { chipsIn } from './world.js';

export const RATIO_TARGETS = { median: 1.15, worst: 1.5 };

export const ratioOf = ({ seconds, floor }) =>
  seconds !== undefined && floor > 0 ? seconds / floor : undefined;

const has = (result, ...kinds) => result.findings.some(({ kind }) => kinds.includes(kind));
const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => (values.length > 0 ? sum(values) / values.length : undefined);

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return mean(sorted.slice(Math.floor((sorted.length - 1) / 2), Math.floor(sorted.length / 2) + 1));
}

/**
 * The drill's figures. With `mayNotServe`, a kind of job of which none ever started is set apart.
 * Times are of the jobs that trained again. Chip-seconds include the others, until they were given up.
 */
export function summarize(all, { mayNotServe = false } = {}) {
  const started = all.filter((result) => !has(result, 'never started'));
  const isServed = ({ plan }) =>
    !mayNotServe || started.some((other) => other.plan.job.kind === plan.job.kind);
  const results = all.filter(isServed);
  const total = figuresOf(results);
  const jobsWith = (...kinds) => results.filter((result) => has(result, ...kinds)).length;
  const countOf = (...kinds) =>
    results.flatMap(({ findings }) => findings).filter(({ kind }) => kinds.includes(kind)).length;
  const targets = [
    [
      'Jobs lost, stuck, split, or ended early as a success',
      jobsWith('lost', 'stuck', 'never started', 'split', 'ended early'),
    ],
    ['Healthy replicas stopped needlessly', countOf('stopped')],
    ['Time over the floor, median', total.medianRatio, RATIO_TARGETS.median],
    ['Time over the floor, worst', total.worstRatio, RATIO_TARGETS.worst],
    ['Slices, taints, pods or priorities left behind', countOf('left behind')],
    ['Pods forced off a live host', countOf('forced')],
    ['Errors of the drill, and floors that were beaten', countOf('error', 'floor beaten')],
  ].map(([name, value, limit = 0]) => ({ name, value, limit, met: !(value > limit) }));
  return {
    passed: results.length > 0 && targets.every(({ met }) => met),
    targets,
    total,
    byFault: grouped(results, ({ fault }) => fault),
    byRecovery: grouped(results, ({ job }) => job.recovery),
    byKind: grouped(results, ({ job }) => job.kind),
    notServed: grouped(
      all.filter((result) => !isServed(result)),
      ({ job }) => job.kind,
    ),
  };
}

function grouped(results, keyOf) {
  const keys = [...new Set(results.map(({ plan }) => keyOf(plan)))].sort();
  return Object.fromEntries(
    keys.map((key) => [key, figuresOf(results.filter(({ plan }) => keyOf(plan) === key))]),
  );
}

function figuresOf(results) {
  const struck = results.filter(({ floor }) => floor !== undefined);
  const recovered = struck.filter(({ seconds }) => seconds !== undefined);
  const ratios = recovered.map(ratioOf).filter((ratio) => ratio !== undefined);
  const chipSeconds = sum(struck.map((result) => result.chipSeconds));
  const meanOf = (phase) => mean(recovered.map(({ phases }) => phases[phase] ?? 0));
  return {
    failures: results.length,
    recovered: recovered.length,
    medianSeconds: median(recovered.map(({ seconds }) => seconds)),
    medianFloor: median(recovered.map(({ floor }) => floor)),
    medianRatio: median(ratios),
    worstRatio: ratios.length > 0 ? Math.max(...ratios) : undefined,
    chipSeconds,
    secondsAChip: mean(
      struck.map(
        ({ plan: { job }, chipSeconds }) => chipSeconds / job.replicas / chipsIn(job.shape),
      ),
    ),
    phases: Object.fromEntries(PHASES.map((phase) => [phase, meanOf(phase)])),
  };
}
