import { createHmac, randomBytes } from 'node:crypto';
import type { Disagreement } from './report.js';

export const REDACTED = '[redacted]';

/** The forms of GKE's states, shapes, accelerators and keys, which a redacted report keeps. */
const GKE_WORD =
  /^([A-Z][A-Za-z_]{0,63}(\/[A-Z][A-Za-z_]{0,63}){0,2}|\d{1,4}(x\d{1,4}){1,2}|(tpu|v)\d[a-z]?|([a-z-]+\.)*(google\.com|gke\.io)\/[a-z\dx-]{1,63})$/;

export function isGkeWord(text: string): boolean {
  return GKE_WORD.test(text);
}

/** One name has one alias within a run. The key is never shown, so a guess cannot be checked. */
export class Redaction {
  private readonly key = randomBytes(32);

  of(found: Disagreement): Disagreement {
    const [namespace = ''] = found.workload.split('/');
    return {
      ...found,
      workload: `${this.alias('namespace', namespace)}/${this.alias('workload', found.workload)}`,
      installed: { ...found.installed, message: REDACTED },
      slicegate: { ...found.slicegate, message: REDACTED },
      evidence: found.evidence.map(({ kind, name, state, node }) => ({
        kind,
        name: this.alias(kind.toLowerCase(), name),
        state,
        node: node && this.alias('node', node),
      })),
    };
  }

  private alias(kind: string, name: string): string {
    return `${kind}-${createHmac('sha256', this.key).update(name).digest('hex').slice(0, 8)}`;
  }
}
