import { counted } from '../../text/wording.js';
import { PARTITION_ID_LABEL } from '../../node/labels.js';
import { CUBE } from '../../slice/shape.js';
import type { Page, Span, Tone } from '../inspect/page.js';
import type { ChipState, Cube, CubeState, FleetReport } from './fleet.js';

/** Each state has a sign of its own, so colour adds nothing that is needed. */
const SIGNS: Record<CubeState, { text: string; tone: Tone }> = {
  'in-use': { text: '#', tone: 'green' },
  'partly-used': { text: '+', tone: 'green' },
  forming: { text: '~', tone: 'yellow' },
  idle: { text: 'o', tone: 'cyan' },
  releasing: { text: '-', tone: 'blue' },
  free: { text: '.', tone: 'dim' },
  failed: { text: 'X', tone: 'red' },
  unhealthy: { text: '!', tone: 'red' },
  quarantined: { text: 'Q', tone: 'magenta' },
  held: { text: 'H', tone: 'magenta' },
  unknown: { text: '?', tone: 'dim' },
};
const GROUP = 8;
/** Three rows hold a full block. */
const MOST_GROUPS = 6;
const MOST_TROUBLES = 8;
const INDENT = '  ';

const wordsFor = (state: string): string => state.replace('-', ' ');
const number = (count: number): string => count.toLocaleString('en-US');

export function renderFleet(page: Page, { blocks, chips, strandedChips }: FleetReport): void {
  if (blocks.length === 0)
    return page.field('Fleet', [`No Node has the label ${PARTITION_ID_LABEL[CUBE]}.`]);

  for (const { id, cubes } of blocks) {
    page.line(
      { text: id === null ? 'No block label' : `Block ${id}`, tone: 'bold' },
      `  ${counted(cubes.length, 'cube')}`,
    );
    renderCubes(page, cubes);
  }
  page.gap();
  renderLegend(page, chips.unknown > 0);
  page.gap();

  const totals = (Object.keys(SIGNS) as ChipState[])
    .filter((state) => chips[state] > 0)
    .map((state) => `${number(chips[state])} ${wordsFor(state)}`);
  page.list('Chips', [`${number(chips.total)}:`, ...totals.map(withComma)]);
  if (strandedChips > 0)
    page.field('Stranded', [
      `${number(strandedChips)} free or idle chips are in partly used cubes`,
    ]);
  if (chips.unknown === 0) page.field('Fits now', blocks.map(describeFit));
  renderTroubles(
    page,
    blocks.flatMap(({ cubes }) => cubes),
  );
}

function describeFit({ id, largestFit }: FleetReport['blocks'][number]): string {
  const fit = largestFit && `up to ${largestFit.shape} (${number(largestFit.chips)} chips)`;
  return `${id ?? 'no block'}: ${fit ?? 'nothing'}`;
}

function withComma(text: string, at: number, all: string[]): string {
  return at < all.length - 1 ? `${text},` : text;
}

function renderCubes(page: Page, cubes: Cube[]): void {
  const room = page.look.width - INDENT.length;
  // A block that fits on one row with a space after each cube is easier to count that way.
  const space = cubes.length * 2 + cubes.length / GROUP <= room ? ' ' : '';
  const perRow = space
    ? cubes.length
    : GROUP * Math.min(MOST_GROUPS, Math.floor(room / (GROUP + 1)));
  for (let start = 0; start < cubes.length; start += perRow) {
    const spans = cubes
      .slice(start, start + perRow)
      .flatMap(({ state }, at) => [SIGNS[state], space + ((at + 1) % GROUP === 0 ? ' ' : '')]);
    page.line(INDENT, ...spans);
  }
}

function renderLegend(page: Page, hasUnknown: boolean): void {
  const cell = 15;
  const entries = Object.entries(SIGNS)
    .filter(([state]) => hasUnknown || state !== 'unknown')
    .map(([state, sign]): Span[] => [sign, ` ${wordsFor(state)}`.padEnd(cell - 1)]);
  const perRow = Math.min(5, Math.floor((page.look.width - INDENT.length) / cell));
  for (let start = 0; start < entries.length; start += perRow)
    page.line(INDENT, ...entries.slice(start, start + perRow).flat());
}

function renderTroubles(page: Page, cubes: Cube[]): void {
  const troubled = cubes.filter(({ detail }) => detail !== null);
  const rest = troubled.length - MOST_TROUBLES;
  page.field('Trouble', [
    ...troubled
      .slice(0, MOST_TROUBLES)
      .map(({ id, state, detail }) => `${SIGNS[state].text} ${id}: ${detail}`),
    ...(rest > 0 ? [`and ${counted(rest, 'more cube')}; -o json lists all`] : []),
  ]);
}
