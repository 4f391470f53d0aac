import { POD_STEPS } from './pod-steps.js';
import { WORKLOAD_STEPS } from './workload-steps.js';

export const STEPS = { ...WORKLOAD_STEPS, ...POD_STEPS };
