import { counted, listSome } from '../../text/wording.js';
import { type Page, sentence, type Span, type Tone } from '../inspect/page.js';
import { jobName, type WorkloadState, TONES } from '../inspect/workload-state.js';
import { ago } from '../inspect/time.js';
import type {
  Check,
  ExplainReport,
  Explanation,
  Holder,
  Next,
  PodSets,
  Quota,
  SliceState,
} from './explanation.js';

const MOST_SLICES = 12;
const MOST_HOLDERS = 4;
const SUMMARY_TONES: Partial<Record<WorkloadState, Tone>> = { running: 'green', rejected: 'red' };

export function renderExplanation(page: Page, report: ExplainReport): void {
  const now = Date.parse(report.time);
  const job = report.jobWithoutWorkload;
  if (job) {
    page.paragraph({ text: `${jobName(job)} in ${job.namespace}`, tone: 'bold' });
    page.paragraph(job.summary);
    renderNext(page, job.next);
  }
  for (const workload of report.workloads) {
    page.gap();
    renderWorkload(page, workload, now);
  }
  page.gaps(report.unreadable);
  const dependsOnFlags = ({ state, decision }: Explanation): boolean =>
    decision !== null && (state === 'pending' || decision.actions.length > 0);
  if (report.flags === 'defaults' && report.workloads.some(dependsOnFlags)) {
    const text =
      "The controller's flags were not read from a Deployment; this assumes the defaults.";
    page.field('Note', [{ text, tone: 'dim' }]);
  }
}

function renderWorkload(page: Page, workload: Explanation, now: number): void {
  const { namespace, name, owner, state, summary, slices, deadline, decision } = workload;
  const title = `Workload ${namespace}/${name}${owner ? ` of ${jobName(owner)}` : ''}`;
  page.paragraph({ text: title, tone: 'bold' });
  const isStopping = decision?.verdict === 'Retry' || decision?.verdict === 'Rejected';
  page.paragraph({ text: summary, tone: isStopping ? 'red' : SUMMARY_TONES[state] });
  page.gap();
  page.field('Quota', describeQuota(workload.quota, state, now));
  page.field(
    'Check',
    workload.checks.flatMap((check) => describeCheck(check, workload, now)),
  );
  page.field('Placement', workload.placement.flatMap(describePodSets));
  page.field('Slices', slices ? describeSlices(slices) : ['unknown']);
  page.field('Failure', describeFailure(workload, now));
  page.field('Revision', describeRevisions(workload.revisions));
  if (deadline) page.field('Deadline', [`${deadline} (${ago(deadline, now)})`]);
  renderNext(page, workload.next);
}

function renderNext(page: Page, { message, commands }: Next): void {
  page.gap();
  page.field('Next', [message]);
  page.commands(commands);
}

function describeQuota(quota: Quota, state: WorkloadState, now: number): Span[] {
  const { since, localQueue, clusterQueue, flavors, message } = quota;
  const where = [
    localQueue && `LocalQueue ${localQueue}`,
    clusterQueue && `ClusterQueue ${clusterQueue}`,
    flavors.length > 0 && `flavor ${listSome(flavors)}`,
  ];
  return [
    since ? `reserved ${ago(since, now)}` : state === 'finished' ? 'given back' : 'not reserved',
    ...detail(where.filter(Boolean).join(', ')),
    ...detail(state === 'queued' && message && `Kueue says: ${message}`),
  ];
}

function describeCheck(
  check: Check,
  { summary, decision, state }: Explanation,
  now: number,
): Span[] {
  const whose = check.ours === false ? " (not slicegate's)" : '';
  const since = check.since ? ` (set ${ago(check.since, now)})` : '';
  const isSaid = summary.includes(check.message.replace(/\. Waiting until .*$/, ''));
  // Kueue leaves the message of an earlier placement on a check that it finds Pending.
  const isOutdated = check.ours && decision !== null && !['pending', 'running'].includes(state);
  const reset = state === 'rejected' && check.state === 'Pending' ? ' (reset by Kueue)' : '';
  return [
    { text: `${check.name}${whose} is ${check.state}${reset || since}`, tone: TONES[check.state] },
    ...detail(!isSaid && !isOutdated && check.message),
  ];
}

function describePodSets({ podSets, pods, shape, slices, nodes }: PodSets): Span[] {
  const hosts = nodes.length > 2 ? `${nodes[0]} ... ${nodes.at(-1)}` : nodes.join(', ');
  return [
    `${podSets.join(' + ')}: ${counted(pods, 'pod')} for ${counted(slices, 'Slice')} of ${shape}${hosts ? '' : ', not placed'}`,
    ...detail(hosts && `on ${counted(nodes.length, 'node')}: ${hosts}`),
  ];
}

function describeSlices(slices: SliceState[]): Span[] {
  const isReady = ({ phase }: SliceState): boolean => phase === 'active';
  // Of a long list, those that are not ready are what the reader came for.
  const shown =
    slices.length > MOST_SLICES
      ? slices.toSorted((a, b) => Number(isReady(a)) - Number(isReady(b)))
      : [...slices];
  const rest = shown.splice(MOST_SLICES);
  const more = `and ${rest.length} more, ${rest.filter(isReady).length} of them ACTIVE; -o json lists all`;
  return [...shown.flatMap(describeSlice), ...(rest.length > 0 ? [more] : [])];
}

function describeSlice({ name, phase, detail: state, partitions, holders }: SliceState): Span[] {
  const words = { 'not-created': 'not created yet', terminating: 'being deleted' };
  const tones: Partial<Record<string, Tone>> = { active: 'green', failed: 'red', down: 'red' };
  const text = phase === 'not-created' || phase === 'terminating' ? words[phase] : state;
  const rest = holders.length - MOST_HOLDERS;
  return [
    { text: `${name} is ${text}`, tone: tones[phase] ?? 'yellow' },
    ...detail(`on ${listSome(partitions, 2)}`),
    ...holders.slice(0, MOST_HOLDERS).flatMap((holder) => detail(describeHolder(holder))),
    ...detail(rest > 0 && `held by ${counted(rest, 'more Slice')}`),
  ];
}

function describeHolder({ slice, workload, use, pods }: Holder): string {
  const whose = workload ? ` of Workload ${workload}` : '';
  const state = use === 'releasing' ? 'being released' : use.replace('-', ' ');
  return `held by Slice ${slice}${whose}: ${state}${pods ? `, ${counted(pods, 'pod')} on it` : ''}`;
}

function describeFailure({ lastFailure, summary }: Explanation, now: number): Span[] {
  if (!lastFailure) return [];
  const { reason, message, time, recovered } = lastFailure;
  const when = time ? `, ${recovered ? 'recovered' : 'began'} ${ago(time, now)}` : '';
  return [`${reason}${when}`, ...detail(!summary.includes(message) && sentence(message))];
}

function describeRevisions({ current, target }: Explanation['revisions']): Span[] {
  if (!current && !target) return [];
  if (current === target) return [`${current} is current, and the target`];
  return [`current ${current ?? 'none'}, target ${target ?? 'none'}`];
}

function detail(text: string | false | null | undefined): Span[] {
  return text ? [`  ${text}`] : [];
}
