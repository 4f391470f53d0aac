import { InvalidArgumentError } from 'commander';
import type { Address } from '../runtime/listener.js';
import type { LogLevel } from '../runtime/log.js';

// Readers of flag values. Each accepts what Go's does, and its error says what is wanted.

export function booleanValue(text: string): boolean {
  const word = text.trim().toLowerCase();
  if (['true', 't', '1'].includes(word)) return true;
  if (['false', 'f', '0'].includes(word)) return false;
  throw new InvalidArgumentError('Use true or false.');
}

const UNIT_MS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
};
const DURATION_PART = /(\d+(?:\.\d*)?|\.\d+)(ns|[uµμ]s|ms|s|m|h)/gy;
const LONGEST_DURATION_MS = 2 ** 63 / 1e6;

/** Milliseconds. */
export function durationValue(text: string): number {
  const written = text.trim().replace(/^\+/, '');
  if (written === '0') return 0;
  const parts = [...written.matchAll(DURATION_PART)];
  if (!written || parts.map(([part]) => part).join('') !== written)
    throw new InvalidArgumentError('Use a duration with a unit, such as 90s, 10m or 1h30m.');
  const ms = parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNIT_MS[unit!]!, 0);
  if (ms > LONGEST_DURATION_MS) throw new InvalidArgumentError('The limit is 292 years.');
  return Math.ceil(ms);
}

export function positiveDurationValue(text: string): number {
  const ms = durationValue(text);
  if (ms === 0) throw new InvalidArgumentError('Use a duration above 0, such as 10m.');
  return ms;
}

export function countValue(text: string): number {
  if (!/^\d{1,9}$/.test(text.trim()))
    throw new InvalidArgumentError('Use a whole number from 0 to 999999999.');
  return Number(text);
}

/** Requests a second. Go's client reads a negative rate as no limit, which is 0 here. */
export function rateValue(text: string): number {
  if (!/^-?\d{1,9}(\.\d+)?$/.test(text.trim()))
    throw new InvalidArgumentError('Use a number, or 0 for no limit.');
  return Math.max(0, Number(text));
}

export function addressValue(text: string): Address | 'off' {
  if (['', '0'].includes(text.trim())) return 'off';
  const [, ipv6, host, port] = /^(?:\[([\w:.%]+)\]|([\w.-]*)):(\d{1,5})$/.exec(text.trim()) ?? [];
  if (port === undefined || Number(port) > 65_535)
    throw new InvalidArgumentError('Use :PORT or HOST:PORT, or 0 for off.');
  return { host: ipv6 ?? (host || undefined), port: Number(port) };
}

export function namespaceValue(text: string): string {
  if (!/^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)?$/.test(text.trim()))
    throw new InvalidArgumentError('Use the name of a namespace.');
  return text.trim();
}

export function choiceValue<Choice extends string>(
  choices: readonly Choice[],
): (text: string) => Choice {
  return (text) => {
    const choice = choices.find((known) => known.toLowerCase() === text.trim().toLowerCase());
    if (!choice) throw new InvalidArgumentError(`Use one of ${choices.join(', ')}.`);
    return choice;
  };
}

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;

/** To zap, a number is a verbosity: 1 is its `debug`, and higher is more. */
export function zapLevelValue(text: string): LogLevel {
  const word = text.trim().toLowerCase();
  if (/^\d+$/.test(word)) return Number(word) > 0 ? 'debug' : 'info';
  return word === 'panic' ? 'error' : choiceValue(LOG_LEVELS)(word);
}

/** Adds `Gate=true,Other=false` to the gates so far, since the flag may be repeated. */
export function gatesValue(text: string, soFar: Record<string, boolean>): Record<string, boolean> {
  const gates = { ...soFar };
  for (const pair of text.split(',').filter((part) => part.trim())) {
    const [written = '', ...value] = pair.split('=').map((part) => part.trim());
    const known = Object.keys(soFar);
    const gate = known.find((name) => name.toLowerCase() === written.toLowerCase());
    if (!gate)
      throw new InvalidArgumentError(`${written} is no gate. Use one of ${known.join(', ')}.`);
    if (value.length !== 1) throw new InvalidArgumentError(`Write ${gate}=true or ${gate}=false.`);
    gates[gate] = booleanValue(value[0]!);
  }
  return gates;
}

/** A kind of value that an option takes. */
export interface ValueKind<Value = unknown> {
  placeholder: string;
  read: (text: string) => Value;
  choices?: readonly string[];
}

export const BOOLEAN = { placeholder: '[bool]', read: booleanValue };
/** A boolean that is set through `--feature-gates`. */
export const GATE = { ...BOOLEAN };
export const DURATION = { placeholder: '<duration>', read: durationValue };
export const POSITIVE_DURATION = { ...DURATION, read: positiveDurationValue };
export const COUNT = { placeholder: '<count>', read: countValue };
export const RATE = { placeholder: '<rate>', read: rateValue };
export const ADDRESS = { placeholder: '<address>', read: addressValue };
export const NAMESPACE = { placeholder: '<name>', read: namespaceValue };
export const ZAP_LEVEL = { placeholder: '<level>', read: zapLevelValue };

export function text(noun: string): ValueKind<string> {
  return { placeholder: `<${noun}>`, read: (written) => written };
}

export function choice<Choice extends string>(
  noun: string,
  choices: readonly Choice[],
): ValueKind<Choice> {
  return { placeholder: `<${noun}>`, read: choiceValue(choices), choices };
}
