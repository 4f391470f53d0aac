import { counted } from '../../text/wording.js';
import type { Page, Span, Tone } from '../inspect/page.js';
import { describePolicy } from '../inspect/slice-policy.js';
import type { DoctorReport, ReportedFinding } from './examine.js';
import type { Severity } from './finding.js';

/** One cause, such as a controller that is down, can orphan every Slice. */
const MOST_ALIKE = 5;
const AREA_WIDTH = 13;

const TONES: Record<Severity, Tone> = { error: 'red', warning: 'yellow', advice: 'cyan' };
const FROM_WORST: Severity[] = ['error', 'warning', 'advice'];

export function renderFindings(page: Page, report: DoctorReport): void {
  const { areas, findings, kueue, unreadable } = report;
  for (const { name, complete, skipped } of areas) {
    const own = findings.filter(({ area }) => area === name);
    page.line(
      { text: name.padEnd(AREA_WIDTH), tone: 'bold' },
      name === 'Kueue' && kueue ? `${kueue.version ?? 'unknown version'}: ` : '',
      skipped ? { text: `not checked: ${skipped}`, tone: 'dim' } : verdictOn(own, complete),
    );
  }
  for (const lines of report.policies.map(describePolicy).filter((some) => some.length > 0)) {
    page.gap();
    page.field('Policy', lines);
  }
  const worstFirst = FROM_WORST.flatMap((severity) => having(severity, findings));
  for (const id of new Set(worstFirst.map((finding) => finding.id))) {
    const alike = findings.filter((finding) => finding.id === id);
    const rest = alike.splice(MOST_ALIKE).length;
    for (const finding of alike) renderFinding(page, finding);
    if (rest > 0) page.paragraph(`And ${rest} more like it; -o json lists all.`, '  ');
  }
  page.gaps(unreadable.filter(({ cause }) => cause !== 'not-served'));
  page.gap();
  const incomplete = areas.filter(({ complete }) => !complete).length;
  // The area APIs needs no rights, so even a user who may read nothing has one complete.
  if (areas.length - incomplete <= 2 && unreadable.some(({ cause }) => cause !== 'not-served')) {
    const text = `doctor could check almost nothing: ${incomplete} of ${areas.length} areas were not fully checked, so this does not show that the cluster is healthy. Run it again with the rights that are listed under Not read.`;
    page.paragraph({ text, tone: 'yellow' });
  }
  if (findings.length > 0) page.line(`${tally(findings)}.`);
  else page.line(incomplete === 0 ? 'No findings.' : 'No findings in what could be checked.');
}

function verdictOn(findings: ReportedFinding[], isComplete: boolean): Span {
  if (findings.length === 0)
    return isComplete ? { text: 'ok', tone: 'green' } : { text: 'not fully checked', tone: 'dim' };
  const worst = FROM_WORST.find((severity) => having(severity, findings).length > 0)!;
  return {
    text: `${tally(findings)}${isComplete ? '' : ', not fully checked'}`,
    tone: TONES[worst],
  };
}

function having(severity: Severity, findings: ReportedFinding[]): ReportedFinding[] {
  return findings.filter((finding) => finding.severity === severity);
}

function tally(findings: ReportedFinding[]): string {
  return FROM_WORST.flatMap((severity) => {
    const count = having(severity, findings).length;
    if (count === 0) return [];
    return severity === 'advice'
      ? `${counted(count, 'piece')} of advice`
      : counted(count, severity);
  }).join(', ');
}

function renderFinding(
  page: Page,
  { id, severity, message, fix, commands }: ReportedFinding,
): void {
  page.gap();
  page.line({ text: `${severity}: `, tone: TONES[severity] }, { text: id, tone: 'bold' });
  page.paragraph(message, '  ');
  page.paragraph(fix, '  Fix: ');
  page.commands(commands, 7);
}
