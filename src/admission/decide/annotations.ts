import { hashOfSet, sliceName, type SliceSpec } from '../../slice/slice.js';
import { CONTROLLER_NAME, type Workload } from '../../workload/workload.js';
import type { Report } from './plan.js';

export const REPORT_ANNOTATIONS: Record<keyof Report, string> = {
  slices: 'slicegate.dev/slices',
  updateRevision: 'slicegate.dev/update-revision',
  currentRevision: 'slicegate.dev/current-revision',
};
const FIELDS = Object.keys(REPORT_ANNOTATIONS) as (keyof Report)[];

/** The most characters in `slicegate.dev/slices`. A longer list ends in `,+N`. */
const NAMES_LIMIT = 1024;

export function storedReport({ metadata }: Workload): Report {
  return Object.fromEntries(
    FIELDS.map((field) => [field, metadata.annotations?.[REPORT_ANNOTATIONS[field]]]),
  );
}

export function sameReport(a: Report, b: Report): boolean {
  return FIELDS.every((field) => a[field] === b[field]);
}

/**
 * The annotations that describe this assignment. The last one that ran stays on record. A caller
 * that has a Slice's `sliceName` at hand passes it as `specName`, which saves hashing it again.
 */
export function reportAssignment(
  workload: Workload,
  slices: { name: string; spec: SliceSpec; specName?: string }[],
): Report {
  const { currentRevision } = storedReport(workload);
  if (slices.length === 0) return { currentRevision };
  return {
    slices: joinNames(slices.map(({ name }) => name).sort()),
    updateRevision: hashOfSet(slices.map(({ spec, specName }) => specName ?? sliceName(spec))),
    currentRevision,
  };
}

export function promoted(report: Report): Report {
  return { ...report, currentRevision: report.updateRevision ?? report.currentRevision };
}

/** A copy with our finalizer and annotations as given. What others wrote is kept. */
export function withMetadata(workload: Workload, finalizer: boolean, report: Report): Workload {
  const metadata = { ...workload.metadata };
  const finalizers = metadata.finalizers ?? [];
  if (finalizers.includes(CONTROLLER_NAME) !== finalizer) {
    metadata.finalizers = finalizer
      ? [...finalizers, CONTROLLER_NAME]
      : finalizers.filter((name) => name !== CONTROLLER_NAME);
  }
  if (!sameReport(report, storedReport(workload))) {
    const annotations = (metadata.annotations = { ...metadata.annotations });
    for (const field of FIELDS) {
      const value = report[field];
      if (value === undefined) delete annotations[REPORT_ANNOTATIONS[field]];
      else annotations[REPORT_ANNOTATIONS[field]] = value;
    }
  }
  return { ...workload, metadata };
}

function joinNames(names: string[]): string {
  const all = names.join(',');
  if (all.length <= NAMES_LIMIT) return all;
  const kept = all.slice(0, all.lastIndexOf(',', NAMES_LIMIT - `,+${names.length}`.length));
  return `${kept},+${names.length - kept.split(',').length}`;
}
