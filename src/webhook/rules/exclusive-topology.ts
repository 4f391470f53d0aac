import type { Shape } from '../../slice/shape.js';
import { DOMAINS } from './domains.js';
import { type Path, valueAt } from '../job/fields.js';
import { error, type Finding, warning } from '../findings.js';
import type { Layout } from '../job/layout.js';
import type { Reader } from '../job/reader.js';

/** The layout's `exclusive-topology` annotations that name a part of the hardware. */
export function exclusiveHardware(layout: Layout, job: Reader): Path[] {
  return (layout.exclusiveTopology ?? []).filter((path) => DOMAINS.has(valueAt(job.object, path)));
}

/**
 * Kueue assigns nodes without regard to `exclusive-topology`. Where the two disagree, the scheduler
 * leaves pods Pending while their Slices are held. They always agree only if a Slice is one domain.
 */
export function exclusiveTopologyFindings(
  layouts: { layout: Layout; shape: Shape; count: number }[],
  job: Reader,
): Finding[] {
  const exclusive = layouts.flatMap(({ layout, shape, count }) => {
    const path = layout.exclusiveTopology?.find((candidate) => job.has(candidate));
    const domain = path && DOMAINS.get(valueAt(job.object, path));
    return path && domain ? { path, domain, shape, count } : [];
  });
  const replicas = exclusive.reduce((sum, { count }) => sum + count, 0);
  const fix = 'remove this annotation, since each replica gets a Slice of its own anyway';
  return exclusive.flatMap(({ path, domain, shape }) => {
    if (shape.chips === domain.chips) return [];
    if (shape.chips > domain.chips) {
      const message = `this holds a replica to one ${domain.name}, and ${shape.name} needs more, so some pods would never be scheduled; ${fix}`;
      return error(path, message);
    }
    const rival = replicas > 1 ? 'two replicas' : 'this job and another';
    const message = `Kueue may put ${rival} of ${shape.name} on one ${domain.name}, and this annotation would then keep one from being scheduled; ${fix}`;
    return replicas > 1 ? error(path, message) : warning(path, message);
  });
}
