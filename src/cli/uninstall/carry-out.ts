import PQueue from 'p-queue';
import { adviceFor, isConflict, isNotFound, messageOf } from '../../kube/errors.js';
import type { ActionKind, Step } from './plan.js';

export interface StepResult<Action = ActionKind> {
  action: Action;
  name: string;
  result: 'planned' | 'done' | 'failed';
  error: string | null;
}

const CONCURRENT_STEPS = 8;
const MOST_ATTEMPTS = 8;

export function planned<Action>({ action, name }: Step<Action>): StepResult<Action> {
  return { action, name, result: 'planned', error: null };
}

/** One kind of step after another. A step that fails stops no other. */
export async function carryOut<Action>(steps: Step<Action>[]): Promise<StepResult<Action>[]> {
  const queue = new PQueue({ concurrency: CONCURRENT_STEPS });
  const outcomes: StepResult<Action>[][] = [];
  for (const action of new Set(steps.map((step) => step.action))) {
    const alike = steps.filter((step) => step.action === action);
    outcomes.push(await Promise.all(alike.map((step) => queue.add(() => resultOf(step)))));
  }
  return outcomes.flat();
}

async function resultOf<Action>(step: Step<Action>): Promise<StepResult<Action>> {
  for (let attempt = 1; ; attempt++) {
    try {
      await step.take();
    } catch (error) {
      if (isConflict(error) && attempt < MOST_ATTEMPTS) continue;
      if (adviceFor(error) === undefined) throw error;
      if (!isNotFound(error))
        return { ...planned(step), result: 'failed', error: messageOf(error) };
    }
    return { ...planned(step), result: 'done' };
  }
}
