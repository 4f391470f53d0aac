import { optionsIn, SLICE_POLICIES, type SlicePolicy } from '../../config/slice-policy.js';
import { Cache } from '../../kube/cache.js';
import { hasCode, messageOf } from '../../kube/errors.js';
import type { AdmissionCheck } from '../../workload/workload.js';
import type { Context } from '../context.js';

export type Lookup = { found: SlicePolicy } | { finding: string } | 'unknown';

/** SlicePolicies, which are watched only once a check names one, since their CRD is optional. */
export class SlicePolicies {
  private cache?: Cache<SlicePolicy>;

  constructor(
    private readonly context: Context,
    private readonly onChange: () => void,
  ) {}

  /** An outage gives `unknown`, because it says nothing about the SlicePolicy. */
  lookUp({ kind, name }: NonNullable<AdmissionCheck['spec']['parameters']>): Lookup {
    if (kind !== SLICE_POLICIES.kind)
      return {
        finding: `spec.parameters.kind is ${JSON.stringify(kind)}; write ${SLICE_POLICIES.kind}`,
      };
    const cache = (this.cache ??= this.watch());
    const { state } = cache;
    if (state.status === 'not-served')
      return {
        finding: `SlicePolicy ${name} cannot exist, because its CRD is not installed; apply deploy/slicepolicy.yaml`,
      };
    if ('error' in state && hasCode(state.error, 403))
      return {
        finding: `slicegate may not read SlicePolicy ${name}; apply deploy/slicepolicy.yaml`,
      };
    if (!cache.synced) return 'unknown';
    const found = cache.get(name);
    if (!found)
      return {
        finding: `SlicePolicy ${name} does not exist; create it, or change spec.parameters`,
      };
    try {
      optionsIn(found.spec);
      return { found };
    } catch (error) {
      return { finding: `SlicePolicy ${name}: ${messageOf(error)}` };
    }
  }

  stop(): void {
    void this.cache?.stop();
  }

  private watch(): Cache<SlicePolicy> {
    const { api, clock } = this.context;
    const cache = new Cache(api, SLICE_POLICIES, { clock, onState: this.onChange });
    cache.onChange(this.onChange);
    void cache.start();
    return cache;
  }
}
