const ORDER = 'src/admission/decide/write-order.ts';
const PROGRESS = 'src/admission/decide/progress.ts';

/**
 * Safeguards, each with the invariant that breaks without it and the edits that take it out of the
 * source at bundle time. Between them they break every invariant, so no check is one that cannot fail.
 */
export const MUTANTS = {
  'the version guard': {
    breaks: 2,
    from: 36,
    edits: [
      {
        file: 'src/kube/patch.ts',
        find: "{ op: 'replace', path: '/metadata/resourceVersion', value }, ",
        put: '',
      },
    ],
  },
  'the live read before release': {
    breaks: 5,
    from: 57,
    edits: [
      { file: ORDER, find: "confirm.push({ kind: 'workload' })", put: 'void 0' },
      { file: ORDER, find: 'confirm.push(releaseRead(snapshot.cluster, vacated))', put: 'void 0' },
    ],
  },
  'the wait for pods': {
    breaks: 5,
    edits: [
      {
        file: 'src/admission/decide/release.ts',
        find: 'podsUsing(cluster, slice).length === 0',
        put: 'true',
      },
    ],
  },
  'the overlap test': {
    breaks: 4,
    edits: [{ file: PROGRESS, find: 'if (holders.length > 0)', put: 'if (false)' }],
  },
  'the wait for every Slice': {
    breaks: 1,
    edits: [{ file: PROGRESS, find: 'if (isReady(slice)) return', put: 'return' }],
  },
  'the finalizer before a create': {
    breaks: 3,
    edits: [{ file: ORDER, find: "'add-finalizer': [metadata]", put: 'metadata: [metadata]' }],
  },
  "the care for others' finalizers": {
    breaks: 6,
    edits: [
      {
        file: 'src/admission/decide/annotations.ts',
        find: '[...finalizers, CONTROLLER_NAME]',
        put: '[CONTROLLER_NAME]',
      },
    ],
  },
  'the live reads before a verdict': {
    breaks: 7,
    from: 38,
    edits: [{ file: ORDER, find: 'decision.evidence ?? []', put: '[]' }],
  },
  'the stop of the queue on standing by': {
    breaks: 8,
    from: 30,
    edits: [{ file: 'src/admission/leader-session.ts', find: 'await this.queue.stop();', put: '' }],
  },
  "the wake-up of a Slice's neighbours": {
    breaks: 9,
    edits: [
      {
        file: 'src/admission/observe/wake.ts',
        find: 'wakeWorkloadsOn(view, nodesUnder(view, spec), wake);',
        put: '',
      },
    ],
  },
  'the timer for unknown health': {
    breaks: 10,
    from: 16,
    edits: [
      {
        file: 'src/admission/decide/running/outcomes.ts',
        find: 'deadline,\n        repair.wakeAt,',
        put: 'repair.wakeAt,',
      },
      {
        file: 'src/admission/decide/running/outcomes.ts',
        find: 'situation.wakeAt,',
        put: '',
      },
    ],
  },
  "the wake-up at a pod's end": {
    breaks: 11,
    from: 37,
    edits: [
      { file: 'src/admission/observe/wake.ts', find: '!before?.usesTpus', put: 'true' },
      {
        file: 'src/admission/reconcilers/workload-watches.ts',
        find: '!pod.usesTpus ||',
        put: '!after ||',
      },
    ],
  },
  'the deadline from stored times': {
    breaks: 12,
    edits: [
      {
        file: PROGRESS,
        find: '...formingLimit(slice, snapshot.workload, policy)',
        put: 'deadline: deadlineAfter(snapshot.now, policy.activationTimeoutMs)',
      },
    ],
  },
  'a message that is the same from every replica': {
    breaks: 13,
    edits: [
      {
        file: 'src/admission/reconcilers/admission-check.ts',
        find: 'withActive(copied, active, clock.now())',
        put: 'withActive(copied, { ...active, message: arguments[0].instance }, clock.now())',
      },
    ],
  },
};
