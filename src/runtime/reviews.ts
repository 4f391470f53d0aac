import { resource } from '../kube/resources.js';

interface TokenReview {
  status?: {
    authenticated?: boolean;
    user: { username: string; uid?: string; groups?: string[]; extra?: Record<string, string[]> };
  };
}

export const TOKEN_REVIEWS = resource<TokenReview>(
  'authentication.k8s.io/v1',
  'TokenReview',
  'tokenreviews',
);
export const ACCESS_REVIEWS = resource<{ status: { allowed: boolean } }>(
  'authorization.k8s.io/v1',
  'SubjectAccessReview',
  'subjectaccessreviews',
);
