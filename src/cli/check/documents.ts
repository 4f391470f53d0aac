import {
  type Alias,
  Composer,
  CST,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  type Tags,
} from 'yaml';
import { type Path, quoted } from '../../webhook/fields.js';
import { ExpansionGuard } from './expansion.js';
import { Unreadable } from './input.js';

/** A document is held in memory whole, at a few hundred bytes a token. */
const MOST_TOKENS = 5_000_000;
const LONGEST_MESSAGE = 200;
const NOT_YAML = 'this is not valid YAML or JSON';

export interface SourceDocument {
  value: unknown;
  /** The line of a field or, if it is missing, of the nearest one around it. */
  lineOf(path: Path): number;
}

/** kubectl reads YAML 1.1, where `0644` is octal and `no` is false, but keeps `1:30` and dates as text. */
function kubectlTags(tags: Tags): Tags {
  const kept = tags.filter(
    (tag) =>
      typeof tag !== 'string' &&
      tag.format !== 'TIME' &&
      /:(map|seq|str|null|bool|int|merge)$/.test(tag.tag),
  );
  // The library's 1.1 floats would take `.` and `e2` for numbers.
  return [...kept, 'floatExp', 'float'];
}

/** Each YAML or JSON document of a text in turn. A broken one does not stop those after it. */
export function* documentsIn(text: string): Generator<SourceDocument | Unreadable> {
  const lines = new LineCounter();
  const lineAt = (offset: number): number => lines.linePos(offset).line;
  const lineOfNode = (node: Node): number => lineAt(node.range?.[0] ?? 0);
  const guard = new ExpansionGuard(lineOfNode);
  const composer = new Composer({
    schema: 'yaml-1.1',
    customTags: kubectlTags,
    uniqueKeys: false,
    logLevel: 'error',
  });

  const read = (document: Document.Parsed): SourceDocument | Unreadable => {
    try {
      const [fault] = document.errors;
      if (fault) {
        const cause = fault.message.slice(0, LONGEST_MESSAGE);
        const line = lineAt(fault.pos[0]);
        const written = text.slice(lines.lineStarts[line - 1]).split('\n', 1)[0];
        return new Unreadable(`${NOT_YAML}: ${cause}, at ${quoted(written)}`, line);
      }
      guard.admit(document.contents);
      const { targets } = guard;
      const root = document.contents;
      return {
        value: document.toJS({ maxAliasCount: -1 }),
        lineOf: (path) => (root ? lineOfNode(nearest(root, path, targets)) : 1),
      };
    } catch (error) {
      return asUnreadable(error, lineAt(document.range[0]));
    }
  };
  try {
    for (const document of composer.compose(tokensOf(text, lines))) yield read(document);
  } catch (error) {
    yield asUnreadable(error, lines.lineStarts.length);
  }
}

/** The library throws plain errors for some faults, such as a merge of what is no map. */
function asUnreadable(error: unknown, line: number): Unreadable {
  if (error instanceof Unreadable) return error;
  return new Unreadable(`${NOT_YAML}: ${(error as Error).message}`, line);
}

function* tokensOf(text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let tokens = 0;
  for (const lexeme of new Lexer().lex(text)) {
    // JSON objects may follow one another with no `---`, as jq prints them and kubectl reads them.
    if (lexeme === '{' && holdsWholeFlowCollection(parser)) {
      yield* parser.end();
      yield { type: 'doc-end', offset: parser.offset, source: '' };
      yield* parser.next(CST.DOCUMENT);
      tokens = 0;
    }
    tokens = lexeme === '---' ? 0 : tokens + 1;
    if (tokens > MOST_TOKENS)
      throw new Unreadable(
        `one document has over ${MOST_TOKENS} tokens; split it into several, with --- between them`,
        lines.lineStarts.length,
      );
    yield* parser.next(lexeme);
  }
  yield* parser.end();
}

function holdsWholeFlowCollection({ stack }: Parser): boolean {
  const [document, value, ...deeper] = stack;
  if (document?.type !== 'document' || deeper.length > 0) return false;
  const root = value ?? document.value;
  return root?.type === 'flow-collection' && root.end.length > 0;
}

type Targets = Map<Alias, Node>;

function nearest(root: Node, path: Path, targets: Targets): Node {
  let place = root;
  let parent: unknown = root;
  for (const key of path) {
    const child = childOf(parent, key, targets);
    if (!child) break;
    [place, parent] = child;
  }
  return place;
}

/** Where a field or item is written, and its value, through aliases and merges. */
function childOf(
  parent: unknown,
  name: string | number,
  targets: Targets,
): [Node, unknown] | undefined {
  const node = isAlias(parent) ? targets.get(parent) : parent;
  if (isSeq(node)) {
    const item = node.items[Number(name)];
    return isNode(item) ? [item, item] : undefined;
  }
  if (!isMap(node)) return undefined;
  const own = node.items.find(({ key }) => isScalar(key) && String(key.value) === name);
  if (own) return [own.key as Node, own.value];
  return node.items
    .filter(({ key }) => isScalar(key) && key.source === '<<')
    .flatMap(({ value }) => (isSeq(value) ? value.items : [value]))
    .map((merged) => childOf(merged, name, targets))
    .find((child) => child !== undefined);
}
