import type { ValueKind } from './values.js';

/**
 * Whom an option is for. `fleet` puts it in `Policy`, and `queue` also lets a SlicePolicy set it.
 * `webhook` puts it in `WebhookOptions`. `process` and `wiring` are read at start-up, and the chart
 * has a value for every option but the `wiring`, which it sets itself.
 */
export type Scope = 'queue' | 'fleet' | 'webhook' | 'process' | 'wiring';

export interface Row {
  /** The flag with its dashes, or the name of a gate. */
  flag: string;
  kind: ValueKind;
  /** The default, as a user would write it. */
  unset: string | undefined;
  scopes: Scope[];
  help: string;
  /** What holds without the flag, for an option that has no default. */
  otherwise?: string;
  /** A link from the flags page to the page that tells more. */
  page?: string;
}

/** The first columns of a row. Their exact types give the option its type. */
export function row<Value, Unset extends string | undefined, Scopes extends Scope>(
  flag: string,
  kind: ValueKind<Value>,
  unset: Unset,
  ...scopes: Scopes[]
): { flag: string; kind: ValueKind<Value>; unset: Unset; scopes: Scopes[] } {
  return { flag, kind, unset, scopes };
}

/** The name in camel case, which is the field of a SlicePolicy and commander's key. */
export function fieldOf({ flag }: Row): string {
  return flag
    .replace(/^(?:--)?(.)/, (_, first: string) => first.toLowerCase())
    .replace(/-(.)/g, (_, first: string) => first.toUpperCase());
}
