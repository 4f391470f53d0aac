import { JOB_KINDS } from '../../webhook/kinds.js';

/** The kinds that users submit to a queue. A runtime only holds templates for them. */
export const QUEUED_KINDS = JOB_KINDS.filter(({ isRuntime }) => !isRuntime);
