import { counted } from '../../text/wording.js';
import { type Page, type Span, textOf, wrap } from '../inspect/page.js';
import { describeRepairReport, type RepairReport } from '../inspect/repairs.js';
import { jobName, TONES } from '../inspect/workload-state.js';
import { span } from '../inspect/time.js';
import type { WorkloadRow } from './workloads.js';

const HEADINGS = ['WORKLOAD', 'OWNER', 'SHAPE', 'SLICES', 'CHECK', 'WAITED'];
const GUTTER = 2;
/** With less room than this beside the other columns, a message goes under its row. */
const NARROWEST_MESSAGE = 50;
const MOST_MESSAGE_LINES = 3;
const MOST_REPAIRS = 4;
const MESSAGE_INDENT = 2;

export function renderTable(page: Page, workloads: WorkloadRow[], withNamespace: boolean): void {
  const { width } = page.look;
  const withPods = workloads.some(({ state }) => state === 'running');
  const columns = withPods ? [...HEADINGS, 'PODS'] : HEADINGS;
  const rows = workloads.map((row) => cellsOf(row, withNamespace).slice(0, columns.length));
  const starts = columnStarts([columns, ...rows], width);
  const end = starts.at(-1)!;
  const isBeside = width - end >= NARROWEST_MESSAGE;
  const isStacked = starts[1] === GUTTER;
  const indent = isBeside ? end : MESSAGE_INDENT + (isStacked ? GUTTER : 0);

  const headings = isBeside ? [...columns, 'MESSAGE'] : columns;
  renderRow(
    page,
    headings.map((text) => ({ text, tone: 'bold' })),
    starts,
  );
  workloads.forEach(({ message, state, pods, repairs }, at) => {
    const tone = state === 'running' && !pods?.unready.length ? 'dim' : undefined;
    const lines = clip(message, width - indent).map((text): Span => ({ text, tone }));
    renderRow(page, [...rows[at]!, ...(isBeside ? lines.splice(0, 1) : [])], starts);
    for (const line of lines) page.line(' '.repeat(indent), line);
    for (const repair of repairsToShow(repairs)) page.paragraph(repair, ' '.repeat(indent));
  });
}

/** Those that are under way or, if none is, the last one. */
function repairsToShow(repairs: RepairReport[]): Span[] {
  const open = repairs.filter(({ step }) => step !== null);
  if (open.length === 0)
    return repairs.slice(0, 1).map((last) => ({ text: describeRepairReport(last), tone: 'dim' }));
  const rest = open.splice(MOST_REPAIRS).length;
  const lines = [
    ...open.map(describeRepairReport),
    ...(rest > 0 ? [`and ${counted(rest, 'more repair')}`] : []),
  ];
  return lines.map((text) => ({ text, tone: 'yellow' }));
}

function cellsOf(row: WorkloadRow, withNamespace: boolean): Span[] {
  const { namespace, name, owner, shapes, slices, check, waitedSeconds } = row;
  return [
    withNamespace ? `${namespace}/${name}` : name,
    owner ? jobName(owner) : '-',
    shapes.join(',') || '-',
    slices.wanted > 0 ? `${slices.ready ?? '?'}/${slices.wanted}` : '-',
    { text: check ?? '-', tone: TONES[check ?? ''] },
    waitedSeconds === null ? '-' : span(waitedSeconds * 1000),
    podsCell(row),
  ];
}

/** Pods that have succeeded are no longer wanted, so a healthy job always shows `n/n`. */
function podsCell({ state, pods }: WorkloadRow): Span {
  if (!pods) return state === 'running' ? '?' : '-';
  const text = `${pods.ready}/${pods.wanted - pods.succeeded}`;
  return { text, tone: pods.unready.length > 0 ? 'yellow' : undefined };
}

/**
 * Where each column starts, and last where a message would. When the whole table does not fit, the
 * first column has no width, which gives each Workload's name a line of its own.
 */
function columnStarts(rows: Span[][], width: number): number[] {
  const widest = (column: number, limit = Infinity): number =>
    rows
      .map((cells) => textOf(cells[column]!).length)
      .reduce((most, length) => (length <= limit ? Math.max(most, length) : most));
  const widths = rows[0]!.map((_, column) => widest(column));
  const excess = (): number => widths.reduce((sum, each) => sum + each + GUTTER, -GUTTER) - width;
  if (excess() > 0) widths[0] = 0;
  // One long owner, or list of shapes, must not push every other row over the edge.
  for (const column of [1, 2])
    if (excess() > 0) widths[column] = widest(column, widths[column]! - excess());
  return widths.reduce((starts, each) => [...starts, starts.at(-1)! + each + GUTTER], [0]);
}

/** No name is cut: after a cell that is too wide, the row goes on in the next line, as in `df`. */
function renderRow(page: Page, cells: Span[], starts: number[]): void {
  let [spans, used]: [Span[], number] = [[], 0];
  cells.forEach((cell, column) => {
    if (used > 0 && used + GUTTER > starts[column]!) {
      page.line(...spans);
      [spans, used] = [[], 0];
    }
    spans.push(' '.repeat(starts[column]! - used), cell);
    used = starts[column]! + textOf(cell).length;
  });
  page.line(...spans);
}

/** `explain` and `-o json` have the whole message. */
function clip(message: string, width: number): string[] {
  const lines = wrap(message, width);
  return lines.slice(0, MOST_MESSAGE_LINES).map((line, at) => {
    const isCut = line.length > width || (at === MOST_MESSAGE_LINES - 1 && lines.length > at + 1);
    return isCut ? `${line.slice(0, width - 3).replace(/[\ud800-\udbff]$/, '')}...` : line;
  });
}
