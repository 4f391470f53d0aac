import { matcherFor } from './selection.js';

/** One open watch. It shows every change in order, as late as the faults say. */
export class Watch {
  isDue = false;

  constructor(world, replica, kind, request, end) {
    Object.assign(this, { world, replica, kind, request, end });
    this.matches = matcherFor(request);
    this.changes = world.server.changes[kind];
    const from = Number(request.resourceVersion);
    this.next = this.changes.findLastIndex(({ version }) => version <= from) + 1;
  }

  /** Call after each change of this kind. */
  poke() {
    if (this.isDue || this.next === this.changes.length) return;
    const { clock, network, setup } = this.world;
    this.isDue = true;
    const at = Math.max(clock.now() + setup.watchMs, network.lagOf(this.kind).until);
    this.cancel = clock.after(at - clock.now(), () => this.deliver(), this.replica);
  }

  /** The server ends it, with a bookmark if nothing went wrong and every change was shown. */
  hangUp(error) {
    const metadata = { resourceVersion: String(this.world.server.version) };
    if (!error && this.next === this.changes.length)
      this.request.onEvent({ type: 'BOOKMARK', object: { metadata } });
    this.close(error);
  }

  close(error) {
    this.cancel?.();
    this.world.network.watches.delete(this);
    this.end(error);
  }

  /** One event at a time, so that the controller may act on each state that it is shown. */
  deliver() {
    const { clock, network, coverage } = this.world;
    const lag = network.lagOf(this.kind);
    this.isDue = false;
    if (clock.now() < lag.until) return this.poke();

    const change = this.changes[this.next++];
    const wasHeld = change.at < lag.until;
    if (wasHeld) coverage.add(`fault: lag of ${this.kind}`);
    if (wasHeld && lag.merges && this.isSuperseded(change)) coverage.add('fault: merged events');
    else this.show(change);
    if (this.next === this.changes.length) return;
    this.isDue = true;
    if (wasHeld) network.disturb(lag.gapMs);
    this.cancel = clock.after(wasHeld ? lag.gapMs : 0, () => this.deliver(), this.replica);
  }

  isSuperseded({ after }) {
    return this.changes
      .slice(this.next)
      .some(({ before }) => after !== undefined && before === after);
  }

  show({ before, after, version }) {
    const { onEvent } = this.request;
    if (this.matches(after)) {
      onEvent({ type: this.matches(before) ? 'MODIFIED' : 'ADDED', object: after });
    } else if (this.matches(before)) {
      const metadata = { ...before.metadata, resourceVersion: String(version) };
      onEvent({ type: 'DELETED', object: { ...before, metadata } });
    }
  }
}
