import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { messageOf, SetupError } from '../../kube/errors.js';
import { CUSTOM } from '../kinds.js';
import type { Crd } from './own.js';

/**
 * The CRDs in a folder, by name. Parsing a large one takes a second, so only files that mention
 * one of `mentioning` are read.
 */
export function publishedCrds(folder: string, mentioning: string[]): Map<string, Crd> {
  try {
    const crds = readdirSync(folder)
      .filter((file) => /\.(ya?ml|json)$/i.test(file))
      .map((file) => ({ file, text: readFileSync(join(folder, file), 'utf8') }))
      .filter(({ text }) => mentioning.some((name) => text.includes(name)))
      .flatMap(({ file, text }) => documentsIn(file, text) as ((Crd & { kind?: string }) | null)[])
      .filter((document): document is Crd => document?.kind === 'CustomResourceDefinition');
    return new Map(crds.map((crd) => [crd.metadata.name, forSandbox(crd)]));
  } catch (error) {
    const cause = messageOf(error).split('\n')[0];
    throw new SetupError(`cannot read the CRDs in SLICEGATE_CRD_DIR (${folder}): ${cause}`);
  }
}

function documentsIn(file: string, text: string): unknown[] {
  if (/\.json$/i.test(file)) return [JSON.parse(text)];
  // The Kubernetes client's loader is faster, but drops every x-kubernetes- field.
  return parseAllDocuments(text, { uniqueKeys: false }).map((document) => {
    if (document.errors[0]) throw document.errors[0];
    return document.toJS() as unknown;
  });
}

/** One version needs no conversion webhook, and without its prose it loads much sooner. */
function forSandbox({ metadata, spec }: Crd): Crd {
  const spoken = Object.values(CUSTOM).map(({ apiVersion }) => apiVersion);
  const version =
    spec.versions.find(({ name }) => spoken.includes(`${spec.group}/${name}`)) ??
    spec.versions.find(({ storage }) => storage);
  const lean = JSON.stringify({ ...version, storage: true }, (key, value: unknown) =>
    key === 'description' && typeof value === 'string' ? undefined : value,
  );
  const versions = [JSON.parse(lean) as Crd['spec']['versions'][number]];
  return { metadata: { name: metadata.name }, spec: { ...spec, conversion: undefined, versions } };
}
