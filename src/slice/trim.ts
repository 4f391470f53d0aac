import { objectsIn } from '../conditions/conditions.js';
import type { Slice } from './slice.js';

/** Keeps whole every list and map that we patch. An unreadable spec matches no wanted Slice. */
export function trimSlice({ metadata, spec, status }: Slice): Slice {
  return {
    metadata: { ...metadata, managedFields: undefined },
    spec: {
      type: String(spec?.type),
      topology: String(spec?.topology),
      partitionIds: Array.isArray(spec?.partitionIds) ? spec.partitionIds.map(String) : [],
    },
    status: status && { conditions: objectsIn(status.conditions) },
  };
}
