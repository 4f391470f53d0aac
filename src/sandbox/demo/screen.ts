import { styleText } from 'node:util';
import { printable, wantsColour } from '../../text/terminal.js';

export type Tone = 'bold' | 'dim' | 'green' | 'yellow' | 'red' | 'cyan';

const WIDEST = 110;
const INDENT = '   ';

/** All that the demo prints. */
export class Screen {
  private readonly width = Math.min(process.stdout.columns || 100, WIDEST);
  private readonly startedAt = Date.now();
  private closed = false;

  get seconds(): number {
    return (Date.now() - this.startedAt) / 1000;
  }

  heading(text: string): void {
    this.write(`\n${paint('bold', text)}`);
  }

  say(text: string): void {
    this.hanging(INDENT, text);
  }

  term(name: string, text: string): void {
    this.hanging(INDENT + name.padEnd(11), text, undefined, 'cyan');
  }

  /** Something that was seen in the cluster, and who did it. */
  event(actor: string, text: string, tone?: Tone): void {
    this.hanging(
      `${INDENT}${this.seconds.toFixed(1).padStart(5)}s ${actor.padEnd(10)}`,
      text,
      tone,
      'dim',
    );
  }

  observed(text: string): void {
    this.hanging(`${INDENT}✓ `, text, 'green', 'green');
  }

  /** Never wrapped, so that it can be copied. */
  command(line: string): void {
    this.write(INDENT + paint('cyan', `$ ${printable(line)}`));
  }

  output(text: string): void {
    for (const line of text.trimEnd().split('\n'))
      this.write(`${INDENT}${paint('dim', '│')} ${printable(line)}`.trimEnd());
  }

  complaint(text: string): void {
    const lines = text.split('\n').flatMap((line) => this.wrap(line, INDENT.length + 2));
    for (const line of lines) this.write(`${INDENT}${paint('dim', '│')} ${paint('red', line)}`);
  }

  /** What happens during the clean-up is no part of the story. */
  close(): void {
    this.closed = true;
  }

  private hanging(label: string, text: string, tone?: Tone, labelTone?: Tone): void {
    for (const [index, line] of this.wrap(text, label.length).entries())
      this.write((index ? ' '.repeat(label.length) : paint(labelTone, label)) + paint(tone, line));
  }

  private wrap(text: string, margin: number): string[] {
    const room = Math.max(this.width - margin, 30);
    return printable(text).match(new RegExp(`\\S.{0,${room - 1}}(?= |$)|\\S+`, 'g')) ?? [];
  }

  private write(line: string): void {
    if (!this.closed) process.stdout.write(`${line}\n`);
  }
}

function paint(tone: Tone | undefined, text: string): string {
  return tone && wantsColour() ? styleText(tone, text) : text;
}
