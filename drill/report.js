import { PHASES } from './judge.js';
import { RATIO_TARGETS, ratioOf } from './summary.js';

/** Every failure with a finding has its timeline printed. Of those that were only slow, this many. */
const SLOWEST_SHOWN = 3;

const fixed = (value, digits = 0) => value?.toFixed(digits) ?? '-';

const COLUMNS = {
  failures: (row) => row.failures,
  recovered: (row) => row.recovered,
  'median s': (row) => fixed(row.medianSeconds),
  'floor s': (row) => fixed(row.medianFloor),
  'median ratio': (row) => fixed(row.medianRatio, 2),
  'worst ratio': (row) => fixed(row.worstRatio, 2),
  'chip-s lost': (row) => fixed(row.chipSeconds),
  's a chip': (row) => fixed(row.secondsAChip),
};
const PHASE_COLUMNS = Object.fromEntries(
  PHASES.map((phase) => [phase, (row) => fixed(row.phases[phase], 1)]),
);

/** One line about a failure. */
export function headline(result) {
  const { number, fault, breaks, spares, peers, job } = result.plan;
  const what = `${fault}${breaks.length > 0 ? ` (${breaks}; peers ${peers}; spares ${spares})` : ''}`;
  const who = `${job.kind} ${job.replicas} x ${job.shape}, ${job.recovery}, ${job.habit}`;
  const time = `${fixed(result.seconds)} s / ${fixed(result.floor)} s = ${fixed(ratioOf(result), 2)}`;
  const kinds = new Set(result.findings.map(({ kind }) => kind.toUpperCase()));
  return [`#${number} ${what}`, who, time, ...kinds].join(' | ');
}

export function render(results, summary, { everyTimeline = false } = {}) {
  const served = results.filter(({ plan }) => !(plan.job.kind in summary.notServed));
  const slowest = served
    .filter((result) => result.findings.length === 0 && ratioOf(result) > RATIO_TARGETS.worst)
    .sort((a, b) => ratioOf(b) - ratioOf(a))
    .slice(0, SLOWEST_SHOWN);
  const faulty = served.filter(({ findings }) => findings.length > 0);
  const byFault = { ...summary.byFault, all: summary.total };
  const notServed = Object.entries(summary.notServed).map(([kind, it]) => `${it.failures} ${kind}`);
  const targets = Object.fromEntries(summary.targets.map((target) => [target.name, target]));
  return [
    ...(everyTimeline ? results : [...faulty, ...slowest]).map(story),
    table('Fault', byFault, COLUMNS),
    table('Mean seconds', byFault, PHASE_COLUMNS),
    table('Recovery', summary.byRecovery, COLUMNS),
    table('Job', summary.byKind, COLUMNS),
    ...(notServed.length > 0 ? [`Not served, and not counted: ${notServed.join(', ')}.`] : []),
    table('Target', targets, {
      measured: ({ value, limit }) => fixed(value, limit > 0 ? 2 : 0),
      'at most': ({ limit }) => limit,
      '': ({ met }) => (met ? 'met' : 'MISSED'),
    }),
    'GKE and the kubelet were played.',
  ].join('\n\n');
}

function story(result) {
  const { seed, number } = result.plan;
  return [
    headline(result),
    ...result.findings.map(({ kind, text }) => `  ${kind}: ${text}`),
    `  Replay it with --seed ${seed} --only ${number}`,
    ...result.timeline,
  ].join('\n');
}

function table(title, rows, columns) {
  const lines = [
    [title, ...Object.keys(columns)],
    ...Object.entries(rows).map(([name, row]) => [
      name,
      ...Object.values(columns).map((cell) => String(cell(row))),
    ]),
  ];
  const widths = lines[0].map((_, index) => Math.max(...lines.map((line) => line[index].length)));
  const pad = (cell, index) =>
    index === 0 ? cell.padEnd(widths[0]) : cell.padStart(widths[index]);
  return lines.map((line) => line.map(pad).join('  ').trimEnd()).join('\n');
}
