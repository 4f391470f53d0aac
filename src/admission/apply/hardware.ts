import PQueue from 'p-queue';
import { isRefusal, messageOf } from '../../kube/errors.js';
import type { Context } from '../context.js';
import { amended, withPastQuarantine } from '../decide/hardware/history.js';
import type { HardwarePlan, Marking } from '../decide/hardware/plan.js';
import { FAILURE_CONDITION, withCondition } from '../decide/status.js';
import type { Writers } from './apply.js';
import { NodeWriter } from './node-writer.js';
import { manifestsIn } from './slice-writer.js';
import { allOrFirstError } from './unconfirmed-writes.js';

const NODE_WRITES_AT_ONCE = 32;

/** Carries out a plan for the hardware. A write that fails stops no other. */
export class HardwareApplier {
  private readonly nodes: NodeWriter;

  constructor(
    private readonly context: Context,
    private readonly writers: Writers,
  ) {
    this.nodes = new NodeWriter(context, writers.recorder);
  }

  /** Call it in the same tick as the decision. */
  async apply(key: string, plan: HardwarePlan): Promise<void> {
    const { history, observer, log } = this.context;
    const { slices, failures } = this.writers;
    history.set(plan.history);
    for (const partition of plan.overLimit) {
      observer.onProblem?.('quarantine-limit');
      log.warn({ partition }, 'did not quarantine a failing partition: the limit is reached');
    }
    const releaseVerdicts = failures.acknowledge();
    slices.reserve(manifestsIn(plan.slices));
    const limit = new PQueue({ concurrency: NODE_WRITES_AT_ONCE });
    const marked = plan.markings.map((marking) => limit.add(() => this.mark(marking)));
    await allOrFirstError([
      allOrFirstError(marked.filter((_, at) => plan.markings[at]!.answers)).then(releaseVerdicts),
      ...marked,
      ...plan.lifts.map((lift) => limit.add(() => this.nodes.lift(lift))),
      slices.write(key, plan.slices),
      ...plan.causesOfDeath.map((cause) => this.storeCause(cause)),
    ]);
  }

  private async mark(marking: Marking): Promise<void> {
    const { history, observer, log } = this.context;
    const { record, answers } = marking;
    try {
      if ((await this.nodes.mark(marking)) && record)
        history.set(withPastQuarantine(history.current, record));
    } catch (error) {
      if (!answers || !isRefusal(error)) throw error;
      // A refusal will not pass, so the partition stays in service until it fails again.
      observer.onProblem?.('quarantine-refused');
      log.error({ cause: messageOf(error) }, 'cannot quarantine a partition');
      history.set(
        amended(
          history.current,
          ({ uid, pending }) =>
            uid === answers.failure && {
              pending: pending?.filter((partition) => partition !== answers.partition),
            },
        ),
      );
    }
  }

  private async storeCause({ workload, message }: HardwarePlan['causesOfDeath'][0]): Promise<void> {
    const { caches, clock } = this.context;
    const reason = 'RuntimeFailure';
    const condition = { type: FAILURE_CONDITION, status: 'True', reason, message } as const;
    await caches.workloads.patch(
      workload,
      withCondition(workload, condition, clock.now()),
      'status',
    );
    this.writers.recorder.warn(workload, reason, message);
  }
}
