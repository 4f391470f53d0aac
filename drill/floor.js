import { HABITS, SECONDS, secondsToForm } from './world.js';

/**
 * The fewest seconds in which any controller could have the job whole again. No grace, Lease or
 * wait of a controller's own is in it. docs/reference/drill.md gives the formula in words.
 */
export function floorOf(plan, { hasWarmSpare = false } = {}) {
  const { fault, job, breaks } = plan;
  const form = secondsToForm(job.shape);
  const { stop } = HABITS[job.habit];
  if (fault === 'fleet-wide blip') return 0;
  if (fault === 'fleet-wide failure') return Math.max(SECONDS.dismantle + form, stop);
  if (fault === 'preemption')
    return stop + SECONDS.dismantle + secondsToForm(plan.urgentShape) + SECONDS.dismantle + form;

  const notices = breaks
    .map((broken) => (broken === 'host' ? SECONDS.sliceFails : 0))
    .map((notice) => (job.recovery === 'evict' ? withKueue(plan, notice) : notice));
  const inVain = fault === 'never forms' ? form : (plan.secondAfter ?? 0);
  const hardware = plan.spares === 0 ? SECONDS.mend : Math.max(...notices) + inVain;
  const slices = hardware + (hasWarmSpare ? 0 : form);
  const oldPods = job.waits ? oldPodsGone(plan, Math.min(...notices)) : 0;
  if (job.recovery === 'evict') return withKueue(plan, Math.max(slices, oldPods));
  // A repair needs Kueue only to place the new pods, which can be done while the Slice forms.
  return Math.max(slices, withKueue(plan, Math.max(oldPods, ...notices)));
}

function oldPodsGone({ job, breaks, peers, spares }, notice) {
  const { stop, grace } = HABITS[job.habit];
  // A crash is a sign that comes before GKE's, and it ends a Job's pods outright.
  const signal = peers === 'crash' ? 0 : notice;
  const live = peers === 'crash' && job.kind === 'Job' ? 0 : signal + stop;
  if (!breaks.includes('host')) return live;
  // No pod may be forced off a Node that is still Ready, or within its grace.
  const dead = Math.max(SECONDS.nodeUnknown, signal + grace);
  return Math.max(live, spares === 0 ? Math.min(dead, SECONDS.mend) : dead);
}

/** Nothing is evicted or started while Kueue is away. */
function withKueue({ fault, killAfter }, second) {
  if (fault !== 'Kueue killed' || second < killAfter) return second;
  return Math.max(second, killAfter + SECONDS.kueueAway);
}
