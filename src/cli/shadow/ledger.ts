import { timestamp } from '../../conditions/conditions.js';
import type { Finding } from './differences.js';
import type { Redaction } from './redaction.js';
import { type Cost, COSTS, type Disagreement, type News, type Saving } from './report.js';
import type { Sight } from './sight.js';

/** Beyond these, only the totals grow, which keeps memory flat. */
const MOST_KEPT = 500;

export interface Entry {
  disagreement: Disagreement;
  since: number;
  /** For how long the shadow had been blind before it. */
  blindMs: number;
}

/** The disagreements that were reported, and what they cost. */
export class Ledger {
  private readonly open = new Set<Entry>();
  private readonly ended: Entry[] = [];
  private readonly totals = new Map<Cost, Saving>();
  private count = 0;

  constructor(
    private readonly sight: Pick<Sight, 'blindMs'>,
    private readonly onNews: (news: News) => void,
    private readonly redaction?: Redaction,
  ) {}

  begin(finding: Finding, since: number, now: number): Entry {
    const entry = this.entryFor(finding, since);
    this.open.add(entry);
    this.onNews({ kind: 'began', disagreement: this.lasting(entry, now) });
    return entry;
  }

  end(entry: Entry, now: number): void {
    this.open.delete(entry);
    this.onNews({ kind: 'ended', disagreement: this.close(entry, now) });
  }

  /** For an answer, which has no length. */
  note(finding: Finding, at: number): void {
    this.onNews({ kind: 'began', disagreement: this.close(this.entryFor(finding, at), at) });
  }

  report(now: number): { disagreements: Disagreement[]; omitted: number; savings: Saving[] } {
    const totals = new Map(this.totals);
    const open = [...this.open].map((entry) => ({
      ...entry,
      disagreement: this.lasting(entry, now),
    }));
    for (const { disagreement } of open) addTo(totals, disagreement);
    const listed = [...this.ended, ...open].sort((a, b) => a.since - b.since);
    return {
      disagreements: listed.map(({ disagreement }) => disagreement),
      omitted: this.count - listed.length,
      savings: COSTS.flatMap((cost) => totals.get(cost) ?? []),
    };
  }

  private entryFor(finding: Finding, since: number): Entry {
    this.count++;
    const found = { ...finding, since: timestamp(since), until: null, seconds: 0 };
    return { since, blindMs: this.sight.blindMs, disagreement: this.redaction?.of(found) ?? found };
  }

  /** It may have ended at any moment in which the shadow was blind, so none of those counts. */
  private lasting({ disagreement, since, blindMs }: Entry, now: number): Disagreement {
    const seenMs = now - since - (this.sight.blindMs - blindMs);
    return { ...disagreement, seconds: Math.max(0, Math.round(seenMs / 1000)) };
  }

  private close(entry: Entry, now: number): Disagreement {
    const disagreement = { ...this.lasting(entry, now), until: timestamp(now) };
    addTo(this.totals, disagreement);
    this.ended.push({ ...entry, disagreement });
    if (this.ended.length > MOST_KEPT) this.ended.splice(this.mostRepeated(), 1);
    return disagreement;
  }

  /** The oldest of the commonest rule's goes first, so that a rare finding is never crowded out. */
  private mostRepeated(): number {
    const rules = this.ended.map(({ disagreement }) => disagreement.rule);
    const counts = new Map<string, number>();
    for (const rule of rules) counts.set(rule, (counts.get(rule) ?? 0) + 1);
    const most = Math.max(...counts.values());
    return rules.findIndex((rule) => counts.get(rule) === most);
  }
}

function addTo(totals: Map<Cost, Saving>, { cost, seconds, chips }: Disagreement): void {
  if (!cost) return;
  const sum = totals.get(cost) ?? { times: 0, seconds: 0, chipSeconds: 0 };
  totals.set(cost, {
    cost,
    times: sum.times + 1,
    seconds: sum.seconds + seconds,
    chipSeconds: sum.chipSeconds + seconds * chips,
  });
}
