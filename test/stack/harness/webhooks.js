import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../../../src/sandbox/kinds.js';
import { apply } from '../../../src/sandbox/writes.js';
import { objectsIn } from '../../support/installation.js';

const resourceOf = (object) =>
  [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].find(({ kind }) => kind === object?.kind);

export const isRegistration = (object) => resourceOf(object) !== undefined;

/** A project's webhook configurations, under the names that decide their order in a cluster. */
export function publishedRegistrations(folder, project) {
  const registrations = readdirSync(folder)
    .filter((file) => /\.ya?ml$/.test(file))
    .map((file) => readFileSync(join(folder, file), 'utf8'))
    .filter((text) => text.includes(`name: ${project}-`))
    .flatMap(objectsIn)
    .filter((object) => isRegistration(object) && object.metadata.name.startsWith(`${project}-`));
  if (registrations.length === 0)
    throw new Error(`SLICEGATE_WEBHOOK_DIR (${folder}) has no configuration named ${project}-*.`);
  return registrations;
}

/** Registers them with `url` in place of their Service. */
export async function register(cluster, registrations, url) {
  for (const registration of registrations) {
    await apply(cluster.api, resourceOf(registration), {
      metadata: { name: registration.metadata.name },
      webhooks: registration.webhooks.map((webhook) => ({
        ...webhook,
        clientConfig: { url: url + webhook.clientConfig.service.path, caBundle: cluster.caBundle },
      })),
    });
  }
}
