import type { Path } from '../job/fields.js';
import { templatePaths } from '../job/layout.js';
import type { JobKind } from '../kinds.js';
import { Reader } from '../job/reader.js';

/** Reads an imaginary job in which every optional field is set, and every list has one item. */
class FullJob extends Reader {
  override has(): boolean {
    return true;
  }

  override items(path: Path): Path[] {
    return [[...path, 0]];
  }
}

/** Where any job of a kind keeps what we read. In these paths, 0 stands for each item of a list. */
export interface Outline {
  templates: Path[];
  /** Whether another object completes the templates, so that they need not show their TPUs. */
  isPartial: boolean;
  /** The fields that count the pods of one Slice. */
  sizes: Path[];
  /** The other fields outside the templates that we write, or that can make us refuse the job. */
  settings: Path[];
}

export function outlineOf(kind: JobKind): Outline {
  const layouts = kind.layouts(new FullJob({}));
  return {
    templates: layouts.flatMap(templatePaths),
    isPartial: kind.isRuntime ?? layouts.some(({ partial }) => partial),
    sizes: layouts.flatMap(({ size }) => (size ? [size.path] : [])),
    settings: layouts.flatMap(({ replicas, exclusiveTopology = [] }) => [
      ...(replicas?.bounds ? [replicas.path, ...replicas.bounds] : []),
      ...exclusiveTopology,
    ]),
  };
}
