import { CST, Lexer, LineCounter, Parser } from 'yaml';
import { Unreadable } from './input.js';

/** A document is held in memory whole, at up to 500 bytes a token. */
const MOST_TOKENS = 600_000;
/** The library unquotes text a character at a time, so long text weighs as much as many tokens. */
const CHARACTERS_A_TOKEN = 16;
/** Far past what `ExpansionGuard` admits. It only spares the parser an endless descent. */
const DEEPEST_PARSED = 2000;

/** An item of a List that is too long to hold, with the offset at which that List's document begins. */
export type ListItem = CST.Document & { listAt: number };

/** The syntax tree of each document of a text. It throws Unreadable before one grows too large. */
export function* tokensOf(text: string, lines: LineCounter): Generator<CST.Token | ListItem> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let held = 0;
  let isLongList = false;
  for (const lexeme of new Lexer().lex(text)) {
    // JSON objects may follow one another with no `---`, as jq prints them and kubectl reads them.
    if (lexeme === '{' && holdsWholeFlowCollection(parser)) {
      yield* parser.end();
      yield { type: 'doc-end', offset: parser.offset, source: '' };
      yield* parser.next(CST.DOCUMENT);
      [held, isLongList] = [0, false];
    }
    for (const token of parser.next(lexeme)) {
      if (token.type === 'document') [held, isLongList] = [0, false];
      yield token;
    }
    held += 1 + (lexeme.startsWith('#') ? 0 : Math.floor(lexeme.length / CHARACTERS_A_TOKEN));
    if (held > MOST_TOKENS || isLongList) {
      const items = takeListItems(parser);
      if (items.length > 0) [held, isLongList] = [0, true];
      yield* items;
    }
    if (held > MOST_TOKENS)
      throw new Unreadable(
        `one document has over ${MOST_TOKENS} tokens; split it into several, with --- between them`,
        lines.lineStarts.length,
      );
    if (parser.stack.length > DEEPEST_PARSED)
      throw new Unreadable(
        `values are nested over ${DEEPEST_PARSED} deep`,
        lines.lineStarts.length,
      );
  }
  yield* parser.end();
}

/** Takes the finished objects out of the List that is being parsed, as documents of their own. */
function takeListItems({ stack }: Parser): ListItem[] {
  const [document, root, list] = stack;
  if (!CST.isCollection(root) || !CST.isCollection(list) || list.items.length < 2) return [];
  if (CST.resolveAsScalar(root.items.at(-1)?.key)?.value !== 'items') return [];
  // The parser takes an item in brackets for a key until it reaches their end.
  const values = list.items.slice(0, -1).map(({ key, value }) => value ?? key);
  if (list.type === 'block-map' || !values.every(CST.isCollection)) return [];
  list.items.splice(0, values.length);
  const [open] = list.items as [CST.CollectionItem];
  open.start = open.start.filter(({ type }) => type !== 'comma');
  const listAt = document!.offset;
  return values.map((value) => ({
    type: 'document',
    offset: value.offset,
    start: [],
    value,
    listAt,
  }));
}

/** The `kind` and `apiVersion` of the List that a text begins with. They may come after its items. */
export function headerOfList(text: string): Record<string, string | undefined> {
  try {
    for (const token of tokensOf(text, new LineCounter())) {
      if (token.type !== 'document' || 'listAt' in token) continue;
      const fields: CST.CollectionItem[] = CST.isCollection(token.value) ? token.value.items : [];
      const textOf = (name: string): string | undefined =>
        CST.resolveAsScalar(
          fields.find(({ key }) => CST.resolveAsScalar(key)?.value === name)?.value,
        )?.value;
      return { kind: textOf('kind'), apiVersion: textOf('apiVersion') };
    }
  } catch (error) {
    // The reading that asked will come to the same place, and report it with the right line.
    if (!(error instanceof Unreadable)) throw error;
  }
  return {};
}

function holdsWholeFlowCollection({ stack }: Parser): boolean {
  const [document, value, ...deeper] = stack;
  if (document?.type !== 'document' || deeper.length > 0) return false;
  const root = value ?? document.value;
  return root?.type === 'flow-collection' && root.end.length > 0;
}
