import { CONTROLLER_NAME } from '../../workload/workload.js';
import { describeLeader } from '../inspect/controller.js';
import type { Page, Span } from '../inspect/page.js';
import { renderFleet } from './render-map.js';
import { renderTable } from './render-table.js';
import type { StatusReport } from './report.js';

export function renderStatus(page: Page, report: StatusReport): void {
  const { fleet, admissionChecks, leader, workloads, namespace, unreadable } = report;
  // First, where a screen that is too short cannot hide it.
  page.gaps(unreadable);
  page.gap();
  if (fleet) renderFleet(page, fleet);
  if (admissionChecks) page.field('Check', describeChecks(admissionChecks));
  page.field('Leader', [
    {
      text: describeLeader(leader, Date.parse(report.time)),
      tone: leader.state === 'stale' || leader.state === 'released' ? 'red' : undefined,
    },
  ]);
  page.gap();
  if (!workloads) return;
  if (workloads.length > 0) return renderTable(page, workloads, namespace === null);
  page.paragraph(
    namespace === null
      ? 'No Workload waits for Slices or holds any.'
      : `No Workload in ${namespace} waits for Slices or holds any. -A shows all namespaces.`,
  );
}

function describeChecks(checks: NonNullable<StatusReport['admissionChecks']>): Span[] {
  if (checks.length === 0)
    return [{ text: `none has the controllerName ${CONTROLLER_NAME}`, tone: 'red' }];
  return checks.map(({ name, active, message }) =>
    active ? `${name} is Active` : { text: `${name} is not Active: ${message}`, tone: 'red' },
  );
}
