import { Controller } from '../../../src/admission/controller.js';
import { MemoryApi } from './memory-api.js';

/**
 * One process with the real controller in it. Its `lease` is `held`; `expired`, when writes are
 * fenced and the controller has yet to stand by; or `none`, when it must not even try one.
 */
class Replica {
  isDead = false;
  lease = 'none';

  constructor(world, name) {
    const { clock } = world;
    this.name = name;
    this.policy = world.policy;
    this.api = new MemoryApi(world, this);
    const tell = (fields, message) =>
      world.narrate?.(`${name}: ${message} ${JSON.stringify(fields)}`, 'log');
    const error = (fields, message) => {
      if (fields.err) world.fail('bug', `${message}: ${fields.err.stack}`);
    };
    this.controller = new Controller({
      api: this.api,
      policy: this.policy,
      instance: name,
      historyNamespace: world.setup.storesHistory ? 'system' : undefined,
      log: { debug: tell, info: tell, warn: tell, error },
      clock: { now: () => clock.now(), after: (ms, callback) => clock.after(ms, callback, this) },
    });
    this.controller.start();
  }
}

/** Who leads. A successor starts only when the last leader's writes have landed. */
export class Replicas {
  started = 0;

  constructor(world) {
    this.world = world;
  }

  spawn() {
    return new Replica(this.world, `replica-${++this.started}`);
  }

  elect(workloadsVersion) {
    if (this.nextPolicy) {
      if (this.standby) this.standby.isDead = true;
      this.world.policy = this.nextPolicy;
      this.standby = this.nextPolicy = undefined;
    }
    this.leader = this.standby ?? this.spawn();
    this.standby = undefined;
    this.leader.lease = 'held';
    this.leader.controller.lead({ workloadsVersion });
    this.world.narrate?.(`${this.leader.name} leads`);
  }

  crash(replica, downMs) {
    if (replica !== this.leader) return;
    replica.isDead = true;
    this.leader = undefined;
    this.succeed(replica, downMs);
  }

  /** Every process is replaced. The policy changes when the next leader starts. */
  restart(downMs, policy = this.world.policy) {
    this.nextPolicy = policy;
    this.crash(this.leader, downMs);
  }

  /** The leader finishes its reconciles, and gives up the Lease with a version on it. */
  handOver() {
    const old = this.depose();
    void this.standBy(old).then(() => this.succeed(old, 0, old.controller.workloadsVersion));
  }

  /** The Lease runs out under the leader, whose reconcilers go on for `unawareMs`. */
  expireLease(unawareMs) {
    const old = this.depose();
    old.lease = 'expired';
    this.succeed(old, 0);
    this.world.clock.after(unawareMs, () => void this.standBy(old));
  }

  depose() {
    const old = this.leader;
    this.leader = undefined;
    this.standby ??= this.spawn();
    return old;
  }

  async standBy(replica) {
    await replica.controller.standBy();
    replica.lease = 'none';
    // It may lead again, with its caches and whatever else it remembers.
    this.world.clock.after(1000, () => {
      if (!this.standby && replica.policy === this.world.policy) this.standby = replica;
      else replica.isDead = true;
    });
  }

  succeed(old, afterMs, workloadsVersion) {
    const { clock, network } = this.world;
    const waitMs = Math.max(afterMs, old.api.writesLandBy + 1 - clock.now());
    network.disturb(waitMs);
    clock.after(waitMs, () => this.elect(workloadsVersion));
  }
}
