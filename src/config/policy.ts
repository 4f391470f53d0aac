import type { Row, Scope } from './row.js';
import { OPTIONS } from './table.js';

type Table = typeof OPTIONS;

/** The options that have one of these scopes. Durations are milliseconds. */
export type Options<Scopes extends Scope> = {
  [Name in keyof Table as Table[Name]['scopes'][number] & Scopes extends never ? never : Name]:
    ReturnType<Table[Name]['kind']['read']> | Extract<Table[Name]['unset'], undefined>;
};

/** The options that change a decision. */
export type Policy = Options<'queue' | 'fleet'>;
export type WebhookOptions = Options<'webhook'>;

export function rowsIn(...scopes: Scope[]): [name: string, row: Row][] {
  return Object.entries<Row>(OPTIONS).filter(([, row]) =>
    row.scopes.some((scope) => scopes.includes(scope)),
  );
}

/** The options of these scopes, each as `given` or else with its default. */
export function optionsFor<Scopes extends Scope>(
  scopes: Scopes[],
  given?: (row: Row) => unknown,
): Options<Scopes> {
  const entries = rowsIn(...scopes).map(([name, row]) => [
    name,
    given?.(row) ?? (row.unset && row.kind.read(row.unset)),
  ]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as Options<Scopes>;
}

export const DEFAULT_POLICY: Policy = optionsFor(['queue', 'fleet']);
export const DEFAULT_WEBHOOK_OPTIONS: WebhookOptions = optionsFor(['webhook']);

export function isQuarantineOn(policy: Policy): boolean {
  return (
    policy.quarantineAfter + policy.quarantineAfterRunFailures > 0 || policy.taintFailedPartitions
  );
}
