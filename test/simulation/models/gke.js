import { conditionOf, healthOf, retriesInGke, withConditions } from './objects.js';

const FINALIZER = 'accelerator.gke.io/slice-finalizer';
const RETRY_MS = 5000;

const STATUS_OF = {
  ACTIVE: 'True',
  ACTIVE_DEGRADED: 'True',
  UNKNOWN: 'Unknown',
  SliceNotCreated: 'Unknown',
};

/** Forms and dismantles Slices. */
export class Gke {
  /** By host: the state in which every Slice on it ends up, though its label says HEALTHY. */
  defects = new Map();

  constructor(world) {
    this.world = world;
    world.server.onChange(({ kind, before, after }) => {
      if (kind !== 'slices' || !after) return;
      if (!before) this.later(world.setup.gkeMs, after, (slice) => this.accept(slice));
      else if (after.metadata.deletionTimestamp && !before.metadata.deletionTimestamp)
        this.later(world.setup.teardownMs, after, (slice) => this.dismantle(slice));
    });
  }

  report(slice, reason, message) {
    const { server, clock } = this.world;
    const ready = [STATUS_OF[reason] ?? 'False', reason, message];
    return server.update('slices', withConditions(slice, { Ready: ready }, clock.now()));
  }

  /** What GKE says of broken hardware, some time before it labels the partition. */
  reportBroken(slice) {
    return this.report(slice, 'FAILED', 'Partition is in failed state');
  }

  annotate(slice) {
    const { server } = this.world;
    const mark = { 'accelerator.gke.io/last-operation-id': String(server.version) };
    server.updateMetadata('slices', slice, {
      annotations: { ...slice.metadata.annotations, ...mark },
    });
  }

  later(ms, { metadata }, act) {
    this.world.clock.after(ms, () => {
      const slice = this.world.server.get('slices', metadata.name);
      if (slice?.metadata.uid === metadata.uid) act(slice);
    });
  }

  accept(created) {
    const metadata = { ...created.metadata, finalizers: [FINALIZER] };
    const reason = conditionOf(created, 'Ready')?.reason ?? 'ACTIVATING';
    const slice = this.report({ ...created, metadata }, reason);
    this.later(this.world.setup.formMs, slice, (forming) => {
      if (healthOf(forming) === 'forming') this.form(forming, 1);
    });
  }

  form(slice, retriesLeft) {
    const { server, fleet } = this.world;
    const hosts = fleet.hostsUnder(slice);
    if (hosts.some((host) => this.world.hosts.isDead(host))) return void this.reportBroken(slice);
    const outcome = hosts.every((host) => server.get('nodes', host))
      ? (hosts.map((host) => this.defects.get(host)).find(Boolean) ?? 'ACTIVE')
      : 'SliceCreationFailed';
    this.report(slice, outcome);
    if (outcome !== 'SliceCreationFailed' || !retriesInGke(slice) || retriesLeft === 0) return;
    this.later(RETRY_MS, slice, (waiting) => {
      if (healthOf(waiting) === 'down') this.form(waiting, retriesLeft - 1);
    });
  }

  /** Until then a terminating Slice reads as it did, even as ACTIVE. */
  dismantle(slice) {
    this.world.server.updateMetadata('slices', slice, { finalizers: [] });
  }
}
