import type { Kubectl } from '../inspect/options.js';
import type { Page } from '../inspect/page.js';
import type { TestReport } from './test.js';

const STEPS = { form: 'to form', labels: 'more for the labels', dismantle: 'to dismantle' };

export function renderTest(page: Page, report: TestReport, kubectl: Kubectl): void {
  const { id, result, slice, seconds, assumptions, leftBehind } = report;
  page.paragraph({
    text: {
      passed: `Cube ${id} passed.`,
      failed: `Cube ${id} failed. To keep jobs off it: slicegate cubes hold ${id}`,
      inconclusive: `The test could not tell whether cube ${id} is sound.`,
      interrupted: `The test of cube ${id} was interrupted.`,
    }[result],
    tone: 'bold',
  });
  const times = Object.entries(STEPS).flatMap(([step, words]) => {
    const took = seconds[step as keyof typeof STEPS];
    return took === null ? [] : `${took.toFixed(1)}s ${words}`;
  });
  if (times.length > 0) page.field('Took', [times.join(', ')]);
  for (const { text, held, detail } of assumptions) {
    const [label, tone] = held
      ? ['Held']
      : held === null
        ? ['Not seen']
        : ['Not held', 'red' as const];
    page.field(label, [{ text: detail ? `${text}: ${detail}` : text, tone }]);
  }
  if (leftBehind.length === 0) return;
  page.field('Left', [
    `The test's ${leftBehind.join(' and ')} could not be taken back. To finish:`,
  ]);
  page.commands(
    leftBehind.map((what) =>
      what === 'slice' ? kubectl('delete', 'slice', slice) : `slicegate cubes release ${id}`,
    ),
  );
}
