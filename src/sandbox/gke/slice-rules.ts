import type { KubeClient } from '../../kube/client.js';
import { hasCode } from '../../kube/errors.js';
import { CUSTOM, POLICIES, POLICY_BINDINGS } from '../kinds.js';
import { waitUntilUp } from '../wait.js';
import { apply, dryRunCreate } from '../writes.js';

const NAME = 'gke-stand-in-slice-rules';

const VARIABLES = {
  ids: 'object.spec.partitionIds',
  sub: "object.spec.topology in ['2x2x1', '2x2x2', '2x2x4', '2x4x4']",
  sides: "object.spec.topology.split('x').map(side, int(side))",
  chips: 'variables.sides[0] * variables.sides[1] * variables.sides[2]',
  super: `object.spec.topology.matches('^[1-9][0-9]{0,3}(x[1-9][0-9]{0,3}){2}$')
    && variables.sides.all(side, side % 4 == 0) && variables.chips <= 9216
    && variables.sides[0] <= variables.sides[1] && variables.sides[1] <= variables.sides[2]`,
};

/** Message to rule. */
const RULES = {
  'the name must be a DNS label of at most 49 characters that starts with a letter':
    "object.metadata.name.matches('^[a-z]([-a-z0-9]{0,47}[a-z0-9])?$')",
  'the type must be tpu7x': "object.spec.type == 'tpu7x'",
  'the topology is not a supported shape': 'variables.sub || variables.super',
  'the number of partitions does not fit the topology':
    'size(variables.ids) == (variables.sub ? 1 : variables.super ? variables.chips / 64 : 0)',
  'a partition id is empty or repeated':
    "variables.ids.all(id, id != '' && variables.ids.indexOf(id) == variables.ids.lastIndexOf(id))",
  'the spec cannot be changed': 'oldObject == null || object.spec == oldObject.spec',
};

/** Has the API server refuse the Slices that GKE's webhook refuses, whichever CRD is installed. */
export async function enforceSliceRules(api: KubeClient): Promise<void> {
  const metadata = { name: NAME };
  const slices = {
    apiGroups: ['accelerator.gke.io'],
    apiVersions: ['*'],
    resources: ['slices'],
    operations: ['CREATE', 'UPDATE'],
  };
  await apply(api, POLICIES, {
    metadata,
    spec: {
      matchConstraints: { resourceRules: [slices] },
      variables: Object.entries(VARIABLES).map(([name, expression]) => ({ name, expression })),
      validations: Object.entries(RULES).map(([message, expression]) => ({
        message,
        expression,
        reason: 'Forbidden',
      })),
    },
  });
  await apply(api, POLICY_BINDINGS, {
    metadata,
    spec: { policyName: NAME, validationActions: ['Deny'] },
  });
  const invalid = { metadata, spec: { type: 'tpu7x', topology: '1x1x1', partitionIds: ['p'] } };
  await waitUntilUp("GKE's Slice rules", () =>
    dryRunCreate(api, CUSTOM.Slice, invalid).then(
      () => false,
      (error) => hasCode(error, 403),
    ),
  );
}
