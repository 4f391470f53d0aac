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
  'a Slice that failed and went in the last reservation is not held against the next': {
    happens: '"failure":"Deletion"',
    setup: { kueueMs: 1 },
    steps: [
      { do: 'submit', replicas: 2 },
      { do: 'delete a Slice', wait: 5000 },
      { do: 'change a Slice', to: 'FAILED' },
      { do: 'lag', kind: 'slices', ms: 3000, gapMs: 100 },
      { do: 'delete a Slice' },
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
  'a pod that is stuck stopping keeps an expired idle Slice for the drain timeout at most': {
    happens: '"cause":"drain-timeout","key":"s-',
    setup: { fleet: 'cubes', reuseSlices: true, podMs: 5 },
    steps: [
      { do: 'submit', job: 2, first: 2, drift: 1, graceMs: 200_000 },
      { do: 'submit', first: 1 },
      { do: 'finish', pick: 5, wait: 828 },
      { do: 'replace a node', pick: 7, wait: 50_000 },
    ],
  },
  'a job whose pods have all succeeded is not repaired': {
    happens: '1 finished and released',
    setup: {},
    steps: [
      { do: 'submit', repairs: true },
      { do: 'finish a replica', wait: 3000 },
      { do: 'delete a Slice', wait: 1000 },
    ],
  },
  'a job that is placed on the nodes of a replica which then restarts gets Retry': {
    happens: 'is running on some of the assigned nodes',
    setup: { freesFinished: true },
    steps: [
      { do: 'submit' },
      { do: 'finish a replica', wait: 3000 },
      { do: 'submit', job: 1 },
      { do: 'restart a job', wait: 3000 },
    ],
  },
  'a split whose Retry was overwritten is not taken for the second': {
    happens: '"failure":"ReplicaSplit"',
    setup: {},
    steps: [
      { do: 'submit', shape: 2, replicas: 2, splits: 1 },
      { do: 'lag', kind: 'pods', ms: 3000, at: 'a verdict is stored' },
      { do: 'older check entry', at: 'a verdict is stored' },
    ],
  },
  'a repair is not given up on a new Slice that only the cache shows as forming': {
    happens: 'nodes/host-0: gone',
    setup: {},
    steps: [
      { do: 'submit', repairs: true },
      { do: 'fail every Slice', to: 'UNHEALTHY', ms: 30000, at: 'a pod is bound' },
      { do: 'lag', kind: 'slices', ms: 200000, at: 'a pod is bound' },
      { do: 'drop a Node', ms: 5000, wait: 50000 },
    ],
  },
  'a cube is not blamed for a label that the other cube of its Slice has too': {
    happens: 'nodes/host-3: UNHEALTHY',
    setup: {
      fleet: 'cubes',
      quarantineAfter: 2,
      formMs: 10,
      maxProbes: 2,
      quarantineAfterRunFailures: 1,
    },
    steps: [
      { do: 'break a host', to: 'FAILED' },
      { do: 'submit', shape: 1 },
      { do: 'flip an option', option: 'gkeSideRetry', at: 'a probe is created' },
      { do: 'relabel a Node', to: 'INCOMPLETE', ms: 100, at: 'a verdict is stored' },
      { do: 'fail every Slice', pick: 3, to: 'UNHEALTHY', ms: 30000, at: 'a pod is bound' },
    ],
  },
  "a dead host's pod costs no eviction while only the cache shows its Slice as ready": {
    happens: 'repair: Dismantling',
    setup: { moveFailedSlices: true, deadHostGraceMs: 10_000 },
    steps: [
      { do: 'submit', repairs: true },
      { do: 'lag', kind: 'slices', ms: 200_000, wait: 3000 },
      { do: 'kill a host' },
    ],
  },
  'a repair is not given up for nodes that an evicted job still holds': {
    happens: 'repair: WaitingForNodes',
    setup: { fleet: 'cubes' },
    steps: [
      { do: 'submit', shape: 1, graceMs: 200000, replaces: 'gone' },
      { do: 'submit', job: 1, replicas: 2, repairs: true },
      { do: 'fail a cube', to: 'UNHEALTHY', wait: 100000 },
      { do: 'delete a Slice', pick: 5 },
    ],
  },
  'a pod whose deletion meets a conflict is not taken for gone': {
    happens: 'meets: error 409',
    setup: {},
    steps: [
      { do: 'submit', repairs: true },
      { do: 'lag', kind: 'workloads', ms: 200000, at: 'a repair goes on' },
      { do: 'replace a node' },
      { do: 'replace a node' },
      { do: 'error', skip: 5, code: 409, times: 6 },
      { do: 'change a Slice', to: 'FAILED' },
    ],
  },
  "a split replica's pod on a finished replica's host is not taken for a restart": {
    happens: '"failure":"ReplicaSplit"',
    setup: {},
    steps: [
      { do: 'submit', shape: 5, replicas: 2, splits: 2 },
      { do: 'finish a replica', at: 'a pod is bound' },
      { do: 'crash', ms: 2000 },
    ],
  },
  'a new leader words the wait for an earlier pod as the last one did': {
    happens: 'TPUSliceDeadHost',
    setup: { restartsEarly: true, teardownMs: 30000 },
    steps: [
      { do: 'submit', graceMs: 200000, replaces: 'ended' },
      { do: 'make a Node NotReady', wait: 4000 },
      { do: 'delete a Slice' },
      { do: 'recreate', wait: 50000 },
    ],
  },
  'a replica moves to a suspect, which an eviction would use too': {
    happens: 'repair: Moving',
    setup: { fleet: 'cubes', moveFailedSlices: true, teardownMs: 30000 },
    steps: [
      { do: 'submit', shape: 3, repairs: true },
      { do: 'kill a host', ms: 70000, at: 'a pod is bound' },
      { do: 'change a Slice', to: 'ACTIVATING', wait: 100000 },
      { do: 'lag', kind: 'nodes', ms: 3000, at: 'a pod is bound' },
      { do: 'kill a host' },
    ],
  },
  "the wait for one Slice's label does not keep a dead host's pod": {
    happens: 'quarantined',
    setup: {
      quarantineAfter: 2,
      taintFailedPartitions: true,
      deadHostGraceMs: 10000,
      kueueMs: 300,
    },
    steps: [
      { do: 'submit' },
      { do: 'kill a host', at: 'a pod is bound' },
      { do: 'fail a cube', to: 'UNHEALTHY', labelMs: 1500, ms: 3000 },
      { do: 'fail a cube', to: 'UNHEALTHY', labelMs: 15000, wait: 2302 },
    ],
  },
  'a new leader counts the same earlier pods': {
    happens: 'earlier-pods',
    setup: { fleet: 'cubes', restartsEarly: true },
    steps: [
      { do: 'submit', shape: 1, graceMs: 200000, replaces: 'ended' },
      { do: 'fail every Slice', to: 'UNHEALTHY', at: 'a pod is bound' },
    ],
  },
  'a downtime whose write lost its reply is closed': {
    happens: '0 failures',
    setup: { fleet: 'cubes', requestMs: 15, storesHistory: true },
    steps: [
      { do: 'lost reply', skip: 2, code: 500, times: 3, wait: 50000 },
      { do: 'lag', kind: 'nodes', ms: 3000, gapMs: 100 },
      { do: 'make a Node NotReady', ms: 100 },
      { do: 'submit' },
      { do: 'lost reply', code: 500, wait: 15000 },
    ],
  },
  "a replacement does not keep a dead host's pod": {
    happens: 'forming, idle',
    setup: { reuseSlices: true, formReplacements: true, deadHostGraceMs: 10000 },
    steps: [
      { do: 'submit', replaces: 'gone' },
      { do: 'kill a host', at: 'a pod is bound' },
      { do: 'lag', kind: 'nodes', ms: 20000, merges: true },
      { do: 'delete a Slice', wait: 12000 },
    ],
  },
  'no pod is forced off a Slice that has gone back to forming': {
    happens: 'draining',
    setup: { deadHostGraceMs: 10000 },
    steps: [
      { do: 'submit', graceMs: 200000 },
      { do: 'change a Slice', to: 'ACTIVATING', wait: 357 },
      { do: 'make a Node NotReady', ms: 35000 },
    ],
  },
  'a first split is not Rejected when its Retry is overwritten': {
    happens: '"failure":"ReplicaSplit"',
    setup: { formMs: 10 },
    steps: [
      { do: 'submit', shape: 1, replicas: 2, splits: 2 },
      { do: "take over from Google's controller", at: 'a pod is bound' },
      { do: 'older check entry', at: 'a verdict is stored' },
    ],
  },
  'a repair is not given up for a replica that has finished unseen': {
    happens: 'repair: WaitingForNodes',
    setup: {},
    steps: [
      { do: 'submit', repairs: true },
      { do: 'lag', kind: 'pods', ms: 200000, at: 'a pod is bound' },
      { do: 'finish a replica' },
      { do: 'fail every Slice', to: 'UNHEALTHY' },
    ],
  },
  'a repair is not given up for a spare that only cached pods occupy': {
    happens: 'repair: Moving',
    setup: { moveFailedSlices: true },
    steps: [
      { do: 'lag', kind: 'pods', ms: 200000 },
      { do: 'submit', shape: 5, repairs: true },
      { do: 'fail a cube', to: 'UNHEALTHY', ms: 30000, at: 'a replica is moved' },
      { do: 'lag', kind: 'nodes', ms: 3000, at: 'a pod is bound' },
      { do: 'kill a host', pace: 1 },
    ],
  },
  'a quarantine does not end the repair of a replica that has finished unseen': {
    happens: 'quarantined',
    setup: { quarantineAfterRunFailures: 2 },
    steps: [
      { do: 'submit', repairs: true },
      { do: 'change a Slice', to: 'INCOMPLETE', at: 'a repair goes on' },
      { do: 'lag', kind: 'pods', ms: 200000 },
      { do: 'finish a replica', at: 'a pod is bound' },
      { do: 'fail a cube', to: 'UNHEALTHY', ms: 3000 },
    ],
  },
  'an elastic job with no Slice left is evicted for a replica that has no nodes': {
    happens: 'An eviction can place the whole job sooner',
    setup: {},
    steps: [
      { do: 'submit', shape: 4, replicas: 2, elastic: true, repairs: true },
      { do: 'kill a host', at: 'a pod is bound' },
      { do: 'delete a Slice', wait: 4000 },
    ],
  },
  "a pod's grace that ends during the wait for a label does not wake the job without end": {
    happens: 'failure-unlabelled',
    setup: {},
    steps: [
      { do: 'submit', replicas: 2 },
      { do: 'kill a host', pace: 1, peers: 'restart', ms: 8000, wait: 50000 },
      { do: 'relabel a Node', pick: 3, to: 'unlabelled' },
    ],
  },
  'a job that has lost its borrowed Slice gets Retry again when the first is overwritten': {
    happens: 'was deleted while the job ran',
    setup: { reuseSlices: true, quarantineAfter: 2, taintFailedPartitions: true },
    steps: [
      { do: 'submit' },
      { do: 'submit', job: 2 },
      { do: 'delete', pick: 3, wait: 333 },
      { do: 'submit', job: 2, sort: 'borrower' },
      { do: 'lag', kind: 'workloads', ms: 200000, at: 'a replica is moved' },
      { do: 'kill a host', pick: 5, ms: 20000 },
      { do: 'older check entry', pick: 4, at: 'a verdict is stored' },
    ],
  },
  "Ready waits for a restarting Job's pod beside that of an earlier namesake": {
    happens: 'earlier-pods',
    setup: {},
    steps: [
      { do: 'submit' },
      { do: 'kill a host', at: 'a pod is bound' },
      { do: 'recreate' },
      { do: 'kill a host', peers: 'restart', ms: 70000, at: 'a pod is bound' },
    ],
  },
  'a new leader names the same earlier pods as the last': {
    happens: 'earlier-pods',
    setup: { restartsEarly: true },
    steps: [
      { do: 'submit', shape: 2, drift: 1, graceMs: 200000 },
      { do: 'change a Slice', to: 'FAILED', at: 'a pod is bound' },
      { do: 'restart a job', wait: 100000 },
      { do: 'fail every Slice', to: 'UNHEALTHY' },
    ],
  },
  "a silent Node's pod gets its own grace, though another Node was noticed first": {
    happens: 'cannot be replaced',
    setup: { deadHostGraceMs: 10000 },
    steps: [
      { do: 'submit', shape: 5, graceMs: 200000 },
      { do: 'restart a job', at: 'a move is stored' },
      { do: 'place a rival on a spare', at: 'a repair goes on' },
      { do: 'overwrite a move', at: 'a move is stored' },
      { do: 'make a Node NotReady', pick: 11, ms: 35000 },
      { do: 'make a Node NotReady', wait: 15000 },
    ],
  },
  "a rival's pod on a Node that is gone does not count as running on its finished replica's": {
    happens: 'finished and released',
    setup: { freesFinished: true },
    steps: [
      { do: 'submit', shape: 5, replicas: 2 },
      { do: 'submit', job: 2, wait: 813 },
      { do: 'drop a Node', pick: 7 },
      { do: 'finish a replica' },
    ],
  },
  "a Slice of Google's that a repair has left goes, though another replica's Node is gone": {
    happens: '"change":"delete"',
    setup: { fleet: 'cubes', quarantineAfter: 1, moveFailedSlices: true },
    steps: [
      { do: 'break a host', to: 'FAILED' },
      { do: 'submit', replicas: 2, first: 1, otherCheckMs: 20000, elastic: true, repairs: true },
      { do: 'submit', job: 1, replicas: 2, at: 'a Node is tainted' },
      { do: 'finish a replica', at: 'a pod is bound' },
      { do: 'lost reply', code: 500, at: 'a pod is bound' },
      { do: 'error', code: 409, at: 'a read is under way' },
      { do: 'lag', kind: 'pods', ms: 20000, at: 'a pod is bound' },
      { do: 'cordon a Node', pick: 6 },
      { do: 'drop a Node', wait: 3685 },
      { do: "take over from Google's controller" },
    ],
  },
  'pods that a lagging watch brings in during a live read do not count as a split': {
    happens: 'replica-across-slices',
    setup: { fleet: 'cubes', requestMs: 15 },
    steps: [
      { do: 'lag', kind: 'pods', ms: 3000, gapMs: 100 },
      { do: 'submit', shape: 5, replicas: 2, drift: 1 },
      { do: 'lag', kind: 'workloads', ms: 3000, at: 'a verdict is stored' },
      { do: 'stop the queue', ms: 300 },
    ],
  },
  'a Slice of unknown health is no cause for Retry once its pods have succeeded unseen': {
    happens: 'finished and released',
    setup: {},
    steps: [
      { do: 'submit', repairs: true },
      { do: 'end a pod', at: 'a pod is bound' },
      { do: 'lag', kind: 'pods', ms: 200000 },
      { do: 'change a Slice', to: 'SliceHealthProbeFailed' },
    ],
  },
  'a repair notices that a job was admitted on its nodes': {
    happens: 'has taken its nodes',
    setup: { freesFinished: true, watchMs: 60, kueueMs: 300 },
    steps: [
      { do: 'submit', shape: 5, replicas: 2, graceMs: 200000, repairs: true },
      { do: 'fail a cube', ms: 30000, at: 'a pod is bound' },
      { do: 'submit', job: 2, shape: 5 },
      { do: 'fail a cube', to: 'UNHEALTHY', ms: 3000, wait: 1877 },
      { do: 'finish a replica', at: 'a pod is bound' },
    ],
  },
  "a namesake's pods do not split replicas of one pod": {
    happens: '"rule":"running"',
    setup: { formMs: 10, podMs: 200 },
    steps: [
      { do: 'submit', shape: 2, replicas: 2 },
      { do: 'delete a Slice', wait: 50028 },
      { do: 'recreate', shape: 0, force: true },
    ],
  },
  "one decision does not both form a Slice that lacks its pods and stop another replica's": {
    happens: 'RestartingPods',
    setup: { requestMs: 15 },
    steps: [
      { do: 'submit', shape: 2, replicas: 2, graceMs: 30000, elastic: true, repairs: true },
      { do: 'fail a cube', ms: 3000, at: 'a pod is bound' },
      { do: 'crash', ms: 40000, wait: 15000 },
      { do: 'fail every Slice', to: 'UNHEALTHY', ms: 3000 },
    ],
  },
  'a replica that moves to where another has succeeded does not count as finished': {
    happens: '"change":"create"',
    setup: { quarantineAfter: 2, taintFailedPartitions: true, moveFailedSlices: true },
    steps: [
      { do: 'lag', kind: 'pods', ms: 200000 },
      { do: 'submit', replicas: 2, repairs: true },
      { do: 'fail every Slice', labelMs: 15000, at: 'a pod is bound' },
      { do: 'finish a replica', pick: 1 },
      { do: 'change a Slice', to: 'ACTIVATING', wait: 15000 },
    ],
  },
  'a state that a Slice has long left is no cause for Retry': {
    happens: '"rule":"running"',
    setup: {},
    steps: [
      { do: 'lag', kind: 'slices', ms: 20000, at: 'a Node is tainted' },
      { do: 'submit', otherCheckMs: 20000, repairs: true, at: 'a write is under way' },
      { do: 'lag', kind: 'workloads', ms: 3000, at: 'a Node is tainted' },
      { do: 'change a Slice', to: 'ACTIVATING' },
      { do: 'lag', kind: 'slices', ms: 3000, gapMs: 100 },
      { do: 'change a Slice', to: 'ACTIVE_DEGRADED' },
    ],
  },
  'no label is awaited for a Slice that has no Node left': {
    happens: '"rule":"slice-failed"',
    setup: {},
    steps: [
      { do: 'submit' },
      { do: 'relabel a Node', to: 'unlabelled', at: 'a repair goes on' },
      { do: 'make a Node NotReady', ms: 35000 },
      { do: 'fail a cube', labelMs: 1500, ms: 3000 },
    ],
  },
  'the taint that waited for a repair comes when that ends': {
    happens: 'quarantined a node',
    setup: {
      quarantineAfter: 1,
      taintFailedPartitions: true,
      restartsEarly: true,
      storesHistory: true,
    },
    steps: [
      { do: 'submit', replicas: 2 },
      { do: 'finish a replica', at: 'a move is stored' },
      { do: 'restart a job', wait: 272 },
      { do: 'fail a cube', to: 'UNHEALTHY', labelMs: 15000 },
    ],
  },
  "a restarted replica that moves leaves no pod on another job's Slice": {
    happens: 'deleted the pods',
    setup: { fleet: 'cubes', moveFailedSlices: true, freesFinished: true },
    steps: [
      { do: 'submit', shape: 1, repairs: true },
      { do: 'delete a Slice', at: 'a replica is moved' },
      { do: 'finish a replica' },
      { do: 'lag', kind: 'slices', ms: 20000, wait: 100249 },
      { do: 'submit', job: 1, shape: 5 },
      { do: 'lag', kind: 'pods', ms: 20000, at: 'a Node is tainted' },
      { do: 'restart a job' },
    ],
  },
  'the last spare goes to the replica that cannot stay': {
    happens: 'repair: Moving',
    setup: { moveFailedSlices: true, deadHostGraceMs: 10000 },
    steps: [
      { do: 'submit', shape: 1, replicas: 2, repairs: true },
      { do: 'fail every Slice', to: 'UNHEALTHY', ms: 3000, at: 'a pod is bound' },
      { do: 'kill a host', ms: 70000 },
      { do: 'fail a cube', ms: 30000, wait: 50000 },
      { do: 'place a rival on a spare', at: 'a repair goes on' },
      { do: 'kill a host', pick: 8, at: 'a pod is bound' },
      { do: 'fail every Slice', to: 'UNHEALTHY', ms: 30000, at: 'a Node is tainted' },
    ],
  },
  'no eviction is called quicker that would leave another pod set without nodes': {
    happens: 'WaitingForNodes',
    setup: { fleet: 'cubes' },
    steps: [
      { do: 'submit', replicas: 2, layout: 'set per replica', repairs: true },
      { do: 'submit', job: 2 },
      { do: "take over from Google's controller", at: 'a move is stored' },
      { do: 'relabel a Node', pick: 4, to: 'UNHEALTHY' },
      { do: 'kill a host', pick: 8, ms: 70000 },
      { do: 'preempt', pick: 5, ms: 40000 },
      { do: 'kill a host', ms: 70000 },
    ],
  },
  'a moved replica with no ranks finishes, though it has failed again since its pods were made': {
    happens: 'finished and released',
    setup: { fleet: 'cubes', moveFailedSlices: true, formMs: 5000 },
    steps: [
      { do: 'submit', replicas: 2, layout: 'set per replica', repairs: true, wait: 10000 },
      { do: 'submit', job: 1, wait: 10000 },
      { do: 'fail a cube', to: 'UNHEALTHY', wait: 3000 },
      { do: 'change a Slice', to: 'FAILED', pick: 2, wait: 40000 },
      { do: 'finish a replica', pick: 2, wait: 3000 },
    ],
  },
  'pods that started on another dying Slice': {
    happens:
      "A repaired replica's new pods start on another replica's Slice as that goes. Each repair waited for the other.",
    setup: {},
    steps: [
      { do: 'submit', shape: 4, replicas: 2, graceMs: 300, elastic: true, repairs: true },
      { do: 'fail a cube', pick: 5, at: 'a pod is bound' },
      { do: 'finish a replica', wait: 38 },
    ],
  },
  'a pod that succeeded on another dying Slice': {
    happens:
      "A repaired replica's new pod succeeds on another replica's host. Its repair held up the other one.",
    setup: {},
    steps: [
      { do: 'submit', shape: 1, replicas: 2, graceMs: 3000, repairs: true },
      { do: 'fail a cube', labelMs: 1500, at: 'a pod is bound' },
      { do: 'end a pod', pick: 3 },
      { do: 'fail a cube', to: 'UNHEALTHY', ms: 30000, wait: 3216 },
      { do: 'end a pod', pick: 1, wait: 4014 },
    ],
  },
  'a spare that is given away before the move': {
    happens:
      'Kueue places another job on the spare of a move that waits for old pods. The repair did not look for another.',
    setup: { moveFailedSlices: true, restartsEarly: true },
    steps: [
      {
        do: 'submit',
        job: 2,
        shape: 1,
        replicas: 2,
        graceMs: 200000,
        elastic: true,
        repairs: true,
      },
      { do: 'fail a cube', to: 'UNHEALTHY', at: 'a pod is bound' },
      { do: 'submit', at: 'a verdict is stored' },
    ],
  },
  'a dead host that loses its labels': {
    happens:
      "A dead host's Node loses its partition labels, so Kueue cannot go back there. The Retry waited for GKE's label all the same.",
    setup: { fleet: 'cubes', keepQueuePosition: true },
    steps: [
      { do: 'submit', shape: 1 },
      { do: 'kill a host', pick: 1, at: 'a pod is bound' },
      { do: 'relabel a Node', pick: 11, to: 'unlabelled', ms: 5000, at: 'a read is under way' },
    ],
  },
  'a restart on nodes of a job that awaits another check': {
    happens:
      'A finished replica restarts on nodes where another job is Ready, but not admitted yet. Neither gave way.',
    setup: { fleet: 'cubes', freesFinished: true },
    steps: [
      { do: 'break a host', to: 'SliceCreationFailed' },
      { do: 'submit', shape: 1 },
      { do: 'submit', job: 1 },
      { do: 'submit', job: 2, shape: 5, otherCheckMs: 20000 },
      { do: 'fail a cube', labelMs: 1500, at: 'a move is stored' },
      { do: 'finish a replica' },
      { do: 'restart a job', at: 'a repair goes on' },
    ],
  },
  'a Job that is deleted after it was read': {
    happens:
      "A restart deletes the Job of a dead host's pod after it was read. The next wait went by the old answer.",
    setup: { foreignSlice: true, restartsEarly: true, teardownMs: 30000 },
    steps: [
      { do: 'submit', shape: 1 },
      { do: 'submit', job: 2 },
      { do: 'kill a host', pick: 8, at: 'a pod is bound' },
      { do: 'restart a job', wait: 50000 },
      { do: 'delete a Slice' },
    ],
  },
  'a pod that succeeded on a host that was then left': {
    happens:
      "A pod succeeds on another replica's host, and that replica moves. The pod's own replica is done.",
    setup: { moveFailedSlices: true },
    steps: [
      { do: 'submit', replicas: 2, graceMs: 3000, repairs: true },
      { do: 'fail every Slice', at: 'a pod is bound' },
      { do: 'lag', kind: 'pods', ms: 3000, at: 'a pod is bound' },
      { do: 'end a pod' },
      { do: 'kill a host', ms: 70000 },
    ],
  },
  'a node that is swapped in as its Slice is deleted': {
    happens:
      "Kueue swaps in the node of the job's earlier Slice while the deletion of that Slice is under way.",
    setup: { requestMs: 15, podMs: 200 },
    steps: [
      { do: 'submit', job: 2, drift: 1 },
      { do: 'submit', replicas: 2, graceMs: 30000 },
      { do: 'outage', ms: 70000, at: 'a Node is tainted' },
      { do: 'deactivate', ms: 20000 },
      { do: 'error', code: 409, times: 6, wait: 4568 },
      { do: 'kill a host', ms: 70000 },
      { do: 'replace a node', pick: 5, wait: 100638 },
    ],
  },
  'an undone move before a brief deactivation': {
    happens:
      'Kueue undoes a move, and the Workload is inactive for a moment. The Retry has a cause.',
    setup: { moveFailedSlices: true },
    steps: [
      { do: 'submit', repairs: true },
      { do: 'kill a host', ms: 8000, at: 'a pod is bound' },
      { do: 'older check entry', at: 'a verdict is stored' },
      { do: 'end a pod' },
      { do: 'overwrite a move' },
      { do: 'deactivate', ms: 10 },
    ],
  },
  'deleted pods before a brief deactivation': {
    happens:
      "A job's pods succeed and are deleted, and it is inactive for a moment. Its Slice goes, and nothing shows that it is done.",
    setup: { gkeMs: 300 },
    steps: [
      { do: 'flip an option', option: 'gkeSideRetry', ms: 2000 },
      { do: 'submit', otherCheckMs: 500 },
      { do: 'submit', job: 1 },
      { do: 'deactivate', ms: 1000, at: 'a read is under way' },
      { do: 'change a Slice', to: 'ACTIVE', at: 'a pod is bound' },
      { do: 'crash', at: 'a write is under way' },
      { do: 'finish a replica' },
      { do: 'prune succeeded pods', at: 'a move is stored' },
      { do: 'deactivate', pick: 3, ms: 10 },
    ],
  },
  'an elastic job whose last replica is of unknown health': {
    happens:
      "One replica waits for nodes, and the other's Slice fails a health probe. The job may be training, so it runs on.",
    setup: {},
    steps: [
      { do: 'submit', replicas: 2, elastic: true, repairs: true },
      { do: 'restart a job', at: 'a repair goes on' },
      { do: 'fail every Slice', to: 'UNHEALTHY' },
      { do: 'prune succeeded pods', at: 'a move is stored' },
      { do: 'replace a node' },
      { do: 'change a Slice', to: 'SliceHealthProbeFailed', wait: 100000 },
    ],
  },
  'a new pod that waits for the host of a finished one': {
    happens:
      "Kueue sends a repaired replica's pod to a finished replica's host, which is NotReady. The pod needs that Slice.",
    setup: { formMs: 3000, storesHistory: true },
    steps: [
      { do: 'submit', shape: 1 },
      { do: 'place a job on a probe', at: 'a probe is created' },
      { do: 'submit', job: 1, replicas: 2, graceMs: 200000, repairs: true },
      { do: 'kill a host', ms: 8000, at: 'a pod is bound' },
      { do: 'fail a cube', pick: 5, ms: 30000 },
      { do: 'lag', kind: 'pods', ms: 3000, at: 'a pod is bound' },
      { do: 'end a pod' },
      { do: 'make a Node NotReady', pick: 11 },
    ],
  },
  'a failure of the fleet that a new leader forgets': {
    happens:
      "A failure is excused as the fleet's, in a history that is not stored. The next leader taints its partition.",
    setup: { quarantineAfter: 2, taintFailedPartitions: true, restartsEarly: true },
    steps: [
      { do: 'submit', shape: 1, replicas: 2 },
      { do: 'submit', job: 2, replicas: 2, otherCheckMs: 20000 },
      { do: 'kill a host', at: 'a pod is bound' },
      { do: 'end a pod', at: 'a pod is bound' },
      { do: 'kill a host', pick: 10, pace: 1, ms: 70000, at: 'a pod is bound' },
      { do: 'change a Slice', to: 'FAILED', at: 'a write is under way' },
      { do: 'lag', kind: 'nodes', ms: 300 },
      { do: 'kill a host', ms: 20000 },
    ],
  },
  'a wait for a label on nodes that a restart has taken': {
    happens:
      "A finished replica restarts on nodes where another job waits for GKE's label. That wait held up the restart.",
    setup: { fleet: 'cubes', freesFinished: true },
    steps: [
      { do: 'break a host', to: 'SliceCreationFailed' },
      { do: 'submit', shape: 1 },
      { do: 'submit', job: 1 },
      { do: 'submit', job: 2, shape: 5 },
      { do: 'fail a cube', labelMs: 1500, at: 'a move is stored' },
      { do: 'finish a replica' },
      { do: 'kill a host', pick: 8, pace: 1 },
      { do: 'restart a job', at: 'a repair goes on' },
    ],
  },
  'a pod that waits beside one on another dying Slice': {
    happens:
      "One new pod starts on another replica's dying Slice, and one waits there. Each repair waited for the other.",
    setup: { requestMs: 15, watchMs: 60, teardownMs: 3000, podMs: 5 },
    steps: [
      { do: 'submit', shape: 4, replicas: 2, graceMs: 300, elastic: true, repairs: true },
      { do: 'fail a cube', pick: 5, at: 'a pod is bound' },
      { do: 'finish a replica' },
    ],
  },
  'a pod that succeeds just before its deletion': {
    happens:
      'A repair stops tracking a pod, which succeeds before it is deleted. Its Job makes it again.',
    setup: { requestMs: 15 },
    steps: [
      { do: 'submit', shape: 1, replicas: 2, repairs: true },
      { do: 'fail a cube', at: 'a pod is bound' },
      { do: 'end a pod', at: 'a pod is bound' },
      { do: 'delete a Slice' },
    ],
  },
  'a pod left behind by a replica that then finishes': {
    happens:
      'A pod is bound to a dead host where another had succeeded. That replica moves and is done, and the pod stayed.',
    setup: { moveFailedSlices: true },
    steps: [
      { do: 'submit', replicas: 2, graceMs: 3000, repairs: true },
      { do: 'fail every Slice', at: 'a pod is bound' },
      { do: 'cordon a Node', ms: 100 },
      { do: 'lag', kind: 'pods', ms: 3000, at: 'a pod is bound' },
      { do: 'end a pod' },
      { do: 'kill a host', ms: 70000 },
    ],
  },
  'a pod on a host that another replica has left': {
    happens:
      "A new pod starts on another replica's dying Slice, and that replica moves. Each repair waited for the other.",
    setup: { moveFailedSlices: true, deadHostGraceMs: 10000 },
    steps: [
      { do: 'submit', shape: 1, replicas: 2, graceMs: 30000, repairs: true },
      { do: 'kill a host', wait: 4628 },
      { do: 'fail a cube', at: 'a pod is bound' },
      { do: 'end a pod', at: 'a pod is bound' },
      { do: 'delete a Slice' },
    ],
  },
};
