import { JOBS } from '../src/sandbox/kinds.js';
import { leftovers } from '../test/stack/harness/judge.js';
import { strike } from './faults.js';
import { floorOf } from './floor.js';
import { neighbour, PRIORITIES } from './jobs.js';
import { fateOf, stateOf, strayTaints } from './judge.js';
import { now, Site } from './site.js';
import { HABITS, secondsToForm } from './world.js';

/** The seconds, beyond what the world imposes, that each stage is given. */
const PATIENCE = { start: 120, recovery: 300, cleanUp: 120 };
/** A job has recovered only if it is still whole this long after the fault's last sign. */
const STEADY = 10;

/** One failure, in three stages. `result.findings` has a `{ kind, text }` for all that went wrong. */
export class Trial {
  #site;
  #judge;
  #start = now();

  constructor(stack, plan) {
    this.plan = plan;
    this.result = { plan, findings: [] };
    this.#site = new Site(stack, plan);
  }

  /** Brings the job to train. */
  prepare() {
    return this.#stage(async (site, { job, warmSpare, waiter }) => {
      await site.open();
      site.deadline = now() + secondsToForm(job.shape) + PATIENCE.start;
      const earlier = warmSpare && (await site.submit(neighbour('earlier', job.shape, 'high')));
      const judge = await site.submit(job);
      if (!(await site.until(() => judge.wholeSince && (!earlier || earlier.wholeSince))))
        return this.#find('never started', 'the job did not train before the fault');
      if (earlier) await site.remove('earlier');
      else if (waiter) await site.submit(neighbour('waiter', job.shape, 'low'));
      await site.until(() => !judge.wholeSince, now() + STEADY);
      this.#judge = judge;
    });
  }

  /** Strikes the job, and follows it until it trains again or is given up. */
  measure() {
    const judge = this.#judge;
    return this.#stage(async (site, plan) => {
      if (!judge) return;
      if (!judge.wholeSince) return this.#find('stopped', 'the job stopped before any fault');
      const byPlace = judge.training.toSorted((a, b) => a.hosts[0].localeCompare(b.hosts[0]));
      const replicas = [...byPlace.slice(plan.replica), ...byPlace.slice(0, plan.replica)];
      const active = site.objects.slices.filter(
        (slice) => stateOf(slice) === 'ACTIVE' && !slice.metadata.deletionTimestamp,
      );
      const floor = floorOf(plan, { hasWarmSpare: active.length > replicas.length });
      this.#start = now();
      site.deadline = this.#start + floor + PATIENCE.recovery;
      judge.strike(this.#start);
      await strike(site, replicas);
      const recovered = await this.#steady();
      site.note(recovered ? 'the job is whole' : 'the job is given up');

      const seconds = recovered ? Math.max(0, judge.wholeSince - this.#start) : undefined;
      const { phases, chipSeconds } = judge;
      Object.assign(this.result, { floor, seconds, phases: { ...phases }, chipSeconds });
      if (!recovered) return this.#find(await this.#fate(), 'the job did not train again');
      if (seconds < floor - 1) this.#find('floor beaten', 'the formula is wrong for this failure');
      const stopped = judge.stoppedAmong(replicasToSpare(plan, replicas));
      for (let count = 0; count < stopped; count++)
        this.#find('stopped', 'a healthy replica lost its pods');
      for (const { metadata, spec } of site.objects.workloads)
        if (spec.priority !== PRIORITIES[spec.priorityClassRef?.name])
          this.#find('left behind', `the priority ${spec.priority} of ${metadata.name}`);
    });
  }

  /** Deletes the jobs while the hardware is still broken, and looks at what stays. */
  async cleanUp() {
    await this.#stage(async (site, { job }) => {
      site.note('the jobs are deleted');
      await site.remove();
      const left = () => [
        ...leftovers(site.objects),
        ...strayTaints(site.objects.nodes, site.broken, job.shape),
      ];
      await site.until(
        () => left().length === 0,
        now() + HABITS[job.habit].grace + PATIENCE.cleanUp,
      );
      for (const text of left()) this.#find('left behind', text);
    });
    this.result.findings.push(...this.#site.findings);
    this.result.timeline = this.#site.timeline.linesFrom(this.#start);
    await this.#stage((site) => site.close());
    return this.result;
  }

  note(text) {
    this.#site.note(text);
  }

  async #steady() {
    const [site, judge] = [this.#site, this.#judge];
    while (await site.until(() => judge.wholeSince))
      if (!(await site.until(() => !judge.wholeSince, now() + STEADY))) return true;
    return false;
  }

  async #fate() {
    const site = this.#site;
    const { name } = this.plan.job;
    const { items } = await site.api.listPage(JOBS, { namespace: site.name });
    const own = items.filter(({ metadata }) => metadata.name.startsWith(name));
    return fateOf(await site.read(name), own);
  }

  #find(kind, text) {
    this.result.findings.push({ kind, text });
  }

  /** An error spoils one failure, and the drill's exit code, but not the other failures. */
  async #stage(run) {
    await run(this.#site, this.plan).catch((error) => this.#find('error', error.stack));
  }
}

/** The replicas that the fault gives no reason to stop. The struck ones come first in `replicas`. */
export function replicasToSpare({ fault, job, breaks, spares }, replicas) {
  if (fault === 'fleet-wide blip') return replicas;
  const canRunOn = job.recovery === 'min-replicas' || (job.recovery === 'repair' && spares > 0);
  return canRunOn && breaks.length > 0 ? replicas.slice(breaks.length) : [];
}
