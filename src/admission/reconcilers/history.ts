import { isDeepStrictEqual } from 'node:util';
import { HISTORY_CONFIG_MAP_NAME } from '../../config/installation.js';
import { isRefusal, messageOf } from '../../kube/errors.js';
import type { Context } from '../context.js';
import { earliest } from '../decide/plan.js';
import { PRIORITY } from '../observe/keys.js';
import { CONFIG_MAPS, historyData, readHistory } from '../stored-history.js';
import type { Reconciler } from './reconciler.js';

/** Keeps the failure history and its ConfigMap in step. The one key is the ConfigMap's namespace. */
export const historyReconciler: Reconciler = {
  name: 'history',
  isAwaited: true,

  watch({ history, historyNamespace }, wake) {
    if (historyNamespace) history.onChange(() => wake(historyNamespace, PRIORITY.normal));
  },

  wakeAll({ historyNamespace }, wake) {
    if (historyNamespace) wake(historyNamespace, PRIORITY.verdict);
  },

  // A new leader reads the history while its caches catch up, so that no verdict waits for it.
  runsUnsynced: () => true,

  start({ context }) {
    let hasWarned = false;
    context.history.isLoaded = false;
    return (namespace) =>
      synchronize(context, namespace).catch((error: unknown) => {
        if (!isRefusal(error)) throw error;
        context.history.isLoaded = true;
        // The next change of the history tries again, so a role that is granted later takes effect.
        context.observer.onProblem?.('history-refused');
        if (!hasWarned)
          context.log.warn(
            { cause: messageOf(error) },
            'cannot store the failure history, so a restart will forget it; apply deploy/ to allow it',
          );
        hasWarned = true;
        return undefined;
      });
  },
};

/** Resolves to when the next entry expires. */
async function synchronize(context: Context, namespace: string): Promise<number | undefined> {
  const { api, history, policy, clock, log } = context;
  const metadata = { namespace, name: HISTORY_CONFIG_MAP_NAME };
  const base = history.lastStored;
  const configMap = await api.get(CONFIG_MAPS, metadata);
  const longestMs = Math.max(policy.quarantineDurationMs, policy.maxQuarantineDurationMs);
  const stored = readHistory(configMap, clock.now(), longestMs);
  if (!stored) log.warn(metadata, 'the stored failure history is not JSON; writing it anew');
  history.adopt(stored ?? base, base);
  history.isLoaded = true;

  const { current } = history;
  const data = {
    ...configMap?.data,
    ...historyData({ windowMs: policy.failureWindowMs, ...current }),
  };
  if (!configMap) await api.create(CONFIG_MAPS, { metadata, data });
  else if (!isDeepStrictEqual(data, configMap.data))
    await api.update(CONFIG_MAPS, { ...configMap, data });
  history.lastStored = current;

  const oldest = earliest([
    current.failures[0]?.at,
    ...[...current.quarantines, ...current.downtimes].map((one) => one.until),
  ]);
  return oldest === undefined ? undefined : oldest + policy.failureWindowMs;
}
