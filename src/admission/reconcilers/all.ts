import { admissionCheckReconciler } from './admission-check.js';
import { hardwareReconciler } from './hardware.js';
import { historyReconciler } from './history.js';
import { idlePoolReconciler } from './idle-pool.js';
import type { Reconciler } from './reconciler.js';
import { workloadReconciler } from './workload.js';

/** All but those that are awaited share one queue, which orders their keys by priority. */
export const RECONCILERS: Reconciler[] = [
  workloadReconciler,
  admissionCheckReconciler,
  idlePoolReconciler,
  hardwareReconciler,
  historyReconciler,
];
