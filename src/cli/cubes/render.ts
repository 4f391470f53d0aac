import { counted } from '../../text/wording.js';
import { type Page, sentence, type Tone } from '../inspect/page.js';
import type { Gap } from '../inspect/reader.js';
import { ago, span } from '../inspect/time.js';
import type { CubeDetail, JobRow } from './detail.js';
import type { DrainReport } from './drain.js';
import type { CubeRow, FailureRow } from './report.js';
import type { ServiceReport } from './service.js';

export interface CubeList {
  windowSeconds: number | null;
  cubes: CubeRow[];
  gaps: Gap[];
}

const TONES: Record<CubeRow['state'], Tone | undefined> = {
  quarantined: 'red',
  unhealthy: 'red',
  probing: 'yellow',
  held: 'yellow',
  missing: 'dim',
  'in-service': undefined,
};
const FAILED: Record<FailureRow['when'], string> = {
  forming: 'failed to form',
  running: 'failed after it had formed',
  probe: 'failed to form as a probe of this cube alone',
};
export const FATES: Record<DrainReport['slices'][number]['fate'], string> = {
  move: 'its replica moves to a spare, or else its job gets Retry',
  retry: 'its job gets Retry',
  delete: 'it is deleted once no pod uses it',
  leaving: 'GKE is dismantling it',
  stays: 'it was made by hand, and stays',
};
const NO_HISTORY =
  'No failure history is stored. The controller keeps one under --record-failures, with the roles in deploy/.';

export function renderList(page: Page, { cubes, windowSeconds, gaps }: CubeList): void {
  const widest = (cells: string[]): number => Math.max(...cells.map(({ length }) => length)) + 2;
  const idWidth = widest(['CUBE', ...cubes.map(({ id }) => id)]);
  const stateWidth = widest(['STATE', ...cubes.map(({ state }) => state)]);
  const countWidth = widest(['FAILURES', ...cubes.map(describeCount)]);
  if (cubes.length === 0) page.line('No cube needs attention.');
  else
    page.line({
      text: `${'CUBE'.padEnd(idWidth)}${'STATE'.padEnd(stateWidth)}${'FAILURES'.padEnd(countWidth)}OUT OF SERVICE`,
      tone: 'bold',
    });
  for (const cube of cubes) {
    const state = { text: cube.state.padEnd(stateWidth), tone: TONES[cube.state] };
    page.line(
      cube.id.padEnd(idWidth),
      state,
      describeCount(cube).padEnd(countWidth),
      describeDowntime(cube),
    );
    if (cube.reasons.length > 0) page.paragraph(describeReasons(cube), '  ');
    if (cube.maintenanceAt) page.paragraph(describeMaintenance(cube.maintenanceAt), '  ');
    if (cube.lastFailure)
      page.paragraph(
        `${ago(cube.lastFailure.at, Date.now())}: ${describeFailure(cube.lastFailure)}`,
        '  ',
      );
  }
  page.gap();
  if (windowSeconds !== null)
    page.paragraph(`Failures and times are those of the last ${span(windowSeconds * 1000)}.`);
  else if (gaps.length === 0) page.paragraph(NO_HISTORY);
  page.gaps(gaps);
}

export function renderDetail(page: Page, cube: CubeDetail): void {
  const { history, quarantines, nodes, slices, jobs, windowSeconds, gaps } = cube;
  const orNone = (lines: string[]): string[] => (lines.length > 0 ? lines : ['None.']);
  page.field('Cube', [cube.id]);
  page.field('Block', [cube.block ?? 'unknown']);
  page.field('State', [
    { text: cube.state, tone: TONES[cube.state] },
    ...(cube.reasons.length > 0 ? [describeReasons(cube)] : []),
    ...(cube.maintenanceAt ? [describeMaintenance(cube.maintenanceAt)] : []),
    ...(windowSeconds !== null && cube.outOfServiceSeconds
      ? [`Out of service for ${describeDowntime(cube)} of the last ${span(windowSeconds * 1000)}.`]
      : []),
  ]);
  page.gap();
  const summary =
    windowSeconds === null
      ? gaps.length > 0
        ? 'Not known.'
        : NO_HISTORY
      : `${describeCount(cube)} in the last ${span(windowSeconds * 1000)}.`;
  page.field('Failures', [summary, ...history.map((row) => `${row.at} ${describeFailure(row)}`)]);
  page.field(
    'Quarantine',
    quarantines.map(({ at, until }) => `From ${at} until ${until}.`),
  );
  page.gap();
  page.field('Slices', orNone(slices.map(({ name, state }) => `${name} is ${state}`)));
  page.field('Jobs', orNone(jobs.map(describeJob)));
  page.field(
    'Nodes',
    orNone(
      nodes.map(({ name, ready, cordoned, health }) =>
        [name, ready ? 'Ready' : 'NotReady', health, cordoned && 'cordoned']
          .filter(Boolean)
          .join(' '),
      ),
    ),
  );
  page.gaps(gaps);
}

export function renderService(page: Page, { action, id, nodes, jobs, gaps }: ServiceReport): void {
  const failed = nodes.filter(({ result }) => result === 'failed');
  const changed = counted(nodes.filter(({ result }) => result === 'changed').length, 'node');
  if (failed.length > 0) {
    page.paragraph(
      `Could not change ${failed.length} of the ${counted(nodes.length, 'node')} of cube ${id}. Remove the cause and run this again.`,
    );
    page.paragraph(`${failed[0]!.name}: ${failed[0]!.error}`, '  ');
  } else if (action === 'hold') {
    page.paragraph(`Cube ${id} is held (${changed} changed). Kueue places no new job on it.`);
    page.field('Still here', jobs.map(describeJob));
  } else page.paragraph(`Cube ${id} is neither held nor quarantined now (${changed} changed).`);
  page.gaps(gaps);
}

export function renderDrain(page: Page, report: DrainReport): void {
  const { id, result, slices, jobs, gaps } = report;
  if (result === 'failed') return renderService(page, { ...report, action: 'hold' });
  const release = `slicegate cubes release ${id}`;
  page.paragraph(
    {
      planned: `A drain would hold cube ${id} and empty it. Nothing was changed.`,
      drained: `Cube ${id} is held and empty. To put it back: ${release}`,
      'timed-out': `Cube ${id} is not empty yet. The controller goes on draining it, until ${release}`,
      blocked: `Cube ${id} is held, but slicegate deletes no Slice that was made by hand. Delete it yourself, and run this again.`,
      unknown: `Cube ${id} is held and being drained, but its Slices could not be read.`,
    }[result],
  );
  page.field(
    'Slices',
    slices.map(({ name, fate }) => `${name}: ${FATES[fate]}`),
  );
  page.field('Jobs', jobs.map(describeJob));
  page.gaps(gaps);
}

function describeDowntime({ outOfServiceSeconds }: CubeRow): string {
  return outOfServiceSeconds ? span(outOfServiceSeconds * 1000) : '-';
}

function describeMaintenance(at: string): string {
  return `GKE has scheduled maintenance for ${at} (${ago(at, Date.now())}).`;
}

function describeCount({ failures, sharedFailures }: CubeRow): string {
  return `${failures}${sharedFailures > 0 ? `, and ${sharedFailures} shared` : ''}`;
}

function describeReasons({ reasons, until }: CubeRow): string {
  return sentence(reasons.join('; ')) + (until ? ` The taint ends at ${until}.` : '');
}

function describeFailure(row: FailureRow): string {
  const { slice, workload, when, message, partitions, fault, evidence } = row;
  const blame = {
    'this-cube': evidence ? ` This cube is at fault: ${evidence}.` : '',
    unknown: ` It is not known which of its ${partitions} cubes was at fault.`,
    'another-cube': ' Another cube was at fault.',
    maintenance: ' It was under maintenance.',
    fleet: ' Most of the fleet failed at the same time.',
  }[fault];
  return `Slice ${slice}${workload ? ` of ${workload}` : ''} ${FAILED[when]}: ${sentence(message)}${blame}`;
}

function describeJob({ workload, job, admitted }: JobRow): string {
  return `Workload ${workload}${job ? ` (${job})` : ''}, ${admitted ? 'admitted' : 'not yet admitted'}`;
}
