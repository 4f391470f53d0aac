import { counted } from '../../text/wording.js';
import type { Page } from '../inspect/page.js';
import type { StepResult } from './carry-out.js';
import type { ActionKind, Removal } from './plan.js';

/** The output of `uninstall -o json`: see docs/reference/commands.md. */
export interface UninstallReport {
  dryRun: boolean;
  steps: StepResult[];
  keptSlices: Removal['keptSlices'];
}

const MOST_NAMES = 20;
const WORDS: Record<ActionKind, { planned: string; done: string; noun: string }> = {
  'deactivate-check': {
    planned: 'Set Active=False on',
    done: 'Set Active=False on',
    noun: 'AdmissionCheck',
  },
  'lift-quarantine': {
    planned: 'Lift the quarantine of',
    done: 'Lifted the quarantine of',
    noun: 'Node',
  },
  'release-hold': { planned: 'Take the hold off', done: 'Took the hold off', noun: 'Node' },
  'delete-slice': { planned: 'Delete', done: 'Deleted', noun: 'unused Slice' },
  'unmark-workload': {
    planned: 'Take the finalizer and annotations off',
    done: 'Took the finalizer and annotations off',
    noun: 'Workload',
  },
  'delete-history': {
    planned: 'Delete the failure history in',
    done: 'Deleted the failure history in',
    noun: 'ConfigMap',
  },
};

export function renderPlan(page: Page, { steps, keptSlices, dryRun }: UninstallReport): void {
  if (steps.length === 0) page.line('There is nothing to take back.');
  for (const [action, { planned, noun }] of Object.entries(WORDS)) {
    const names = steps.filter((step) => step.action === action).map(({ name }) => name);
    renderList(page, `${planned} ${counted(names.length, noun)}:`, names);
  }
  renderKept(page, 'Keep', keptSlices);
  page.gap();
  if (steps.some(({ action }) => action === 'deactivate-check'))
    page.paragraph('Running jobs go on. A ClusterQueue that lists the check admits no new job.');
  if (dryRun) page.line('This was a dry run: nothing was changed.');
}

export function renderResult(page: Page, report: UninstallReport): void {
  const { steps, keptSlices } = report;
  if (steps.length === 0) return renderPlan(page, report);
  for (const [action, { done, noun }] of Object.entries(WORDS)) {
    const count = steps.filter((step) => step.action === action && step.result === 'done').length;
    if (count > 0) page.line(`${done} ${counted(count, noun)}.`);
  }
  renderKept(page, 'Kept', keptSlices);
  const failures = steps
    .filter(({ result }) => result === 'failed')
    .map(({ action, name, error }) => `${WORDS[action].planned} ${name}: ${error}`);
  renderList(page, `${counted(failures.length, 'step')} failed:`, failures);
  page.gap();
  page.field('Next', [
    failures.length > 0
      ? 'Remove the cause and run this again. It repeats only what is left.'
      : 'Take the check out of every ClusterQueue. Then run helm uninstall or kubectl delete -k deploy: until the webhooks are gone too, they refuse every TPU job.',
    ...(keptSlices.length > 0
      ? ['Nothing releases the kept Slices: run this again once their jobs have ended.']
      : []),
  ]);
}

function renderKept(page: Page, verb: string, kept: Removal['keptSlices']): void {
  renderList(
    page,
    `${verb} ${counted(kept.length, 'Slice')} in use:`,
    kept.map(({ name, reason }) => `${name}: ${reason}`),
  );
}

function renderList(page: Page, heading: string, items: string[]): void {
  if (items.length === 0) return;
  page.line({ text: heading, tone: 'bold' });
  for (const item of items.slice(0, MOST_NAMES)) page.paragraph(item, '  ');
  if (items.length > MOST_NAMES)
    page.line(`  and ${items.length - MOST_NAMES} more; -o json lists all`);
}
