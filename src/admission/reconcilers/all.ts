import { admissionCheckReconciler } from './admission-check.js';
import { historyReconciler } from './history.js';
import { idlePoolReconciler } from './idle-pool.js';
import { probeReconciler } from './probes.js';
import { quarantineReconciler } from './quarantine.js';
import type { Reconciler } from './reconciler.js';
import { workloadReconciler } from './workload.js';

/** They share one queue, which orders their keys by priority. */
export const RECONCILERS: Reconciler[] = [
  workloadReconciler,
  admissionCheckReconciler,
  idlePoolReconciler,
  quarantineReconciler,
  probeReconciler,
  historyReconciler,
];
