import { timestamp } from '../../conditions/conditions.js';
import { type Api, listAll } from '../../kube/api.js';
import { resource } from '../../kube/resources.js';
import { type KubeObject, qualifiedName } from '../../kube/types.js';
import { type Lease, leaseHolder, LEASES } from '../../runtime/lease.js';
import {
  CONTAINER_NAME,
  DEPLOYMENT_NAME,
  LEASE_NAME,
  NAMESPACE,
} from '../../config/installation.js';
import { parseRunArguments, type RunOptions } from '../../config/options.js';
import { UsageError } from '../../config/usage-error.js';
import { installedNamespace } from '../../manager/installed-namespace.js';
import { endsEverything, type Reader } from './reader.js';
import { ago } from './time.js';

export interface Container {
  name: string;
  image?: string;
  command?: string[];
  args?: string[];
  volumeMounts?: { name: string; mountPath: string; subPath?: string }[];
}

interface Volume {
  name: string;
  configMap?: { name: string; items?: { key: string; path: string }[] };
}

export interface Deployment extends KubeObject {
  spec: {
    replicas?: number;
    template: {
      spec: {
        serviceAccountName?: string;
        containers: Container[];
        volumes?: Volume[];
      };
    };
  };
  status?: { readyReplicas?: number };
}

export const DEPLOYMENTS = resource<Deployment>('apps/v1', 'Deployment', 'deployments');

export interface Leader {
  /** With `none` there is no Lease, which is also how a controller without `--leader-elect` runs. */
  state: 'held' | 'stale' | 'released' | 'none' | 'unknown';
  instance: string | null;
  renewedAt: string | null;
}

/** What the cluster shows of the controller itself. */
export interface Controller {
  namespace: string;
  /** Null if there is none, and undefined if it could not be read. */
  deployment: Deployment | null | undefined;
  /** The Deployment's flags, if it was read and they parse. */
  options?: RunOptions;
  /** Why they do not parse. */
  flagError?: string;
  leader: Leader;
}

/** Kubernetes's `view` role cannot read webhook configurations, so the Deployment is sought too. */
export async function findControllerNamespace(api: Api): Promise<string> {
  const unseen = (error: unknown): undefined => {
    if (endsEverything(error)) throw error;
  };
  const fieldSelector = `metadata.name=${DEPLOYMENT_NAME}`;
  return (
    (await installedNamespace(api).catch(unseen)) ??
    (await listAll(api, DEPLOYMENTS, { fieldSelector }).catch(unseen))?.[0]?.metadata.namespace ??
    NAMESPACE
  );
}

export async function readController(reader: Reader, namespace: string): Promise<Controller> {
  const deployment = await reader.get(DEPLOYMENTS, { namespace, name: DEPLOYMENT_NAME });
  const flags = deployment ? flagsOf(deployment) : {};
  const leases = await readLeases(reader, flags.options?.leaderElectionNamespace ?? namespace);
  return { namespace, deployment, ...flags, leader: leaderOf(leases, Date.now()) };
}

/** The gap to report when an answer would have used the Deployment's flags. */
export function noteFlagError(reader: Reader, { flagError }: Controller): void {
  if (!flagError) return;
  const message = `The flags of Deployment ${DEPLOYMENT_NAME} do not parse: ${flagError}`;
  reader.note({ resource: qualifiedName(DEPLOYMENTS), cause: 'failed', message });
}

function flagsOf({ spec }: Deployment): Pick<Controller, 'options' | 'flagError'> {
  const { containers } = spec.template.spec;
  const { command = [], args = [] } =
    containers.find(({ name }) => name === CONTAINER_NAME) ?? containers[0]!;
  try {
    return { options: parseRunArguments([...command, ...args]) };
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    return { flagError: error.message };
  }
}

/** A controller that runs outside the cluster may keep its Lease in any namespace. */
async function readLeases(reader: Reader, namespace: string): Promise<Lease[] | undefined> {
  try {
    return await listAll(reader.api, LEASES, { fieldSelector: `metadata.name=${LEASE_NAME}` });
  } catch (error) {
    if (endsEverything(error)) throw error;
    const lease = await reader.get(LEASES, { namespace, name: LEASE_NAME });
    return lease === undefined ? undefined : lease ? [lease] : [];
  }
}

function leaderOf(leases: Lease[] | undefined, now: number): Leader {
  const [holder] = (leases ?? [])
    .flatMap((lease) => leaseHolder(lease, now) ?? [])
    .sort((a, b) => Number(a.stale) - Number(b.stale) || b.renewedAt - a.renewedAt);
  if (!holder) {
    const state = !leases ? 'unknown' : leases.length > 0 ? 'released' : 'none';
    return { state, instance: null, renewedAt: null };
  }
  return {
    state: holder.stale ? 'stale' : 'held',
    instance: holder.instance,
    renewedAt: timestamp(holder.renewedAt),
  };
}

/** True only when it is certain. A controller without `--leader-elect` works and holds no Lease. */
export function isLeaderless({ leader, options }: Controller): boolean {
  if (leader.state === 'none') return options?.leaderElect === true;
  return (
    (leader.state === 'stale' || leader.state === 'released') && options?.leaderElect !== false
  );
}

export function describeLeader({ state, instance, renewedAt }: Leader, now: number): string {
  switch (state) {
    case 'held':
      return instance!;
    case 'stale':
      return `none: ${instance} last renewed the Lease ${ago(renewedAt!, now)}`;
    case 'released':
      return 'none: the last leader stopped, and gave the Lease up';
    case 'none':
      return 'none: no controller runs, or it runs without --leader-elect';
    case 'unknown':
      return 'unknown';
  }
}
