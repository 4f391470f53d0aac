/** Traces that once broke an invariant, named after what must hold, with what must happen in them. */
export const REGRESSIONS = {
  "a replacement node in the job's own draining Slice yields Retry": {
    happens: 'replica-across-slices',
    setup: {},
    steps: [
      { do: 'submit', shape: 2, drift: 1, graceMs: 5000 },
      { do: 'replace a node', wait: 3000 },
      { do: 'replace a node', at: 'a pod is bound' },
    ],
  },
  'a leftover Ready that admits replicas across their Slices yields Retry': {
    happens: 'replica-across-slices',
    setup: { fleet: 'cubes' },
    steps: [
      { do: 'submit', shape: 1, replicas: 2, drift: 1 },
      { do: 'lag', kind: 'workloads', ms: 20_000, at: 'a verdict is stored' },
      { do: 'stop the queue' },
    ],
  },
  'a pod that lives on only in the cache causes no timeout': {
    happens: '"change":"claim"',
    setup: {},
    steps: [
      { do: 'lag', kind: 'pods', ms: 200_000 },
      { do: 'submit' },
      { do: "take over from Google's controller", at: 'a pod is bound' },
      { do: 'preempt' },
    ],
  },
};
