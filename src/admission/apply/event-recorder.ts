import { cutToBytes } from '../../text/wording.js';
import { messageOf } from '../../kube/errors.js';
import {
  type EventReport,
  NOTE_LIMIT_BYTES,
  type ObjectReference,
  referenceTo,
  sendEvent,
} from '../../kube/events.js';
import type { Background } from '../../runtime/background.js';
import { jobOf } from '../../workload/lifecycle.js';
import { CONTROLLER_NAME, type Workload, WORKLOADS } from '../../workload/workload.js';
import type { Context } from '../context.js';

const LARGEST_BACKLOG = 10_000;

/** Emits Events without holding up a reconcile. One that cannot be stored is logged and dropped. */
export class EventRecorder {
  private readonly sending = new Set<Promise<void>>();

  constructor(
    private readonly context: Context,
    private readonly background: Background,
  ) {}

  /** Waits for a quiet moment. */
  later(regarding: ObjectReference, type: EventReport['type'], reason: string, note: string): void {
    const report = this.report(regarding, type, reason, note);
    if (this.background.backlog < LARGEST_BACKLOG) this.background.submit(() => this.send(report));
    else this.drop(report, 'too many Events are waiting');
  }

  note(workload: Workload, reason: string, note: string): void {
    this.later(referenceTo(WORKLOADS, workload), 'Normal', reason, note);
  }

  /** Goes out at once, and to the job as well, since that is where its user looks. */
  warn(workload: Workload, reason: string, note: string): void {
    const job = jobOf(workload);
    const { namespace } = workload.metadata;
    const jobs = job
      ? [{ apiVersion: job.apiVersion, kind: job.kind, name: job.name, uid: job.uid, namespace }]
      : [];
    for (const regarding of [referenceTo(WORKLOADS, workload), ...jobs]) {
      const sent = this.send(this.report(regarding, 'Warning', reason, note)).finally(() =>
        this.sending.delete(sent),
      );
      this.sending.add(sent);
    }
  }

  /** Resolves when no warning is in flight. */
  async flush(): Promise<void> {
    await Promise.all(this.sending);
  }

  private report(
    regarding: ObjectReference,
    type: EventReport['type'],
    reason: string,
    note: string,
  ): EventReport {
    return {
      regarding,
      type,
      reason,
      note: cutToBytes(note, NOTE_LIMIT_BYTES),
      at: this.context.clock.now(),
    };
  }

  private send(report: EventReport): Promise<void> {
    const { api, clock, instance } = this.context;
    return sendEvent(
      api,
      { controller: CONTROLLER_NAME, instance },
      report,
      clock,
      this.background.signal,
    ).catch((error: unknown) => this.drop(report, messageOf(error)));
  }

  private drop({ regarding, reason }: EventReport, cause: string): void {
    this.context.observer.onProblem?.('event-dropped');
    this.context.log.warn(
      { kind: regarding.kind, name: regarding.name, reason, cause },
      'dropped an Event',
    );
  }
}
