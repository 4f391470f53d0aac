import PQueue from 'p-queue';
import type { Api } from './api.js';
import { resource } from './resources.js';
import { groupOf, qualifiedName, type Resource } from './types.js';

export interface Permission {
  resource: Resource<unknown>;
  verb: string;
  subresource?: string;
  namespace?: string;
  name?: string;
}

interface Review {
  status: { allowed: boolean };
}

/** A review takes far less time than the TLS handshake of one more connection. */
const REVIEWS_AT_ONCE = 6;

const REVIEWS = 'authorization.k8s.io/v1';
const OWN_REVIEWS = resource<Review>(
  REVIEWS,
  'SelfSubjectAccessReview',
  'selfsubjectaccessreviews',
);
const OTHERS_REVIEWS = resource<Review>(REVIEWS, 'SubjectAccessReview', 'subjectaccessreviews');

export function permissions(
  resource: Resource<unknown>,
  verbs: string[],
  scope: Omit<Permission, 'resource' | 'verb'> = {},
): Permission[] {
  return verbs.map((verb) => ({ resource, verb, ...scope }));
}

/** Those of `wanted` that `subject` lacks, or that the caller lacks if no subject is given. */
export async function missingPermissions(
  api: Api,
  wanted: Permission[],
  subject?: { user: string; groups: string[] },
): Promise<Permission[]> {
  const reviews = await new PQueue({ concurrency: REVIEWS_AT_ONCE }).addAll(
    wanted.map(
      ({ resource, ...attributes }) =>
        () =>
          api.create(subject ? OTHERS_REVIEWS : OWN_REVIEWS, {
            metadata: {},
            spec: {
              ...subject,
              resourceAttributes: {
                ...attributes,
                group: groupOf(resource),
                resource: resource.plural,
              },
            },
          }),
    ),
  );
  return wanted.filter((_, at) => !reviews[at]!.status.allowed);
}

export function describePermission({
  verb,
  resource,
  subresource,
  name,
  namespace,
}: Permission): string {
  const target = [qualifiedName(resource), subresource].filter(Boolean).join('/');
  return [verb, target, name, namespace && `in ${namespace}`].filter(Boolean).join(' ');
}
