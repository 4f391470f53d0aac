import { CASE_TARGETS, REACTION_TIMES_THE_FLOOR, REPAIR_TIMES_THE_FLOOR } from './targets.js';

function percentile(samples, share) {
  return samples.toSorted((a, b) => a - b)[Math.ceil(samples.length * share) - 1] ?? NaN;
}

export function median(samples) {
  const sorted = samples.toSorted((a, b) => a - b);
  return (
    (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.ceil((sorted.length - 1) / 2)]) / 2
  );
}

const time = (ms) =>
  ms >= 2000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 100 ? 1 : 0)} ms`;

/** Prints a Markdown table. A measure that was not taken has no row. */
export function printReport(results, size) {
  const all = (role, name) => results[role].flatMap((round) => round[name] ?? []);
  const ratioRow = (title, name, limit = REACTION_TIMES_THE_FLOOR, floorName = name) => {
    const [floor, controller] = [median(all('floor', floorName)), median(all('controller', name))];
    const value = controller / floor;
    return {
      value,
      limit,
      cells: [
        title,
        time(floor),
        time(controller),
        value < 1 && name === floorName ? 'in the noise' : value.toFixed(2),
        `${limit} × floor`,
      ],
    };
  };
  const limitRow = (title, value, limit, format) => ({
    value,
    limit,
    cells: [title, '', format(value), '', format(limit)],
  });

  const rows = [
    ratioRow('Reservation to Slice created', 'created'),
    ratioRow('Slice ACTIVE to Ready', 'ready'),
    ratioRow('Slice FAILED to Retry', 'retry'),
    ratioRow('Last pod ended to Slice deleted', 'released'),
    ratioRow(`${size.burst} Workloads at once, until all are Ready`, 'burst'),
    ratioRow("CPU for that burst, against the floor's wall time", 'burstCpu', 1, 'burst'),
    ratioRow(`One Workload of ${size.cubes} Slices, until all are created`, 'wide'),
    ratioRow(
      `Slice FAILED to its replacement, of ${Math.min(4, size.cubes)}`,
      'repairSmall',
      REPAIR_TIMES_THE_FLOOR,
    ),
    ratioRow(
      `Slice FAILED to its replacement, of ${size.cubes}`,
      'repairWide',
      REPAIR_TIMES_THE_FLOOR,
    ),
    limitRow('Reservation to Pending message', median(all('controller', 'message')), 1000, time),
    limitRow(
      'Peak memory',
      Math.max(...all('controller', 'peakMiB')),
      size.blocks > 1 ? 160 : 130,
      (mib) => `${mib.toFixed(0)} MiB`,
    ),
    limitRow(
      'Webhook, 99th percentile, during the burst',
      percentile(all('controller', 'webhook'), 0.99),
      50,
      time,
    ),
  ].filter(({ value }) => !Number.isNaN(value));

  printTable([
    ['Measure', 'Floor', 'Controller', 'Ratio', 'Target', 'Met'],
    ...rows.map(({ cells, value, limit }) => [...cells, value <= limit ? 'yes' : 'NO']),
  ]);
}

/** `small` and `large` each have a `count` and the `figures` that were measured at it. */
export function printCase(title, [small, large]) {
  const shown = (value) => value.toFixed(value < 100 ? 1 : 0);
  console.log();
  printTable([
    [title, String(small.count), String(large.count), 'Growth', 'Target', 'Met'],
    ...Object.entries(large.figures).map(([name, value]) => {
      const limit = CASE_TARGETS[name]?.(small.figures, large.figures);
      return [
        name,
        shown(small.figures[name]),
        shown(value),
        shown(value / small.figures[name]),
        ...(limit === undefined ? ['', ''] : [shown(limit), value <= limit ? 'yes' : 'NO']),
      ];
    }),
  ]);
}

function printTable(table) {
  const widths = table[0].map((_, column) =>
    Math.max(...table.map((cells) => cells[column].length)),
  );
  table.splice(
    1,
    0,
    widths.map((width) => '-'.repeat(width)),
  );
  for (const cells of table)
    console.log(`| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`);
}
