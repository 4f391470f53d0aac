import { counted } from '../../text/wording.js';
import type { Page, Span } from '../inspect/page.js';
import type { DoctorReport, Finding } from './examine.js';

/** One cause, such as a controller that is down, can orphan every Slice. */
const MOST_ALIKE = 5;
const AREA_WIDTH = 13;

export function renderFindings(page: Page, { areas, findings, unreadable }: DoctorReport): void {
  for (const { name, complete, skipped } of areas) {
    const own = findings.filter(({ area }) => area === name);
    page.line(
      { text: name.padEnd(AREA_WIDTH), tone: 'bold' },
      skipped ? { text: `not checked: ${skipped}`, tone: 'dim' } : verdictOn(own, complete),
    );
  }
  for (const id of new Set(findings.map((finding) => finding.id))) {
    const alike = findings.filter((finding) => finding.id === id);
    const rest = alike.splice(MOST_ALIKE).length;
    for (const finding of alike) renderFinding(page, finding);
    if (rest > 0) page.paragraph(`And ${rest} more like it; -o json lists all.`, '  ');
  }
  page.gaps(unreadable.filter(({ cause }) => cause !== 'not-served'));
  page.gap();
  const isComplete = areas.every(({ complete }) => complete);
  if (findings.length > 0) page.line(`${tally(findings)}.`);
  else page.line(isComplete ? 'No findings.' : 'No findings in what could be checked.');
}

function verdictOn(findings: Finding[], isComplete: boolean): Span {
  if (findings.length === 0)
    return isComplete ? { text: 'ok', tone: 'green' } : { text: 'not fully checked', tone: 'dim' };
  const hasErrors = findings.some(({ severity }) => severity === 'error');
  return { text: tally(findings), tone: hasErrors ? 'red' : 'yellow' };
}

function tally(findings: Finding[]): string {
  return ['error', 'warning']
    .flatMap((severity) => {
      const count = findings.filter((finding) => finding.severity === severity).length;
      return count > 0 ? [counted(count, severity)] : [];
    })
    .join(', ');
}

function renderFinding(page: Page, { id, severity, message, fix, commands }: Finding): void {
  page.gap();
  page.line(
    { text: `${severity}: `, tone: severity === 'error' ? 'red' : 'yellow' },
    { text: id, tone: 'bold' },
  );
  page.paragraph(message, '  ');
  page.paragraph(fix, '  Fix: ');
  page.commands(commands, 7);
}
