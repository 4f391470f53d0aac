import { printable, printableJson, wantsColour } from '../../text/terminal.js';
import type { Gap } from './reader.js';

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, cyan: 36 };
export type Tone = keyof typeof CODES;

/** Text in one tone. */
export type Span = string | { text: string; tone: Tone | undefined };

export interface Look {
  width: number;
  colour: boolean;
}

const NARROWEST = 40;
const LABEL_WIDTH = 11;
/** A message of GKE's can have 32 KB, which would push the answer off the screen. */
const LONGEST_PARAGRAPH = 2000;
const KEPT_AT_THE_END = 400;

export function terminalLook(): Look {
  const { stdout, env } = process;
  const width = (stdout.isTTY ? stdout.columns : Number(env.COLUMNS)) || 80;
  return { width: Math.max(NARROWEST, width), colour: wantsColour() };
}

export function textOf(span: Span): string {
  return printable(typeof span === 'string' ? span : span.text);
}

/** Breaks at spaces. A word that is longer than a line stays whole, so that it can be copied. */
export function wrap(text: string, width: number): string[] {
  return fill(printable(text).split(' ').filter(Boolean), width);
}

function fill(words: string[], width: number): string[] {
  const lines: string[] = [];
  for (const word of words) {
    const last = lines.at(-1);
    if (last === undefined || last.length + 1 + word.length > width) lines.push(word);
    else lines[lines.length - 1] = `${last} ${word}`;
  }
  return lines;
}

function shortened(text: string): string {
  const excess = text.length - LONGEST_PARAGRAPH;
  if (excess <= 0) return text;
  const start = text.slice(0, LONGEST_PARAGRAPH - KEPT_AT_THE_END).replace(/[\ud800-\udbff]$/, '');
  const end = text.slice(-KEPT_AT_THE_END).replace(/^[\udc00-\udfff]/, '');
  return `${start} [${excess} characters left out; -o json has all] ${end}`;
}

export function sentence(text: string): string {
  return /[.!?]$/.test(text.trimEnd()) ? text.trimEnd() : `${text.trimEnd()}.`;
}

/** A command's text output. All of it passes through `line`, where control characters are escaped. */
export class Page {
  readonly lines: string[] = [];

  constructor(readonly look: Look = terminalLook()) {}

  line(...spans: Span[]): void {
    const painted = spans.map((span) => {
      const tone = this.look.colour && typeof span !== 'string' && span.tone;
      return tone ? `\x1b[${CODES[tone]}m${textOf(span)}\x1b[0m` : textOf(span);
    });
    this.lines.push(painted.join('').trimEnd());
  }

  /** One empty line between two parts, and none at the top. */
  gap(): void {
    if (this.lines.at(-1)) this.lines.push('');
  }

  /** Wrapped text, whose first line starts with `lead` and whose others are indented as far. */
  paragraph(span: Span, lead: Span = ''): void {
    const indent = textOf(lead).length;
    const tone = typeof span === 'string' ? undefined : span.tone;
    wrap(shortened(textOf(span)), this.look.width - indent).forEach((text, at) =>
      this.line(at === 0 ? lead : ' '.repeat(indent), { text, tone }),
    );
  }

  /** A label, and beside it paragraphs. Leading spaces indent a paragraph further. */
  field(label: string, paragraphs: Span[]): void {
    paragraphs.forEach((span, at) => {
      const indent = LABEL_WIDTH + textOf(span).search(/\S|$/);
      const text = (at === 0 ? label : '').padEnd(indent);
      this.paragraph(span, { text, tone: at === 0 ? 'bold' : undefined });
    });
  }

  /** A field whose lines break between its items only. */
  list(label: string, items: string[]): void {
    this.field(label, fill(items, this.look.width - LABEL_WIDTH));
  }

  /** Never wrapped, so that they can be pasted. */
  commands(commands: string[], indent = LABEL_WIDTH + 2): void {
    for (const text of commands) this.line(' '.repeat(indent), { text, tone: 'cyan' });
  }

  gaps(gaps: Gap[]): void {
    this.gap();
    this.field(
      'Not read',
      gaps.map(({ message }) => ({ text: sentence(message), tone: 'yellow' })),
    );
  }

  toString(): string {
    return `${this.lines.join('\n').trimEnd()}\n`;
  }
}

/** Prints a report as JSON, or as `render` lays it out. */
export function print<Report>(
  report: Report,
  output: 'text' | 'json',
  render: (page: Page, report: Report) => void,
): void {
  const page = new Page();
  if (output === 'text') render(page, report);
  process.stdout.write(output === 'json' ? `${printableJson(report)}\n` : page.toString());
}
