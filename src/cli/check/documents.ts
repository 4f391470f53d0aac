import { Composer, type Document, LineCounter, type Node, type Tags } from 'yaml';
import { isFields, type Path, quoted } from '../../webhook/job/fields.js';
import { ExpansionGuard } from './expansion.js';
import { Unreadable } from './input.js';
import { Locator } from './locator.js';
import { headerOfList, tokensOf } from './tokens.js';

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

  const listsOfItems = new Map<number, number>();
  let list: { at: number; header: object } | undefined;
  /** An item of a JobList has no kind of its own, so it is given as a List of one. */
  const typed = (item: SourceDocument, offset: number): SourceDocument => {
    const at = listsOfItems.get(offset);
    listsOfItems.delete(offset);
    const { value } = item;
    if (at === undefined || !isFields(value) || (value.kind && value.apiVersion)) return item;
    if (list?.at !== at) list = { at, header: headerOfList(text.slice(at)) };
    return {
      value: { ...list.header, items: [value] },
      lineOf: (path) => item.lineOf(path.slice(2)),
    };
  };

  const read = (document: Document.Parsed): SourceDocument | Unreadable => {
    try {
      const [fault] = document.errors;
      if (fault) {
        const cause = fault.message.slice(0, LONGEST_MESSAGE);
        const line = lineAt(fault.pos[0]);
        const written = text
          .slice(lines.lineStarts[line - 1], lines.lineStarts[line])
          .split('\n', 1)[0];
        return new Unreadable(`${NOT_YAML}: ${cause}, at ${quoted(written)}`, line);
      }
      guard.admit(document.contents);
      const locator = new Locator(guard.targets);
      const root = document.contents;
      const lineOf = (path: Path): number => (root ? lineOfNode(locator.nearest(root, path)) : 1);
      return typed({ value: document.toJS({ maxAliasCount: -1 }), lineOf }, document.range[0]);
    } catch (error) {
      return asUnreadable(error, lineAt(document.range[0]));
    }
  };
  try {
    for (const token of tokensOf(text, lines)) {
      if ('listAt' in token) listsOfItems.set(token.offset, token.listAt);
      yield* withoutStackTraces(() => [...composer.next(token)]).map(read);
    }
    yield* [...composer.end()].map(read);
  } catch (error) {
    // The composer holds each document back until the next begins.
    yield* [...composer.end()].map(read);
    yield asUnreadable(error, lines.lineStarts.length);
  }
}

/** The library makes an Error for each stray token, and their traces would outweigh the document. */
function withoutStackTraces<T>(run: () => T): T {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return run();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** The library throws plain errors for some faults, such as a merge of what is no map. */
function asUnreadable(error: unknown, line: number): Unreadable {
  if (error instanceof Unreadable) return error;
  return new Unreadable(`${NOT_YAML}: ${(error as Error).message}`, line);
}
