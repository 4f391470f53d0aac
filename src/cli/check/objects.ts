import { type Fields, isFields, type Path, quoted } from '../../webhook/job/fields.js';
import { documentsIn, type SourceDocument } from './documents.js';
import { extentOf } from './extent.js';
import { Unreadable } from './input.js';
import { jobsIn } from './jobs.js';

/** Each value of a job can lead to a finding. The largest real jobs have a few thousand. */
const MOST_VALUES_IN_A_JOB = 25_000;
/** An item may be a group of pods, which costs far more to judge than its few values suggest. */
const LONGEST_LIST_IN_A_JOB = 5000;

export interface SourceObject extends SourceDocument {
  value: Fields & { kind: string };
}

/** Each Kubernetes object of a text, with lists taken apart and empty documents left out. */
export function* objectsIn(text: string): Generator<SourceObject | Unreadable> {
  for (const document of documentsIn(text)) {
    if (document instanceof Unreadable) yield document;
    else yield* unpack(document.value, [], document);
  }
}

function isTooLarge(job: Fields): boolean {
  const { values, longest } = extentOf(job);
  return values > MOST_VALUES_IN_A_JOB || longest > LONGEST_LIST_IN_A_JOB;
}

function* unpack(
  value: unknown,
  at: Path,
  document: SourceDocument,
): Generator<SourceObject | Unreadable> {
  const lineOf = (path: Path): number => document.lineOf([...at, ...path]);
  if (value === null) return;
  if (!isFields(value)) {
    const fix = Array.isArray(value) ? '; put its items under kind: List' : '';
    yield new Unreadable(`${quoted(value)} is not a Kubernetes object${fix}`, lineOf([]));
  } else if (typeof value.kind !== 'string' || value.kind === '') {
    yield new Unreadable('this is not a Kubernetes object, since it has no kind', lineOf([]));
  } else if (/list\s*$/i.test(value.kind) && Array.isArray(value.items)) {
    // The API server leaves the kind off the items of a JobList.
    const kind = value.kind.trim().slice(0, -'List'.length);
    for (const [index, item] of (value.items as unknown[]).entries()) {
      const typed = kind && isFields(item) ? { apiVersion: value.apiVersion, kind, ...item } : item;
      yield* unpack(typed, [...at, 'items', index], document);
    }
  } else if (jobsIn(value).length > 0 && isTooLarge(value)) {
    yield new Unreadable(
      `this job has over ${MOST_VALUES_IN_A_JOB} values, or a list of over ${LONGEST_LIST_IN_A_JOB}; make it smaller`,
      lineOf([]),
    );
  } else {
    yield { value: value as SourceObject['value'], lineOf };
  }
}
