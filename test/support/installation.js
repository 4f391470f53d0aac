import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { NAMESPACE, SERVICE_ACCOUNT_NAME } from '../../src/config/installation.js';
import { ROOT } from './paths.js';

export const DEPLOY = join(ROOT, 'deploy');

export const SERVICE_ACCOUNT = {
  user: `system:serviceaccount:${NAMESPACE}:${SERVICE_ACCOUNT_NAME}`,
  groups: ['system:serviceaccounts', 'system:authenticated'],
};

export function objectsIn(yaml) {
  return parseAllDocuments(yaml).map((document) => document.toJS());
}

export function deployFile(path) {
  return readFileSync(join(DEPLOY, path), 'utf8');
}

/** The controller's container, as deploy/ has it. */
export function deployedContainer() {
  return objectsIn(deployFile('deployment.yaml'))[0].spec.template.spec.containers[0];
}

/** A kubeconfig with nothing but the token of the installed ServiceAccount. */
export async function serviceAccountKubeconfig(cluster) {
  const token = await cluster.serviceAccountToken(NAMESPACE, SERVICE_ACCOUNT_NAME);
  return cluster.writeKubeconfig({ token });
}
