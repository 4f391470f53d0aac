import { idOf, type Resource } from '../../kube/types.js';
import { SLICES } from '../../slice/slice.js';
import { JOB_KINDS } from '../../webhook/kinds.js';
import { ADMISSION_CHECKS, KUEUE_API, WORKLOADS } from '../../workload/workload.js';
import { CLUSTER_QUEUES, FLAVORS, TOPOLOGIES } from '../inspect/queues.js';
import { hides, lacks } from '../inspect/reader.js';
import type { Finding } from './finding.js';
import type { Setup } from './setup.js';

const KUEUE_KINDS = [WORKLOADS, ADMISSION_CHECKS, CLUSTER_QUEUES, FLAVORS, TOPOLOGIES];

export function isServed({ versions }: Setup, apiVersion: string): boolean {
  const { namespace: group = '', name: version } = idOf(apiVersion);
  return versions.get(group)?.includes(version) ?? false;
}

export function* examineApis(setup: Setup): Iterable<Finding> {
  const { gaps } = setup.reader;
  const isAbsent = (kind: Resource<unknown>): boolean =>
    !isServed(setup, kind.apiVersion) || (lacks(gaps, kind) && !hides(gaps, kind));
  const instead = (apiVersion: string): string => {
    const served = setup.versions.get(idOf(apiVersion).namespace!);
    return served && !isServed(setup, apiVersion) ? `, only at ${served.join(', ')}` : '';
  };

  const absent = KUEUE_KINDS.filter(isAbsent).map(({ kind }) => kind);
  if (absent.length > 0) {
    yield {
      id: 'kueue-api',
      message: `The cluster does not serve ${absent.join(', ')} at ${KUEUE_API}${instead(KUEUE_API)}`,
      fix: 'Install Kueue v0.15 or later, with its CRDs',
    };
  }
  if (isAbsent(SLICES)) {
    yield {
      id: 'slice-api',
      message: `The cluster does not serve Slice at ${SLICES.apiVersion}${instead(SLICES.apiVersion)}`,
      fix: "Turn GKE's Slice API on, on a cluster of GKE 1.35.2 or later",
      commands: ['gcloud container clusters update CLUSTER --enable-slice-controller'],
    };
  }
  for (const { kind, apiVersion } of JOB_KINDS) {
    if (!instead(apiVersion)) continue;
    yield {
      id: 'job-api',
      message: `The cluster does not serve ${kind} at ${apiVersion}${instead(apiVersion)}, so the webhook never sees such jobs`,
      fix: `Install a release of ${kind} that serves ${apiVersion}`,
    };
  }
}
