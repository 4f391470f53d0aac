import { createHash } from 'node:crypto';
import type { Api } from '../../kube/api.js';
import type { Store } from '../../kube/store.js';
import { holds } from '../conditions.js';
import type { JobCaches } from '../jobs/job-caches.js';
import type { PodTemplate } from '../../workload/pod-template.js';
import { hasEnded, type Job, type JobKind, type PodGroup } from '../jobs/job-kinds.js';
import { CUSTOM } from '../kinds.js';
import { edit } from '../loop.js';
import { giveBackQuota, mark } from './lifecycle.js';
import { type Flavor, KUEUE, type PodSet, type PriorityClass, type Workload } from './types.js';

export interface JobSyncSources {
  api: Api;
  jobs: JobCaches;
  flavors: Store<Flavor>;
  priorities: Store<PriorityClass>;
}

/** One move of Kueue's job integration: a job has a Workload, and runs only while that is admitted. */
export async function syncJob(key: string, sources: JobSyncSources): Promise<void> {
  const { api, jobs, flavors, priorities } = sources;
  const { kind, cache, job, workload } = jobs.find(key);
  if (!job?.metadata.labels?.[KUEUE.queue]) return;
  const editStatus = (change: (draft: Workload) => void): Promise<unknown> =>
    edit(jobs.workloads, workload!, change, 'status');
  const finish = (reason: string, message: string): Promise<unknown> =>
    editStatus((draft) => mark(draft, 'Finished', 'True', reason, message));
  const mayRun = workload && letsJobRun(workload);

  if (holds(workload, 'Finished')) return;
  if (hasEnded(job)) {
    if (workload) await finish(holds(job, 'Failed') ? 'Failed' : 'Succeeded', 'the job has ended');
  } else if (!mayRun && !job.spec.suspend) {
    await edit(cache, job, (draft) => (draft.spec.suspend = true));
  } else if (!workload) {
    const priority = priorities.get(job.metadata.labels[KUEUE.priorityClass] ?? '')?.value;
    jobs.workloads.learn(await api.create(CUSTOM.Workload, workloadFor(kind, job, priority)));
  } else if (!mayRun) {
    await edit(cache, job, (draft) => restoreTemplates(kind.groupsOf(draft), workload));
    if (holds(workload, 'Evicted') && holds(workload, 'QuotaReserved') && !kind.isActive(job))
      await editStatus(giveBackQuota);
  } else if (job.spec.suspend) {
    const clash = applyAdmission(kind.groupsOf(structuredClone(job)), workload, flavors);
    if (clash) await finish('FailedToStart', clash);
    else {
      await edit(cache, job, (draft) => {
        draft.spec.suspend = false;
        applyAdmission(kind.groupsOf(draft), workload, flavors);
      });
    }
  }
}

function letsJobRun(workload: Workload): boolean {
  return (
    holds(workload, 'Admitted') &&
    !holds(workload, 'Evicted') &&
    !workload.metadata.deletionTimestamp
  );
}

function workloadFor(
  kind: JobKind,
  job: Job,
  priority = 0,
): Pick<Workload, 'spec'> & { metadata: object } {
  const { name, namespace, uid, labels } = job.metadata;
  const owner = { apiVersion: kind.resource.apiVersion, kind: kind.resource.kind, name, uid };
  const hash = createHash('sha256').update(uid).digest('hex').slice(0, 5);
  return {
    metadata: {
      name: `${owner.kind.toLowerCase()}-${name}-${hash}`,
      namespace,
      labels: { [KUEUE.jobUid]: uid },
      finalizers: [KUEUE.finalizer],
      ownerReferences: [{ ...owner, controller: true, blockOwnerDeletion: true }],
    },
    spec: { queueName: labels![KUEUE.queue], priority, podSets: kind.groupsOf(job).map(podSetFor) },
  };
}

function podSetFor({ name, count, template, replicas }: PodGroup): PodSet {
  const asked = (key: string): string | undefined =>
    template.metadata?.annotations?.[`kueue.x-k8s.io/podset-${key}`];
  const topologyRequest = {
    required: asked('required-topology'),
    preferred: asked('preferred-topology'),
    podSetSliceRequiredTopology: asked('slice-required-topology'),
    podSetSliceSize: Number(asked('slice-size')) || undefined,
    podIndexLabel: 'batch.kubernetes.io/job-completion-index',
    subGroupCount: replicas,
    subGroupIndexLabel: replicas ? 'jobset.sigs.k8s.io/job-index' : undefined,
  };
  return { name, count, template, topologyRequest };
}

/** Merges in what the flavors and checks add, and names a selector on which they disagree. */
function applyAdmission(
  groups: PodGroup[],
  workload: Workload,
  flavors: Store<Flavor>,
): string | undefined {
  const { admission, admissionChecks = [] } = workload.status!;
  for (const { name, template } of groups) {
    const assignment = admission?.podSetAssignments?.find((other) => other.name === name);
    const used = [...new Set(Object.values(assignment?.flavors ?? {}))].map(
      (id) => flavors.get(id)?.spec,
    );
    const updates = admissionChecks.map((check) =>
      check.podSetUpdates?.find((other) => other.name === name),
    );
    const selectors = [
      ...used.map((spec) => spec?.nodeLabels),
      ...updates.map((u) => u?.nodeSelector),
    ];
    const spec: NonNullable<PodTemplate['spec']> = (template.spec ??= {});
    for (const [key, value] of selectors.flatMap((selector) => Object.entries(selector ?? {}))) {
      if (((spec.nodeSelector ??= {})[key] ??= value) !== value)
        return `two values for the selector ${key}`;
    }
    const tolerations = used.flatMap((flavor) => flavor?.tolerations ?? []);
    if (tolerations.length > 0) spec.tolerations = [...(spec.tolerations ?? []), ...tolerations];
  }
  return undefined;
}

function restoreTemplates(groups: PodGroup[], workload: Workload): void {
  for (const { name, template } of groups) {
    const original = workload.spec.podSets.find((podSet) => podSet.name === name)?.template?.spec;
    const { nodeSelector, tolerations } = original ?? {};
    Object.assign((template.spec ??= {}), { nodeSelector, tolerations });
  }
}
