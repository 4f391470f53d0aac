import { DEFAULT_POLICY } from '../../../src/config/policy.js';
import { CUBE_SAFETY, CubeLedger } from '../checker/cubes.js';
import { DEAD_HOST_SAFETY } from '../checker/dead-hosts.js';
import { EVICTION_SAFETY } from '../checker/evictions.js';
import { Ledger } from '../checker/ledger.js';
import { POD_SAFETY } from '../checker/pods.js';
import { REPAIR_SAFETY } from '../checker/repairs.js';
import { SAFETY } from '../checker/safety.js';
import { TENANT_SAFETY } from '../checker/tenants.js';
import { VirtualClock } from '../cluster/clock.js';
import { Network } from '../cluster/network.js';
import { Replicas } from '../cluster/replicas.js';
import { Server } from '../cluster/server.js';
import { Fleet } from '../models/fleet.js';
import { Gke } from '../models/gke.js';
import { Hosts } from '../models/hosts.js';
import { Kueue } from '../models/kueue.js';
import { OTHER_CHECK, OUR_CHECK } from '../models/objects.js';
import { Pods } from '../models/pods.js';
import { describeChange, outcomeOf } from './describe.js';
import { DEFAULT_SETUP } from './generate.js';

const ALL_SAFETY = [
  ...DEAD_HOST_SAFETY,
  ...POD_SAFETY,
  ...TENANT_SAFETY,
  ...SAFETY,
  ...REPAIR_SAFETY,
  ...EVICTION_SAFETY,
  ...CUBE_SAFETY,
];

/** Short, so that few retries fit in, but each well above the controller's longest backoff. */
const TIMEOUTS = {
  activationTimeoutMs: 60_000,
  retryDelayMs: 5000,
  unknownHealthGraceMs: 45_000,
  podStartGraceMs: 40_000,
  repairTimeoutMs: 80_000,
  drainTimeoutMs: 90_000,
  idleSliceTtlMs: 120_000,
  quarantineDurationMs: 100_000,
  failureWindowMs: 600_000,
};

/** One cluster with all its actors, in which each write of the controller's is judged as it lands. */
export class World {
  /** The first broken invariant. */
  violation;
  /** What has happened at least once. */
  coverage = new Set();
  changedAt = 0;
  /** Hears of each request that is sent and each change that is stored. */
  onHappening;

  /** `narrate` hears of all that happens, and is left out for speed. */
  constructor(setup, narrate) {
    this.setup = { ...DEFAULT_SETUP, ...setup };
    const { fleet, reuseSlices, quarantineAfter } = this.setup;
    const options = Object.fromEntries(
      Object.entries(this.setup).filter(([name]) => name in DEFAULT_POLICY),
    );
    this.policy = { ...DEFAULT_POLICY, ...TIMEOUTS, ...options };
    this.coverage.add(`setup: reuse ${reuseSlices}, quarantine ${quarantineAfter > 0}`);
    this.clock = new VirtualClock();
    this.fleet = new Fleet(fleet);
    this.server = new Server(this.clock);
    this.ledger = new Ledger(this);
    this.cubeLedger = new CubeLedger(this);
    this.server.onChange((change) => this.judge(change));
    this.network = new Network(this.clock, this.server);
    this.kueue = new Kueue(this);
    this.gke = new Gke(this);
    this.hosts = new Hosts(this);
    this.pods = new Pods(this);
    this.replicas = new Replicas(this);
    this.populate();
    this.narrate = narrate && ((line, level) => narrate(this.clock.now(), line, level));
    this.replicas.elect();
  }

  fail(invariant, message) {
    if (invariant !== this.setup.overlooks) this.violation ??= { invariant, message };
  }

  judge(change) {
    this.changedAt = change.at;
    this.onHappening?.(change);
    this.narrate?.(describeChange(change, this.fleet));
    if (change.write) {
      const outcome = outcomeOf(change, this);
      if (outcome) this.coverage.add(outcome);
      for (const [invariant, check] of ALL_SAFETY) {
        const wrong = check(change, this);
        if (wrong) this.fail(invariant, `${change.name}: ${wrong}`);
      }
    }
    this.ledger.record(change);
    this.cubeLedger.record(change);
  }

  populate() {
    const { server, fleet } = this;
    for (const host of fleet.hosts) server.create('nodes', fleet.nodeFor(host));
    const controllers = { [OUR_CHECK]: 'accelerator.gke.io/slice', [OTHER_CHECK]: 'example.com/x' };
    for (const [name, controllerName] of Object.entries(controllers))
      server.create('admissionchecks', { metadata: { name }, spec: { controllerName } });
    if (!this.setup.foreignSlice) return;
    const spec = { type: 'tpu7x', topology: fleet.shapeAt(0), partitionIds: ['p1'] };
    server.create('slices', { metadata: { name: 'made-by-hand' }, spec });
  }
}
