import { existsSync } from 'node:fs';
import { SetupError } from '../kube/errors.js';

export interface Settings {
  /** A Kueue manager to run in place of the stand-in. */
  kueueProgram?: string;
  /** Published CRDs to install in place of ours. */
  crdFolder?: string;
}

/** Read these first, so that a mistake in them shows before anything is started. */
export function settingsFrom({ KUEUE_BIN, SLICEGATE_CRD_DIR } = process.env): Settings {
  for (const [name, path] of Object.entries({ KUEUE_BIN, SLICEGATE_CRD_DIR })) {
    if (path && !existsSync(path))
      throw new SetupError(`${name} names ${path}, which does not exist.`);
  }
  if (KUEUE_BIN && !SLICEGATE_CRD_DIR)
    throw new SetupError("KUEUE_BIN needs SLICEGATE_CRD_DIR, a folder with that release's CRDs.");
  return { kueueProgram: KUEUE_BIN || undefined, crdFolder: SLICEGATE_CRD_DIR || undefined };
}
