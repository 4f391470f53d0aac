import { type Command, Option } from 'commander';
import { connect, type KubeClient } from '../../kube/client.js';
import type { ClusterChoice } from '../../kube/kubeconfig.js';
import { CONTROLLER_NAME } from '../../workload/workload.js';
import { choiceValue, namespaceValue } from '../../config/values.js';
import { findControllerNamespace } from './controller.js';

export interface ClusterFlags extends ClusterChoice {
  controllerNamespace: string;
  output: 'text' | 'json';
}

export interface ScopeFlags {
  namespace?: string;
  allNamespaces?: boolean;
}

export function addClusterFlags(command: Command): Command {
  return command
    .option('--kubeconfig <file>', 'else KUBECONFIG, or ~/.kube/config')
    .option('--context <name>', "else the kubeconfig's current context")
    .option(
      '--controller-namespace <name>',
      'where the controller is installed; else it is looked up',
      namespaceValue,
    )
    .addOption(outputOption());
}

export function outputOption(): Option {
  return new Option('-o, --output <format>', 'text or json').argParser(outputValue).default('text');
}

export function addScopeFlags(command: Command): Command {
  return command
    .addOption(
      new Option('-n, --namespace <name>', "of the Workloads; else the context's").argParser(
        namespaceFlag,
      ),
    )
    .option('-A, --all-namespaces', 'look at the Workloads of every namespace');
}

export function namespaceFlag(text: string): string {
  return namespaceValue(withoutEquals(text));
}

/** kubectl takes `-o=json` and `-n=team`, where commander leaves the sign in the value. */
function withoutEquals(text: string): string {
  return text.replace(/^=/, '');
}

function outputValue(text: string): string {
  return choiceValue(['text', 'json'])(withoutEquals(text));
}

/** Undefined for all namespaces. As in kubectl, `-A` wins over `-n`. */
export function namespaceOf(flags: ScopeFlags, api: KubeClient): string | undefined {
  return flags.allNamespaces ? undefined : flags.namespace || api.namespace;
}

/** Connects, and fills in `flags.controllerNamespace` if the user gave none. */
export async function withCluster<T>(
  flags: ClusterFlags,
  use: (api: KubeClient) => Promise<T>,
): Promise<T> {
  const api = connect(flags, { fieldManager: CONTROLLER_NAME });
  try {
    flags.controllerNamespace ||= await findControllerNamespace(api);
    return await use(api);
  } finally {
    api.close();
  }
}

/** Makes a kubectl command line for the user to paste. */
export type Kubectl = (...args: string[]) => string;

/** The command names the cluster that was looked at. Words are quoted for a shell where needed. */
export function kubectlFor({ kubeconfig, context }: ClusterChoice): Kubectl {
  const target = [kubeconfig && `--kubeconfig=${kubeconfig}`, context && `--context=${context}`];
  return (...args) =>
    ['kubectl', ...args, ...target.filter((flag): flag is string => Boolean(flag))]
      .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
      .join(' ');
}
