import { fieldName, type Path } from './job/fields.js';

export interface Finding {
  /** An error refuses the job; a warning lets it through. */
  severity: 'error' | 'warning';
  path: Path;
  /** What was found, and what to write instead. */
  message: string;
  /** The edit that `check --port` makes for it: a field's new value, or else an item's removal. */
  mend?: { cause: string; value?: string | number };
}

export function error(path: Path, message: string): Finding {
  return { severity: 'error', path, message };
}

export function warning(path: Path, message: string): Finding {
  return { severity: 'warning', path, message };
}

export function isError({ severity }: Pick<Finding, 'severity'>): boolean {
  return severity === 'error';
}

/** Several templates can lead to one field, such as an annotation on the job itself. */
export function distinct(findings: Finding[]): Finding[] {
  return [...new Map(findings.map((finding) => [sentence(finding), finding])).values()];
}

/** The message, led by its field unless it names the field itself. */
export function sentence({ path, message }: Pick<Finding, 'path' | 'message'>): string {
  const field = fieldName(path);
  return field === '' || message.includes(`${field} is `) ? message : `${field}: ${message}`;
}
