import { parseDocument } from 'yaml';
import { CONFIG_MAPS } from '../../admission/stored-history.js';
import { durationValue } from '../../config/values.js';
import { keyOf, qualifiedName } from '../../kube/types.js';
import { type Container, type Deployment, DEPLOYMENTS } from '../inspect/controller.js';
import { byName, type Reader } from '../inspect/reader.js';

const USUAL_DEPLOYMENT = { namespace: 'kueue-system', name: 'kueue-controller-manager' };
/** Kueue's release manifests and its Helm chart both set these, under any name and namespace. */
const DEPLOYMENT_LABELS = 'app.kubernetes.io/name=kueue,control-plane=controller-manager';
const DEFAULT_INTEGRATIONS = ['batch/job'];

/** How Kueue is set up, going by its Deployment and ConfigMap. It is part of `doctor -o json`. */
export interface KueueInstallation {
  /** `namespace/name`, here and for `configMap`. */
  deployment: string;
  configMap: string | null;
  /** From the image's tag, or else from Helm's label. Null if neither is a version. */
  version: string | null;
  /** Kueue refuses to start with gates in both places. */
  gatesIn: 'arguments' | 'configuration';
  /** Only the gates that are set. Null if they may be in a configuration that was not read. */
  gates: Record<string, boolean> | null;
  /** Null if the configuration was not read. */
  integrations: string[] | null;
  /** How long Kueue lets a job that has run lack a pod. 0 is for ever, and null is unknown. */
  recoveryTimeoutSeconds: number | null;
}

interface Configuration {
  apiVersion?: string;
  waitForPodsReady?: { enable?: boolean; timeout?: string; recoveryTimeout?: string };
  featureGates?: Record<string, boolean>;
  integrations?: { frameworks?: string[] };
}

/** Null if Kueue has no Deployment, as when it runs elsewhere. Undefined if that cannot be told. */
export async function readKueue(reader: Reader): Promise<KueueInstallation | null | undefined> {
  const deployment = await findDeployment(reader);
  if (!deployment) return deployment;
  const { containers } = deployment.spec.template.spec;
  const container = containers.find(({ name }) => name === 'manager') ?? containers[0]!;
  const { configMap, configuration } = await readConfiguration(reader, deployment, container);
  const gateFlag = flagValue(container, 'feature-gates');
  const frameworks = configuration?.integrations?.frameworks;
  const hasFrameworks = Array.isArray(frameworks) && frameworks.length > 0;
  const version = versionOf(deployment, container);
  const gates = gateFlag
    ? parseGates(gateFlag)
    : configuration && { ...configuration.featureGates };
  return {
    deployment: keyOf(deployment.metadata),
    configMap: configMap ?? null,
    version,
    gatesIn: gateFlag ? 'arguments' : 'configuration',
    gates,
    integrations: configuration && (hasFrameworks ? frameworks : DEFAULT_INTEGRATIONS),
    recoveryTimeoutSeconds: gates?.DisableWaitForPodsReady
      ? 0
      : configuration && recoveryTimeoutOf(configuration, version),
  };
}

/** An unknown version is taken for a new one. */
export function isOlderThan({ version }: { version: string | null }, other: string): boolean {
  return version !== null && version.localeCompare(other, 'en', { numeric: true }) < 0;
}

/** From v0.16 it defaults to `timeout`, and from v0.19 Kueue waits for pods without being asked. */
function recoveryTimeoutOf(configuration: Configuration, version: string | null): number | null {
  const { apiVersion, waitForPodsReady } = configuration;
  const needsEnabling = String(apiVersion).endsWith('/v1beta1');
  const written = needsEnabling && !waitForPodsReady?.enable ? undefined : waitForPodsReady;
  if (!written && isOlderThan({ version }, 'v0.19.0')) return 0;
  const inherited = isOlderThan({ version }, 'v0.16.0') ? '0s' : (written?.timeout ?? '30m');
  try {
    return durationValue(String(written?.recoveryTimeout ?? inherited)) / 1000;
  } catch {
    return null;
  }
}

async function findDeployment(reader: Reader): Promise<Deployment | null | undefined> {
  const usual = await reader.get(DEPLOYMENTS, USUAL_DEPLOYMENT);
  if (usual !== null) return usual;
  const labelled = await reader.list(DEPLOYMENTS, { labelSelector: DEPLOYMENT_LABELS });
  return labelled && (labelled.sort(byName)[0] ?? null);
}

function versionOf({ metadata }: Deployment, { image = '' }: Container): string | null {
  const tag = /:([^:/@]+)(?:@|$)/.exec(image)?.[1];
  const candidates = [tag, metadata.labels?.['app.kubernetes.io/version']];
  const version = candidates.map((text) => /^v?(\d+\.\d+\.\d+)/.exec(text ?? '')).find(Boolean);
  return version ? `v${version[1]}` : null;
}

/** As Go's flags are read: one dash or two, `=` or a space before the value, and the last one wins. */
function flagValue({ command = [], args = [] }: Container, name: string): string | undefined {
  const words = [...command, ...args];
  const values = words.flatMap((word, at) => {
    const [flag, ...value] = word.split('=');
    if (flag !== `--${name}` && flag !== `-${name}`) return [];
    return value.length > 0 ? value.join('=') : (words[at + 1] ?? []);
  });
  return values.at(-1);
}

function parseGates(text: string): Record<string, boolean> {
  const pairs = text.split(',').map((pair) => pair.split('=').map((part) => part.trim()));
  return Object.fromEntries(
    pairs.flatMap(([gate, value = '']) => (gate ? [[gate, /^(1|t|true)$/i.test(value)]] : [])),
  );
}

/** Follows `--config` to the ConfigMap that is mounted at that path. */
async function readConfiguration(
  reader: Reader,
  deployment: Deployment,
  container: Container,
): Promise<{ configMap?: string; configuration: Configuration | null }> {
  const path = flagValue(container, 'config');
  if (!path) return { configuration: {} };
  const unusable = (why: string): null => {
    const message = `Could not read Kueue's configuration ${path}: ${why}`;
    reader.note({ resource: qualifiedName(CONFIG_MAPS), cause: 'failed', message });
    return null;
  };
  const source = mountedAt(path, deployment, container);
  if (!source) return { configuration: unusable('no ConfigMap is mounted there') };
  const id = { namespace: deployment.metadata.namespace, name: source.name };
  const configMap = keyOf(id);
  const stored = await reader.get(CONFIG_MAPS, id);
  if (stored === undefined) return { configMap, configuration: null };
  const text = stored?.data?.[source.key];
  if (text === undefined)
    return { configMap, configuration: unusable(`there is no ${source.key} in ${configMap}`) };
  try {
    const document = parseDocument(text);
    if (document.errors[0]) throw document.errors[0];
    return { configMap, configuration: (document.toJS() as Configuration | null) ?? {} };
  } catch {
    return { configMap, configuration: unusable(`${configMap} does not hold valid YAML`) };
  }
}

function mountedAt(
  path: string,
  { spec }: Deployment,
  { volumeMounts = [] }: Container,
): { name: string; key: string } | undefined {
  for (const { name, mountPath, subPath } of volumeMounts) {
    const folder = `${mountPath.replace(/\/$/, '')}/`;
    const inFolder = path.startsWith(folder) ? path.slice(folder.length) : undefined;
    const file = mountPath === path ? subPath : inFolder;
    const source = spec.template.spec.volumes?.find((volume) => volume.name === name)?.configMap;
    if (file && source)
      return {
        name: source.name,
        key: source.items?.find((one) => one.path === file)?.key ?? file,
      };
  }
  return undefined;
}
