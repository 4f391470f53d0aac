import { randomUUID } from 'node:crypto';
import { SOURCES } from '../../admission/observe/caches.js';
import { listTrimmed, type Selection } from '../../kube/api.js';
import { type Backoff, retrying } from '../../kube/backoff.js';
import { Cache } from '../../kube/cache.js';
import type { KubeClient } from '../../kube/client.js';
import { sleep, systemClock } from '../../kube/clock.js';
import { isConflict, isRefusal, messageOf, SetupError } from '../../kube/errors.js';
import { NODES } from '../../kube/resources.js';
import { PARTITION_ID_LABEL, SLICE_LABEL, TOPOLOGY_LABEL } from '../../node/labels.js';
import type { TrimmedNode } from '../../node/trim.js';
import { describeState, isTerminating } from '../../slice/phase.js';
import { probeOutcome, type ProbeOutcome, probeSpec } from '../../slice/probe.js';
import { CUBE } from '../../slice/shape.js';
import { type Slice, sliceName, SLICES } from '../../slice/slice.js';
import { endsEverything, gapFor } from '../inspect/reader.js';
import { unknownsOfNode, unknownsOfSlice } from '../inspect/unknowns.js';

export interface TrialOptions {
  /** For each step. */
  timeoutMs: number;
  /** It ends the test, but not the cleaning up. */
  signal: AbortSignal;
  onProgress(text: string): void;
}

/** What GKE did. A field is undefined if the trial did not get that far. */
export interface Observations {
  seconds: Record<'form' | 'labels' | 'dismantle', number | null>;
  refusal?: string;
  isCreated?: boolean;
  hasFinalizer?: boolean;
  outcome?: ProbeOutcome;
  /** The Slice's state at that outcome. */
  state?: string;
  unknowns: Set<string>;
  /** The cube once the Slice had formed or failed. */
  nodes?: TrimmedNode[];
  /** The names of Nodes. */
  unlabelled?: string[];
  stillLabelled?: string[];
  isGone?: boolean;
  deleteError?: string;
}

/**
 * Its value tells this run's Slice from any other of the same name. The Slice lacks the label of the
 * controller's probes, which the controller would delete.
 */
const TEST_ANNOTATION = 'slicegate.dev/cube-test';
const CHECK_EVERY_MS = 50;
const BACKOFF: Backoff = [200, 5000];

/** The life of one probe, as its watches show it. */
export class Trial {
  readonly name: string;
  readonly seen: Observations = {
    seconds: { form: null, labels: null, dismantle: null },
    unknowns: new Set(),
  };
  private readonly run = randomUUID();
  private readonly ofCube: Selection;
  private readonly slices: Cache<Slice>;
  private readonly nodes: Cache<TrimmedNode>;
  private mayExist = false;

  constructor(
    private readonly api: KubeClient,
    private readonly cube: string,
    private readonly options: TrialOptions,
  ) {
    this.name = sliceName(probeSpec(cube));
    this.ofCube = { labelSelector: `${PARTITION_ID_LABEL[CUBE]}=${cube}` };
    const named = { fieldSelector: `metadata.name=${this.name}` };
    this.slices = new Cache(api, SLICES, { trim: SOURCES.slices.trim, selection: named });
    this.nodes = new Cache(api, NODES, { trim: SOURCES.nodes.trim, selection: this.ofCube });
    this.slices.onChange((before, after) => after && this.onSlice(before, after));
    this.nodes.onChange((_, after) => {
      for (const { value } of after ? unknownsOfNode(after) : []) this.seen.unknowns.add(value);
    });
  }

  /** Opens the watches, or rejects. */
  async watch(): Promise<void> {
    for (const cache of [this.slices, this.nodes]) {
      void cache.start();
      await this.waitFor(
        () => cache.state.status !== 'listing' && cache.state.status !== 'stopped',
        Infinity,
      );
      if (!('error' in cache.state)) continue;
      const { error } = cache.state;
      if (endsEverything(error)) throw error;
      throw new SetupError(`${gapFor(error, 'watch', cache.resource).message}.`);
    }
  }

  async stop(): Promise<void> {
    await Promise.all([this.slices.stop(), this.nodes.stop()]);
  }

  async readNodes(): Promise<TrimmedNode[]> {
    return (await listTrimmed(this.api, NODES, this.ofCube, SOURCES.nodes.trim)).items;
  }

  /** Tries again for as long as a step may take, unless the server refuses. */
  insist<T>(request: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const deadline = Date.now() + this.options.timeoutMs;
    return retrying(
      { clock: systemClock, backoff: BACKOFF, signal },
      request,
      (error, failures) => {
        if (isRefusal(error) || Date.now() >= deadline) return true;
        if (failures === 1) this.options.onProgress(`Trying again: ${messageOf(error)}`);
        return false;
      },
    );
  }

  async form(): Promise<void> {
    await this.awaitSlice();
    const read = this.insist(() => this.readNodes(), this.options.signal);
    this.seen.nodes = await read.catch(() => undefined);
  }

  private async awaitSlice(): Promise<void> {
    const { seen, options } = this;
    if (!(await this.create())) return;
    const isLost = (): boolean => !this.slice || isTerminating(this.slice);
    const formed = await this.waitFor(() => isLost() || Boolean(probeOutcome(this.slice!, false)));
    if (options.signal.aborted) return;
    // Neither a Slice that someone deleted nor a broken watch says anything about the cube.
    const isJudged = !isLost() && (formed !== null || this.slices.synced);
    seen.outcome = isJudged ? probeOutcome(this.slice!, true) : 'inconclusive';
    seen.state = isLost() ? 'deleted by someone else' : describeState(this.slice!);
    if (seen.outcome !== 'formed') return;
    seen.seconds.form = formed;

    const unlabelled = (): string[] =>
      this.nodes
        .list()
        .flatMap(({ metadata: { name, labels = {} } }) =>
          labels[SLICE_LABEL] === this.name && labels[TOPOLOGY_LABEL] === CUBE ? [] : name,
        );
    seen.seconds.labels = await this.waitFor(() => unlabelled().length === 0);
    if (!options.signal.aborted && this.nodes.synced) seen.unlabelled = unlabelled();
  }

  /** Resolves to whether no Slice of this run is left. It does not reject. */
  async dismantle(): Promise<boolean> {
    const { api, seen, name } = this;
    if (!this.mayExist) return true;
    try {
      const refresh = (): Promise<void> => this.insist(() => this.slices.refresh({ name }));
      await refresh();
      if (!this.slice) return true;
      const { uid } = this.slice.metadata;
      this.options.onProgress(`Deleting Slice ${name}, and waiting until it is gone`);
      await this.insist(() =>
        // A conflict says that this Slice has gone, and another has its name.
        api.remove(SLICES, { name }, { uid }).catch((error: unknown) => {
          if (!isConflict(error)) throw error;
        }),
      );
      seen.seconds.dismantle = await this.waitFor(() => !this.slice, undefined, false);
      // A broken watch says nothing about the cube.
      if (this.slice) await refresh();
      seen.isGone = !this.slice;
      if (seen.isGone)
        seen.stillLabelled = (await this.readNodes())
          .filter(({ metadata: { labels } }) => labels?.[SLICE_LABEL] ?? labels?.[TOPOLOGY_LABEL])
          .map(({ metadata }) => metadata.name);
    } catch (error) {
      seen.deleteError = messageOf(error);
    }
    return seen.isGone ?? false;
  }

  private get slice(): Slice | undefined {
    const slice = this.slices.get(this.name);
    return slice?.metadata.annotations?.[TEST_ANNOTATION] === this.run ? slice : undefined;
  }

  private async create(): Promise<boolean> {
    const metadata = { name: this.name, annotations: { [TEST_ANNOTATION]: this.run } };
    // A create whose answer is lost may have been stored.
    this.mayExist = true;
    try {
      this.slices.learn(await this.api.create(SLICES, { metadata, spec: probeSpec(this.cube) }));
      this.seen.isCreated = true;
    } catch (error) {
      if (isConflict(error))
        throw new SetupError(
          `cube ${this.cube} is in use by Slice ${this.name}. Test a free cube.`,
        );
      if (!isRefusal(error)) throw error;
      this.seen.isCreated = false;
      this.seen.refusal = messageOf(error);
    }
    return this.seen.isCreated;
  }

  private onSlice(before: Slice | undefined, slice: Slice): void {
    if (slice !== this.slice) return;
    this.seen.hasFinalizer ||= Boolean(slice.metadata.finalizers?.length);
    for (const { value } of unknownsOfSlice(slice)) this.seen.unknowns.add(value);
    if (!before || describeState(before) !== describeState(slice))
      this.options.onProgress(`Slice ${this.name} is ${describeState(slice)}`);
  }

  /** Resolves to the seconds that it took, or to null if it did not come about. */
  private async waitFor(
    isSo: () => boolean,
    timeoutMs = this.options.timeoutMs,
    mayBeInterrupted = true,
  ): Promise<number | null> {
    const since = Date.now();
    while (!isSo()) {
      if (Date.now() - since >= timeoutMs) return null;
      if (mayBeInterrupted && this.options.signal.aborted) return null;
      await sleep(systemClock, CHECK_EVERY_MS);
    }
    return Math.round((Date.now() - since) / 100) / 10;
  }
}
