import { CONTROLLER_NAME, type Workload } from './workload.js';

// A move makes slicegate a manager of fields that are Kueue's. Kueue clears them by leaving them out
// of a server-side apply, which fails while anyone else manages them, so no eviction could end.

const KUEUES_FIELDS = ['f:admission', 'f:unhealthyNodes'];

interface ManagedFieldsEntry {
  manager?: string;
  fieldsV1?: { 'f:status'?: Record<string, unknown> };
}

function ourStatusFields({ metadata }: Workload): Record<string, unknown>[] {
  return ((metadata.managedFields ?? []) as ManagedFieldsEntry[])
    .filter(({ manager }) => manager === CONTROLLER_NAME)
    .map(({ fieldsV1 }) => fieldsV1?.['f:status'] ?? {});
}

export function managesAssignment(workload: Workload): boolean {
  return ourStatusFields(workload).some((fields) => KUEUES_FIELDS.some((name) => name in fields));
}

export function withAssignmentDisowned(workload: Workload): Workload {
  const copy = { ...workload, metadata: structuredClone(workload.metadata) };
  for (const fields of ourStatusFields(copy)) for (const name of KUEUES_FIELDS) delete fields[name];
  return copy;
}
