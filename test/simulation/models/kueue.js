import { stamp } from '../cluster/clock.js';
import { admissionOn, KUEUE_FINALIZER, pendingEntry, workloadFor } from './jobs.js';
import {
  conditionOf,
  entryOf,
  holds,
  isOver,
  OTHER_CHECK,
  OUR_CHECK,
  stateOf,
  withConditions,
  withEntry,
  withStatus,
} from './objects.js';
import { place } from './scheduler.js';

/** Kueue's life cycle of a Workload, one write at a time, each `kueueMs` after its cause. */
export class Kueue {
  /** By Workload UID. */
  jobs = new Map();
  /** By Workload name: our check entry as it was before each write of ours since Kueue's last. */
  olderEntries = new Map();
  /** By name: jobs whose Workload is made as soon as the last one of that name is gone. */
  resubmissions = new Map();
  dueAt = Infinity;

  constructor(world) {
    this.world = world;
    world.server.onChange(({ kind, name, before, after, write }) => {
      const hasEnded = kind === 'pods' && before?.metadata.deletionTimestamp !== undefined;
      if (kind === 'workloads' || kind === 'nodes' || hasEnded)
        this.lookAt(world.clock.now() + world.setup.kueueMs);
      if (kind !== 'workloads') return;
      if (!after && this.resubmissions.has(name)) world.clock.after(0, () => this.resubmit(name));
      if (entryOf(before) === entryOf(after)) return;
      if (write && after)
        this.olderEntries.set(name, [...(this.olderEntries.get(name) ?? []), entryOf(before)]);
      else this.olderEntries.delete(name);
    });
  }

  jobOf(workload) {
    return this.jobs.get(workload.metadata.uid);
  }

  submit(job) {
    const { server, fleet, clock, pods } = this.world;
    if (job.needsRanks) for (const pod of pods.countedFor(job.name)) pods.stop(pod);
    this.jobs.set(server.nextUid, job);
    server.create('workloads', workloadFor(job, fleet, clock.now()));
  }

  /** `byForce` strips the finalizers, as an impatient user does, which leaves the Slices behind. */
  remove(workload, byForce) {
    const { server } = this.world;
    const terminating = server.remove('workloads', workload);
    if (!terminating || !byForce) return;
    this.jobOf(workload).wasForcedOut = true;
    server.updateMetadata('workloads', terminating, { finalizers: [] });
  }

  replace(workload, job, byForce) {
    this.resubmissions.set(job.name, job);
    this.remove(workload, byForce);
  }

  resubmit(name) {
    if (!this.world.server.get('workloads', name)) this.submit(this.resubmissions.get(name));
    this.resubmissions.delete(name);
  }

  store(workload, conditions = {}) {
    const { server, clock } = this.world;
    server.update('workloads', withConditions(workload, conditions, clock.now()));
  }

  /** One write evicts and resets every check. The assignment stays until the job has stopped. */
  evict(workload, reason) {
    const lastTransitionTime = stamp(this.world.clock.now());
    const admissionChecks = workload.status.admissionChecks.map((entry) => {
      if (entry.state === 'Pending') return entry;
      const { retryCount = 0, ...rest } = entry;
      const reset = { ...rest, state: 'Pending', message: 'Reset', lastTransitionTime };
      return entry.state === 'Retry' ? { ...reset, retryCount: retryCount + 1 } : reset;
    });
    this.store(withStatus(workload, { admissionChecks }), { Evicted: ['True', reason] });
  }

  /** Resets no check. */
  takeQuota(workload) {
    const off = ['False', 'Pending'];
    const admitted = conditionOf(workload, 'Admitted') && { Admitted: off };
    this.store(withStatus(workload, { admission: undefined }), { QuotaReserved: off, ...admitted });
  }

  setActive(workload, active) {
    const metadata = { ...workload.metadata, generation: workload.metadata.generation + 1 };
    this.store({ ...workload, metadata, spec: { ...workload.spec, active } });
  }

  /** Kueue does not requeue a Workload that a check has rejected. */
  reactivate(earlier) {
    const workload = this.latest(earlier);
    if (workload?.spec.active === false && !this.jobOf(workload).wasRejected)
      this.setActive(workload, true);
  }

  removeCheck(workload) {
    const admissionChecks = workload.status.admissionChecks.filter(
      ({ name }) => name !== OUR_CHECK,
    );
    this.store(withStatus(workload, { admissionChecks }));
  }

  restoreCheck(earlier) {
    const workload = this.latest(earlier);
    if (!workload || entryOf(workload)) return;
    const entry = pendingEntry(OUR_CHECK, this.world.clock.now());
    this.store(
      withStatus(workload, { admissionChecks: [...workload.status.admissionChecks, entry] }),
    );
  }

  latest({ metadata }) {
    const workload = this.world.server.get('workloads', metadata.name);
    return workload?.metadata.uid === metadata.uid ? workload : undefined;
  }

  lookAt(at) {
    if (at >= this.dueAt) return;
    const { clock, server } = this.world;
    this.cancel?.();
    this.dueAt = at;
    this.cancel = clock.after(at - clock.now(), () => {
      this.dueAt = Infinity;
      for (const workload of server.list('workloads')) this.advance(workload);
    });
  }

  hasWaited(until) {
    if (until <= this.world.clock.now()) return true;
    this.lookAt(until);
    return false;
  }

  advance(workload) {
    if (isOver(workload)) return this.dropFinalizer(workload);
    const { state, lastTransitionTime, requeueAfterSeconds = 0 } = entryOf(workload) ?? {};
    if (state === 'Rejected' && workload.spec.active) {
      this.jobOf(workload).wasRejected = true;
      return this.setActive(workload, false);
    }
    if (!workload.status.admission) {
      if (!state) return this.restoreCheck(workload);
      // Nothing resets a Retry on a Workload without quota, and the scheduler passes it over.
      if (workload.spec.active && state !== 'Retry') this.reserve(workload);
    } else if (holds(workload, 'Evicted')) this.stopJob(workload);
    else if (!workload.spec.active) this.evict(workload, 'Deactivated');
    else if (state !== 'Retry') this.admit(workload);
    else if (this.hasWaited(Date.parse(lastTransitionTime) + requeueAfterSeconds * 1000))
      this.evict(workload, 'AdmissionCheck');
  }

  /**
   * Kueue waits until the pods are told to stop, and for a StatefulSet until they have ended. Here
   * the pods of a job that cannot be split may lag, which is harsher.
   */
  stopJob(workload) {
    const { pods } = this.world;
    const { needsRanks, replaces } = this.jobOf(workload);
    const own = () => pods.of(workload.metadata.uid);
    if (needsRanks) for (const pod of own()) pods.stop(pod);
    if (replaces !== 'gone' || own().length === 0) this.takeQuota(workload);
  }

  dropFinalizer(workload) {
    const { finalizers = [] } = workload.metadata;
    if (!finalizers.includes(KUEUE_FINALIZER)) return;
    this.world.server.updateMetadata('workloads', workload, {
      finalizers: finalizers.filter((name) => name !== KUEUE_FINALIZER),
    });
  }

  reserve(workload) {
    const job = this.jobOf(workload);
    const hosts = this.hasWaited(job.heldUntil ?? 0) && place(job, this.world);
    if (!hosts) return;
    job.placements++;
    job.reservedAt = this.world.clock.now();
    this.store(withStatus(workload, { admission: admissionOn(hosts, job) }), {
      QuotaReserved: ['True', 'QuotaReserved'],
      ...(conditionOf(workload, 'Evicted') && { Evicted: ['False', 'QuotaReserved'] }),
    });
  }

  admit(workload) {
    if (holds(workload, 'Admitted')) return;
    const job = this.jobOf(workload);
    const other = entryOf(workload, OTHER_CHECK);
    if (other?.state === 'Pending') {
      if (this.hasWaited(job.reservedAt + job.otherCheckMs))
        this.store(withEntry(workload, { ...other, state: 'Ready' }));
    } else if (stateOf(workload) === 'Ready') {
      this.store(workload, { Admitted: ['True', 'Admitted'] });
    }
  }
}
