import { resource } from '../kube/resources.js';
import type { KubeObject } from '../kube/types.js';

export interface Lease extends KubeObject {
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

export const LEASES = resource<Lease>('coordination.k8s.io/v1', 'Lease', 'leases');

export interface LeaseHolder {
  identity: string;
  /** The pod or host: the identity without its random suffix. */
  instance: string;
  /** Milliseconds since the epoch, by the holder's clock. */
  renewedAt: number;
  /** The holder has not renewed for longer than the Lease lasts. */
  stale: boolean;
}

/**
 * Who holds a Lease, or undefined if nobody does. `stale` compares two machines' clocks, which is
 * good enough to tell a person and not to take the Lease over.
 */
export function leaseHolder(lease: Lease | undefined, now: number): LeaseHolder | undefined {
  const { holderIdentity, renewTime, acquireTime, leaseDurationSeconds = 0 } = lease?.spec ?? {};
  if (!holderIdentity) return undefined;
  const renewedAt = Date.parse(renewTime ?? acquireTime ?? '') || 0;
  return {
    identity: holderIdentity,
    instance: holderIdentity.replace(/_[^_]*$/, ''),
    renewedAt,
    stale: now - renewedAt > leaseDurationSeconds * 1000,
  };
}

/** A Lease's timestamps must have exactly six decimals. */
export function microTime(ms: number): string {
  return new Date(ms).toISOString().replace('Z', '000Z');
}

const HANDOVER_ANNOTATION = 'slicegate.dev/handover';

/** The Lease with a version for its next holder. The renewal time ties it to this one release. */
export function withHandover(lease: Lease, version: string | undefined): Lease {
  const annotations = { ...lease.metadata.annotations };
  if (version) annotations[HANDOVER_ANNOTATION] = `${lease.spec?.renewTime} ${version}`;
  else delete annotations[HANDOVER_ANNOTATION];
  return { ...lease, metadata: { ...lease.metadata, annotations } };
}

/** The version that the Lease was released with, unless somebody has held it since. */
export function handoverIn(lease: Lease | undefined): string | undefined {
  const text = lease?.metadata.annotations?.[HANDOVER_ANNOTATION] ?? '';
  const [, renewTime, version] = /^(\S+) (\d+)$/.exec(text) ?? [];
  return !lease?.spec?.holderIdentity && renewTime === lease?.spec?.renewTime ? version : undefined;
}
