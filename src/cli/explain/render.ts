import { CUBE } from '../../slice/shape.js';
import { counted, listSome } from '../../text/wording.js';
import { describeEviction } from '../inspect/evictions.js';
import { type Page, sentence, type Span, type Tone } from '../inspect/page.js';
import { describeReadyPods, describeUnreadyPods, type PodsReport } from '../inspect/pods.js';
import {
  describeRepairReport,
  describeReplicasReport,
  type RepairReport,
} from '../inspect/repairs.js';
import { jobName, type WorkloadState, TONES } from '../inspect/workload-state.js';
import { describePolicy } from '../inspect/slice-policy.js';
import { ago } from '../inspect/time.js';
import type {
  Check,
  ExplainReport,
  Explanation,
  Holder,
  Maintenance,
  Next,
  PodSets,
  Quota,
  Shortage,
  SliceState,
} from './explanation.js';

const MOST_SLICES = 12;
const MOST_HOLDERS = 4;
const MOST_OBSTACLES = 6;
const LONG_TEXT = 300;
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
    const published =
      report.policySource === 'admission-check'
        ? 'apart from the options that the leader published on its AdmissionCheck, '
        : '';
    const text = `The controller's flags were not read from a Deployment; ${published}this assumes the defaults.`;
    page.field('Note', [{ text, tone: 'dim' }]);
  }
}

function renderWorkload(page: Page, workload: Explanation, now: number): void {
  const { namespace, name, owner, state, summary, slices, pods, deadline, decision } = workload;
  const isNew = newTextFilter(summary);
  const title = `Workload ${namespace}/${name}${owner ? ` of ${jobName(owner)}` : ''}`;
  page.paragraph({ text: title, tone: 'bold' });
  const isStopping = decision?.verdict === 'Retry' || decision?.verdict === 'Rejected';
  page.paragraph({
    text: summary,
    tone: isStopping ? 'red' : pods?.unready.length ? 'yellow' : SUMMARY_TONES[state],
  });
  page.gap();
  page.field('Quota', describeQuota(workload.quota, state, now));
  page.field(
    'Check',
    workload.checks.flatMap((check) => describeCheck(check, workload, now, isNew)),
  );
  page.field('Policy', describePolicy(workload.policy));
  page.field('Placement', workload.placement.flatMap(describePodSets));
  page.field('In the way', workload.shortages?.flatMap(describeShortage) ?? []);
  page.field('Slices', slices ? describeSlices(slices, isNew) : ['unknown']);
  page.field('Replicas', workload.replicas.map(describeReplicasReport));
  page.field('Pods', pods ? describePods(pods) : state === 'running' ? ['unknown'] : []);
  page.field('Notice', describeMaintenance(workload.maintenance));
  page.field('Repair', describeRepairs(workload.repairs));
  page.field('Failure', describeFailure(workload, now, isNew));
  page.field('Eviction', describeLastEviction(workload, now, isNew));
  page.field('Revision', describeRevisions(workload.revisions));
  if (deadline) page.field('Deadline', [`${deadline} (${ago(deadline, now)})`]);
  renderNext(page, workload.next);
}

/** Tells whether a text has not been shown yet, and from then on counts it as shown. */
type TextFilter = (text: string) => boolean;

/** GKE's message is quoted in several of ours, each with its own opening, so a sample is compared. */
function newTextFilter(summary: string): TextFilter {
  const shown = [summary];
  return (text) => {
    const middle = text.length / 2;
    const sample = text.length > LONG_TEXT ? text.slice(middle, middle + LONG_TEXT / 2) : text;
    if (shown.some((earlier) => earlier.includes(sample))) return false;
    shown.push(text);
    return true;
  };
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
  { decision, state }: Explanation,
  now: number,
  isNew: TextFilter,
): Span[] {
  const whose = check.ours === false ? " (not slicegate's)" : '';
  const since = check.since ? ` (set ${ago(check.since, now)})` : '';
  const isSaid = decision !== null && check.message.startsWith(decision.reason);
  // Kueue leaves the message of an earlier assignment on a check that it finds Pending.
  const isOutdated = check.ours && decision !== null && !['pending', 'running'].includes(state);
  const reset = state === 'rejected' && check.state === 'Pending' ? ' (reset by Kueue)' : '';
  return [
    { text: `${check.name}${whose} is ${check.state}${reset || since}`, tone: TONES[check.state] },
    ...detail(!isSaid && !isOutdated && isNew(check.message) && check.message),
  ];
}

function describePodSets({ podSets, pods, shape, slices, nodes }: PodSets): Span[] {
  const hosts = nodes.length > 2 ? `${nodes[0]} ... ${nodes.at(-1)}` : nodes.join(', ');
  return [
    `${podSets.join(' + ')}: ${counted(pods, 'pod')} for ${counted(slices, 'Slice')} of ${shape}${hosts ? '' : ', not placed'}`,
    ...detail(hosts && `on ${counted(nodes.length, 'node')}: ${hosts}`),
  ];
}

function describeSlices(slices: SliceState[], isNew: TextFilter): Span[] {
  const isReady = ({ phase }: SliceState): boolean => phase === 'active';
  // Of a long list, those that are not ready are what the reader came for.
  const shown =
    slices.length > MOST_SLICES
      ? slices.toSorted((a, b) => Number(isReady(a)) - Number(isReady(b)))
      : [...slices];
  const rest = shown.splice(MOST_SLICES);
  const more = `and ${rest.length} more, ${rest.filter(isReady).length} of them ACTIVE; -o json lists all`;
  return [
    ...shown.flatMap((slice) => describeSlice(slice, isNew)),
    ...(rest.length > 0 ? [more] : []),
  ];
}

function describeSlice(slice: SliceState, isNew: TextFilter): Span[] {
  const { name, phase, partitions, holders } = slice;
  const isRepeated = slice.detail && slice.detail.length > LONG_TEXT && !isNew(slice.detail);
  const state = isRepeated ? `${phase}, with the message above` : slice.detail;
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

function describePods(pods: PodsReport): Span[] {
  return [
    { text: describeReadyPods(pods), tone: pods.unready.length > 0 ? 'yellow' : 'green' },
    ...pods.unready.flatMap((some) => {
      const example = some.example ? `${some.count > 1 ? ', such as' : ':'} ${some.example}` : '';
      return detail(
        `${describeUnreadyPods(some)}${example}${some.detail ? ` (${some.detail})` : ''}`,
      );
    }),
  ];
}

function describeShortage(shortage: Shortage): Span[] {
  const { podSets, partitionShape, block, needed, available, total, obstacles } = shortage;
  const unit = partitionShape === CUBE ? 'cube' : `${partitionShape} partition`;
  const where = block ? `block ${block}` : 'the fleet';
  const rest = obstacles.slice(MOST_OBSTACLES).flatMap(({ partitions }) => partitions).length;
  return [
    `${podSets.join(' + ')} needs ${counted(needed, unit)}, and ${where} has ${available} available of ${total}`,
    ...obstacles
      .slice(0, MOST_OBSTACLES)
      .flatMap((one) => detail(`${listSome(one.partitions, 2)}: ${one.detail}`)),
    ...detail(rest > 0 && `and ${counted(rest, `more ${unit}`)}; -o json lists all`),
  ];
}

function describeHolder({ slice, workload, use, pods }: Holder): string {
  const whose = workload ? ` of Workload ${workload}` : '';
  const state = use === 'releasing' ? 'being released' : use.replace('-', ' ');
  return `held by Slice ${slice}${whose}: ${state}${pods ? `, ${counted(pods, 'pod')} on it` : ''}`;
}

function describeMaintenance([first, ...rest]: Maintenance[]): Span[] {
  if (!first) return [];
  const what = first.ongoing
    ? `GKE's maintenance has begun on Node ${first.node}`
    : `GKE has scheduled maintenance on Node ${first.node} for ${first.scheduledAt}`;
  const more = rest.length > 0 ? `, and it concerns ${counted(rest.length, 'more node')}` : '';
  return [{ text: `${what}${more}`, tone: 'yellow' }];
}

function describeRepairs(repairs: RepairReport[]): Span[] {
  const rest = repairs.length - MOST_SLICES;
  return [
    ...repairs.slice(0, MOST_SLICES).map((one): Span => ({
      text: describeRepairReport(one),
      tone: one.step ? 'yellow' : undefined,
    })),
    ...(rest > 0 ? [`and ${rest} more; -o json lists all`] : []),
  ];
}

function describeFailure({ lastFailure }: Explanation, now: number, isNew: TextFilter): Span[] {
  if (!lastFailure) return [];
  const { reason, message, time, recovered } = lastFailure;
  const when = time ? `, ${recovered ? 'recovered' : 'began'} ${ago(time, now)}` : '';
  return [`${reason}${when}`, ...detail(isNew(message) && sentence(message))];
}

function describeLastEviction(
  { lastEviction }: Explanation,
  now: number,
  isNew: TextFilter,
): Span[] {
  if (!lastEviction) return [];
  const { reason, time, recovered } = lastEviction;
  const when = time ? `, ${recovered ? 'placed again ' : ''}${ago(time, now)}` : '';
  const words = describeEviction(lastEviction);
  return [`${reason}${when}`, ...detail(isNew(words) && sentence(`It was ${words}`))];
}

function describeRevisions({ current, target }: Explanation['revisions']): Span[] {
  if (!current && !target) return [];
  if (current === target) return [`${current} is current, and the target`];
  return [`current ${current ?? 'none'}, target ${target ?? 'none'}`];
}

function detail(text: string | false | null | undefined): Span[] {
  return text ? [`  ${text}`] : [];
}
