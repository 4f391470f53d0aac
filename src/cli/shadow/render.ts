import { counted } from '../../text/wording.js';
import { type Page, sentence } from '../inspect/page.js';
import { span } from '../inspect/time.js';
import type { Cost, Disagreement, News, Saving, ShadowReport, Timing } from './report.js';

const COST_WORDS: Record<Cost, string> = {
  'could-not-train': 'A job held chips and could not train',
  waited: 'A job held chips and waited for the controller',
  unreleased: 'Slices were held that no job needed',
  blocked: 'A pod stayed on a dead host',
  evicted: 'A job was evicted that slicegate would have kept',
};

const STEP_WORDS: Record<Timing['step'], string> = {
  form: 'Created to ACTIVE',
  'slice-labels': 'ACTIVE to node labels',
  'health-label': 'FAILED to health label',
  dismantle: 'Deleted to gone',
};

const MOST_IN_A_SUMMARY = 20;

export function renderNews(page: Page, news: News): void {
  if (news.kind === 'notice') return page.paragraph({ text: sentence(news.text), tone: 'dim' });
  if (news.kind === 'unknown')
    return page.field('Unknown', [`${news.unknown.kind} ${news.unknown.value}`]);
  const { workload, since, until, seconds, installed, slicegate, rule, evidence } =
    news.disagreement;
  if (news.kind === 'ended')
    return page.line(`${until} ${workload}: ${rule} ended after ${span(seconds * 1000)}`);
  const said = ({ verdict, message }: Disagreement['installed']): string =>
    [verdict ?? 'No verdict', message].filter(Boolean).join(': ');
  page.line(`${since} `, { text: workload, tone: 'yellow' });
  page.field('Installed', [said(installed)]);
  page.field('slicegate', [said(slicegate)]);
  page.field('Rule', [rule]);
  page.field(
    'Evidence',
    evidence.map(
      ({ kind, name, state, node }) => `${kind} ${name}${node ? ` on ${node}` : ''}: ${state}`,
    ),
  );
}

export function renderSummary(page: Page, report: ShadowReport): void {
  const { disagreements, omitted, answers, unsettled, blindSeconds, gke } = report;
  const total = disagreements.length + omitted;
  const found = total === 0 ? 'no disagreement' : counted(total, 'disagreement');
  page.line();
  page.paragraph({
    text: `Compared ${counted(answers, 'answer')} in ${span(report.seconds * 1000)}, and found ${found}.`,
    tone: 'bold',
  });
  if (unsettled > 0)
    page.paragraph(`Too new to tell from lag: ${counted(unsettled, 'difference')}.`);
  if (blindSeconds > 0)
    page.paragraph(
      `For ${span(blindSeconds * 1000)} a watch was down or this machine asleep, and nothing was compared.`,
    );

  const longest = disagreements.toSorted((a, b) => b.seconds - a.seconds);
  const shown = longest.slice(0, MOST_IN_A_SUMMARY).map(describeDisagreement);
  const rest = total > shown.length ? [`and ${total - shown.length} more`] : [];
  const sections = {
    Differed: [...shown, ...rest],
    Avoidable: report.savings.map(describeSaving),
    GKE: gke.timings.map(describeTiming),
    Unknown: gke.unknown.map(
      ({ kind, value, count }) => `${kind} ${value}, ${counted(count, 'time')}`,
    ),
  };
  for (const [label, lines] of Object.entries(sections)) {
    page.gap();
    page.field(label, lines);
  }
}

function describeDisagreement(found: Disagreement): string {
  const { workload, subject, installed, slicegate, rule, seconds, until } = found;
  const what = {
    verdict: `${installed.verdict}, not ${slicegate.verdict}`,
    create: 'no Slice was created',
    release: 'a Slice was not released',
    'dead-host-pod': 'a pod was not removed',
  }[subject];
  const length = seconds > 0 ? `, for ${span(seconds * 1000)}${until ? '' : ' so far'}` : '';
  return `${workload}: ${what} (${rule})${length}`;
}

function describeSaving({ cost, times, seconds, chipSeconds }: Saving): string {
  const length = seconds > 0 ? `, ${span(seconds * 1000)} in all` : '';
  const chips = chipSeconds > 0 ? `, ${(chipSeconds / 3600).toFixed(2)} chip-hours` : '';
  return `${COST_WORDS[cost]}: ${counted(times, 'time')}${length}${chips}`;
}

function describeTiming({ step, shape, count, missed, ...times }: Timing): string {
  const parts = [
    count > 0 &&
      `median ${times.medianSeconds!.toFixed(1)}s, longest ${times.longestSeconds!.toFixed(1)}s of ${count}`,
    missed > 0 && `${missed} missed`,
  ];
  return `${STEP_WORDS[step]}, ${shape}: ${parts.filter(Boolean).join('; ')}`;
}
