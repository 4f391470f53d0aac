import type { Stores } from '../../admission/observe/caches.js';
import { isOurCheck } from '../../admission/observe/view.js';
import { publishedPolicy } from '../../admission/published-policy.js';
import type { RunOptions } from '../../config/options.js';
import { DEFAULT_POLICY, type Policy } from '../../config/policy.js';
import type { AdmissionCheck } from '../../workload/workload.js';
import { byName } from './reader.js';

export type PolicySource = 'deployment' | 'admission-check' | 'defaults';

export interface FoundPolicy {
  policy: Policy;
  /** With `defaults` the policy is an assumption, and the real timeouts may be much longer. */
  policySource: PolicySource;
}

export function ourChecks(checks: Stores['checks']): AdmissionCheck[] {
  return checks.list().filter(isOurCheck).sort(byName);
}

/**
 * The policy that the controller decides by. The Deployment comes first, because the policy on a
 * check stays there after a rollback to a controller that publishes none.
 */
export function findPolicy(options: RunOptions | undefined, checks: Stores['checks']): FoundPolicy {
  if (options) return { policy: options.policy, policySource: 'deployment' };
  const policy = ourChecks(checks).map(publishedPolicy).find(Boolean);
  return policy
    ? { policy, policySource: 'admission-check' }
    : { policy: DEFAULT_POLICY, policySource: 'defaults' };
}
