import { fieldName, type Path } from './fields.js';
import type { Finding } from '../findings.js';

/** A number in the job. Its value is undefined when the field is malformed or we cannot see it. */
export interface Count {
  path: Path;
  value: number | undefined;
  isDefault: boolean;
  /** The fields that bound the value. The job's controller obeys them, and Kueue does not. */
  bounds?: Path[];
}

export function stated({ path, value, isDefault }: Count): string {
  return `${fieldName(path)} is ${isDefault ? 'not set, which means ' : ''}${value}`;
}

export interface BatchJob {
  spec: Path;
  name: string;
  /** The spec of the JobSet that it is part of, if any. */
  jobSetSpec?: Path;
}

/** Where a job keeps the templates of one replica, its size, and the number of such replicas. */
export interface Layout {
  name: string;
  template: Path;
  /** A second template, which makes the first of the pods. */
  leaderTemplate?: Path;
  /** Set when another object completes the template. `resources` is where its TPUs may be given. */
  partial?: { resources?: Path };
  /** The field that counts the pods. Without one, there is a single pod. */
  size?: Count;
  /** Where one pod fills the shape, `size` counts Slices instead. */
  repeatsSinglePods?: true;
  /** A field that must be the number of pods, or more. */
  atLeast?: Count;
  replicas?: Count;
  /** Set when Kueue cannot tell which replica a pod is of: the field to blame, and the fix. */
  unranked?: { path: Path; fix: string };
  /** Set when the job divides the pods further, which Slices cannot follow. */
  subgroups?: Path;
  /** Where an `exclusive-topology` annotation would apply to these pods. The first found counts. */
  exclusiveTopology?: Path[];
  /** Set when each replica is a Workload of its own. */
  workloadPerReplica?: true;
  /** Set when the Job controller runs the pods. */
  batchJob?: BatchJob;
  /**
   * What deleting pods would do to a job of another kind, if anything. `optIn` is the annotation that
   * asks for repair. Without this, the job's controller replaces deleted pods at once.
   */
  repairFindings?: (optIn: Path) => Finding[];
}

/** The innermost field that holds the layout's templates and counts, such as a Ray worker group. */
export function scopeOf(layout: Layout): Path {
  const counts = [layout.size, layout.replicas].flatMap((count) => (count ? [count.path] : []));
  const paths = [...templatePaths(layout), ...counts];
  const parting = layout.template.findIndex((key, at) => paths.some((path) => path[at] !== key));
  return parting < 0 ? layout.template : layout.template.slice(0, parting);
}

/** The leader's comes first. */
export function templatePaths({ leaderTemplate, template }: Layout): Path[] {
  return leaderTemplate ? [leaderTemplate, template] : [template];
}
