import { CONTROLLER_PERMISSIONS, FEATURE_PERMISSIONS } from '../admission/permissions.js';
import { CONFIG_MAPS } from '../admission/stored-history.js';
import { type Permission, permissions } from '../kube/access.js';
import { EVENTS, NODES } from '../kube/resources.js';
import { SECRETS, WEBHOOK_CONFIGURATIONS } from '../runtime/certificates/resources.js';
import { LEASES } from '../runtime/lease.js';
import { ACCESS_REVIEWS, TOKEN_REVIEWS } from '../runtime/reviews.js';
import {
  CERTIFICATE_SECRET_NAME,
  HISTORY_CONFIG_MAP_NAME,
  LEASE_NAME,
  WEBHOOK_CONFIGURATION_NAME,
} from '../config/installation.js';
import type { RunOptions } from '../config/options.js';
import { isQuarantineOn } from '../config/policy.js';

export interface NeededPermissions {
  /** The controller does not start without these. */
  required: Permission[];
  /** Verdicts are right without these. Google's roles may lack them. */
  optional: Permission[];
}

const KEEP = ['get', 'list', 'watch', 'update'];

/** All that `slicegate run` asks of the API server with these options, when it runs in `namespace`. */
export function permissionsFor(options: RunOptions, namespace: string): NeededPermissions {
  const { leaderElect, webhookServer, metricsServer, policy, webhooksOnly } = options;
  const all = webhooksOnly ? [] : [...CONTROLLER_PERMISSIONS, ...FEATURE_PERMISSIONS];
  if (leaderElect && !webhooksOnly) {
    const scope = { namespace: options.leaderElectionNamespace ?? namespace };
    all.push(
      ...permissions(LEASES, ['create'], scope),
      ...permissions(LEASES, KEEP, { ...scope, name: LEASE_NAME }),
    );
  }
  if (options.storesFailures && !webhooksOnly) {
    all.push(
      ...permissions(CONFIG_MAPS, ['create'], { namespace }),
      ...permissions(CONFIG_MAPS, ['get', 'update'], { namespace, name: HISTORY_CONFIG_MAP_NAME }),
    );
  }
  if (webhookServer && !webhookServer.certificateFiles) {
    all.push(
      ...permissions(SECRETS, KEEP, { namespace, name: CERTIFICATE_SECRET_NAME }),
      ...permissions(WEBHOOK_CONFIGURATIONS, KEEP, { name: WEBHOOK_CONFIGURATION_NAME }),
    );
  }
  if (metricsServer?.secure)
    all.push(...permissions(TOKEN_REVIEWS, ['create']), ...permissions(ACCESS_REVIEWS, ['create']));

  const isOptional = (one: Permission): boolean =>
    FEATURE_PERMISSIONS.includes(one) ||
    one.resource === EVENTS ||
    one.resource === CONFIG_MAPS ||
    (one.resource === NODES && one.verb === 'patch' && !isQuarantineOn(policy));
  return { required: all.filter((one) => !isOptional(one)), optional: all.filter(isOptional) };
}
