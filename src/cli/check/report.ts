import { Document, isCollection, Scalar, visit } from 'yaml';
import type { Fields } from '../../webhook/job/fields.js';
import { printable, printableJson } from '../../text/terminal.js';
import { counted } from '../../text/wording.js';
import { extentOf } from './extent.js';
import type { CheckedObject } from './judge.js';

/** Input that could not be judged. This is the shape of `-o json`. */
export interface UnreadInput {
  file: string;
  line?: number;
  message: string;
}

const LONGEST_NAME = 253;
/** No job nests deeper. Past this, indenting would make the output many times longer than the input. */
const DEEPEST_INDENTED = 24;

/** Each line starts `file:line:`, which editors and CI systems turn into a link. */
export function checkedObjectLines(checked: CheckedObject): string[] {
  const { file, line, kind, name, reason, slices, findings, changes = [] } = checked;
  const object = [kind, name].flatMap((part) => part?.slice(0, LONGEST_NAME) ?? []).join('/');
  const at = (where: number, text: string): string =>
    printable(`${file}:${where}: ${object}: ${text}`);
  return [
    ...changes.map((change) => at(change.line, `changed: ${change.field}: ${change.message}`)),
    ...(reason ? [at(line, `passed over: ${reason}`)] : []),
    ...slices.map(({ podSet, shape, count, chipsPerSlice, podsPerSlice }) => {
      const size = `${counted(podsPerSlice, 'pod')} on ${chipsPerSlice} chips${count === 1 ? '' : ' each'}`;
      return at(
        line,
        `ok: ${counted(count, 'Slice')} of ${shape} for ${podSet.slice(0, LONGEST_NAME)} (${size})`,
      );
    }),
    ...findings.map((finding) => at(finding.line, `${finding.severity}: ${finding.message}`)),
  ];
}

export function unreadLine({ file, line, message }: UnreadInput): string {
  return printable(`slicegate: ${file}${line === undefined ? '' : `:${line}`}: ${message}`);
}

export function summaryLine(checkedObjects: CheckedObject[], unread: UnreadInput[]): string {
  const withResult = (result: CheckedObject['result']): number =>
    checkedObjects.filter((checked) => checked.result === result).length;
  const warnings = checkedObjects
    .flatMap(({ findings }) => findings)
    .filter(({ severity }) => severity === 'warning');
  return [
    `${withResult('ok')} ok`,
    `${withResult('mistakes')} with mistakes`,
    `${withResult('passed-over')} passed over`,
    ...(warnings.length > 0 ? [counted(warnings.length, 'warning')] : []),
    ...(unread.length > 0 ? [`${unread.length} unreadable`] : []),
  ].join(', ');
}

export function jsonText(report: object): string {
  const isDeep = extentOf(report).depth > DEEPEST_INDENTED;
  return isDeep ? printable(JSON.stringify(report)) : printableJson(report);
}

function isTooDeep(ancestors: readonly unknown[]): boolean {
  return ancestors.filter(isCollection).length >= DEEPEST_INDENTED;
}

/** A YAML document that kubectl reads back as `manifest`, with control characters as escapes. */
export function manifestLines(manifest: Fields): string[] {
  const document = new Document(manifest, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  visit(document, {
    Collection(_, collection, ancestors) {
      if (isTooDeep(ancestors)) collection.flow = true;
    },
    Scalar(_, scalar, ancestors) {
      // Only double quotes give the escapes of `printable` their meaning.
      const text = String(scalar.value).replaceAll('\n', '');
      const hasDeepLines = text !== String(scalar.value) && isTooDeep(ancestors);
      if (printable(text) !== text || hasDeepLines) scalar.type = Scalar.QUOTE_DOUBLE;
    },
  });
  const yaml = document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
  return ['---', ...yaml.slice(0, -1).split('\n').map(printable)];
}
