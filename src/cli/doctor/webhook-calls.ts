import { pathOf } from '../../kube/client.js';
import { ApiError, hasCode, messageOf } from '../../kube/errors.js';
import { ACCELERATOR_LABEL } from '../../node/labels.js';
import { ACCELERATOR } from '../../slice/shape.js';
import { listSome } from '../../text/wording.js';
import type { Fields, Path } from '../../webhook/job/fields.js';
import { QUEUE_LABEL, SYSTEM_NAMESPACES } from '../../webhook/keys.js';
import type { JobKind } from '../../webhook/kinds.js';
import { outlineOf } from '../../webhook/registration/outline.js';
import { TPU_RESOURCE } from '../../node/resources.js';
import { SHAPE_ANNOTATION } from '../../workload/request.js';
import { endsEverything, gapFor } from '../inspect/reader.js';
import type { Finding } from './finding.js';
import type { Setup } from './setup.js';

const NAME = 'slicegate-doctor';
/**
 * No such shape exists, so a webhook that works refuses the job and quotes this text. Mutating
 * webhooks run before validation and quota, so the job does not have to satisfy either.
 */
const NO_SHAPE = 'doctor-dry-run';
const POD_SPEC = {
  nodeSelector: { [ACCELERATOR_LABEL]: ACCELERATOR },
  containers: [{ name: NAME, image: NAME, resources: { limits: { [TPU_RESOURCE]: 4 } } }],
};

/** `refusal` is the API server's answer, unless it accepted the job. */
type Outcome = { kind: JobKind; refusal?: ApiError };

/** Has the API server call the webhook of each kind, by a dry-run create that stores nothing. */
export async function callWebhooks(kinds: JobKind[], setup: Setup): Promise<Finding[]> {
  const served = kinds.filter(
    ({ kind }) => kind !== 'Pod' || !SYSTEM_NAMESPACES.includes(setup.namespace),
  );
  const outcomes = await Promise.all(served.map((kind) => dryRun(kind, setup)));
  const unanswered = outcomes.filter(({ refusal }) => !refusal?.message.includes(NO_SHAPE));
  const failed: Outcome[] = [];
  const bypassed: Outcome[] = [];
  for (const outcome of unanswered) {
    const { kind, refusal } = outcome;
    // The server validates only after every mutating webhook has passed the job.
    if (!refusal || refusal.status.reason === 'Invalid') bypassed.push(outcome);
    else if (hasCode(refusal, 500, 503, 504)) failed.push(outcome);
    else setup.reader.note(gapFor(refusal, 'create', kind, setup.namespace));
  }

  const kindsOf = (some: Outcome[]): string =>
    listSome(
      some.map(({ kind }) => kind.kind),
      12,
    );
  const findings: Finding[] = [];
  if (failed.length > 0) {
    findings.push({
      id: 'webhook-unreachable',
      message: `A dry run of a ${kindsOf(failed)} with TPUs failed, and so would a real one. The API server says: ${messageOf(failed[0]!.refusal)}`,
      fix: "See that the server of the webhook that it names is ready. In a private cluster, a firewall rule must let the control plane reach port 9443 of slicegate's pods",
    });
  }
  if (bypassed.length > 0) {
    findings.push({
      id: 'webhook-bypassed',
      message: `A dry run of a ${kindsOf(bypassed)} with an invalid shape in namespace ${setup.namespace} got past the webhook, so nothing keeps such jobs on whole partitions`,
      fix: "Compare the webhook's selectors and failurePolicy with deploy/webhooks.yaml. With failurePolicy Ignore, a webhook that cannot be reached is skipped",
    });
  }
  return findings;
}

/** The smallest job of this kind that has our template wherever the kind keeps one. */
function sampleOf(kind: JobKind, namespace: string): Fields {
  const job: Fields = { apiVersion: kind.apiVersion, kind: kind.kind };
  for (const path of outlineOf(kind).templates) {
    put(job, [...path, 'metadata', 'annotations', SHAPE_ANNOTATION], NO_SHAPE);
    put(job, [...path, 'spec'], POD_SPEC);
  }
  put(job, ['metadata', 'name'], NAME);
  put(job, ['metadata', 'namespace'], namespace);
  put(job, ['metadata', 'labels', QUEUE_LABEL], NAME);
  return job;
}

/** Sets a field, and makes the maps and lists on the way to it. */
function put(job: Fields, path: Path, value: unknown): void {
  let parent = job;
  for (const [at, key] of path.slice(0, -1).entries())
    parent = (parent[key] ??= typeof path[at + 1] === 'number' ? [] : {}) as Fields;
  parent[path.at(-1)!] = value;
}

async function dryRun(kind: JobKind, { reader, namespace }: Setup): Promise<Outcome> {
  try {
    await reader.api.request({
      method: 'POST',
      path: `${pathOf(kind, { namespace })}?dryRun=All`,
      body: sampleOf(kind, namespace),
    });
    return { kind };
  } catch (error) {
    if (endsEverything(error)) throw error;
    return { kind, refusal: error as ApiError };
  }
}
