import { meaningOf, source } from './source.js';

const { fieldOf, GROUPS, kinds } = source;

const START = '<!-- `npm run generate` writes these tables from src/config/table.ts. -->';
const END = '<!-- The generated tables end here. -->';

function tableOf(title, rows) {
  if (rows.length === 0) return '';
  const isField = ({ scopes }) => scopes.includes('queue');
  const columns = [
    [title, ({ flag }) => `\`${flag}\``],
    ['Default', ({ unset, otherwise = '' }) => (unset === undefined ? otherwise : `\`${unset}\``)],
    ['SlicePolicy field', (row) => (isField(row) ? `\`${fieldOf(row)}\`` : '')],
    ['Meaning', (row) => meaningOf(row) + (row.page ? ` ([more](${row.page}))` : '')],
  ].filter(([, cellOf]) => rows.some(cellOf));
  return [
    columns.map(([heading]) => heading),
    columns.map(() => '---'),
    ...rows.map((row) => columns.map(([, cellOf]) => cellOf(row))),
  ]
    .map((cells) => `| ${cells.join(' | ')} |`)
    .join('\n');
}

export function withFlagTables(text) {
  const [start, end] = [text.indexOf(START), text.indexOf(END)];
  if (start < 0 || end < start) throw new Error(`The flags page needs ${START} and then ${END}`);
  const isGate = ({ kind }) => kind === kinds.GATE;
  const sections = Object.entries(GROUPS).flatMap(([heading, rows]) => [
    `### ${heading}`,
    tableOf(
      'Flag',
      rows.filter((row) => !isGate(row)),
    ),
    tableOf('Gate in `--feature-gates`', rows.filter(isGate)),
  ]);
  return [text.slice(0, start) + START, ...sections, text.slice(end)].join('\n\n');
}
