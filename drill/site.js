import { NODES } from '../src/kube/resources.js';
import { planFleet } from '../src/sandbox/fleet.js';
import { CUSTOM } from '../src/sandbox/kinds.js';
import { Outages } from '../src/sandbox/outages.js';
import { addQueues } from '../test/e2e/site.js';
import { resourceOf } from '../test/stack/harness/jobs.js';
import { faultOfPodChange } from '../test/stack/harness/judge.js';
import { manifestOf } from './jobs.js';
import { Judge } from './judge.js';
import { Timeline } from './timeline.js';
import { chipsIn, TIMINGS } from './world.js';

export const now = () => performance.now() / 1000;

/** Hands each change from the stack's watches to its site. Returns the sites by name. */
export function routeChanges(caches) {
  const sites = new Map();
  const siteOf = ({ metadata, spec }) =>
    metadata.namespace ?? (spec.partitionIds?.[0] ?? metadata.name).split('-')[0];
  for (const [kind, cache] of Object.entries(caches))
    cache.onChange((before, after) =>
      sites.get(siteOf(after ?? before))?.hear(kind, before, after),
    );
  return sites;
}

/** One failure's namespace, queue and hardware. It has only the Nodes that its plan needs. */
export class Site {
  /** The hosts that cannot train, whatever the cluster says of them. */
  broken = new Set();
  /** `{ kind, text }` for each pod that started split or was forced off a live host, and for a stuck neighbour. */
  findings = [];
  /** When waits give up. */
  deadline;
  #objects = { pods: new Map(), nodes: new Map(), slices: new Map(), workloads: new Map() };
  #jobs = new Map();
  #waits = new Set();

  constructor(stack, plan) {
    Object.assign(this, { stack, plan, api: stack.cluster.api, name: `site${plan.number}` });
    this.outages = new Outages(stack, TIMINGS);
    this.timeline = new Timeline(this.name, plan.job.shape);
  }

  async open() {
    const { cluster, sites } = this.stack;
    const { job, spares, waiter, warmSpare } = this.plan;
    const chips = chipsIn(job.shape);
    const hosts = ((job.replicas + spares) * chips) / 4;
    const { nodes } = planFleet({ prefix: this.name, cubes: Math.ceil(hosts / 16) });
    sites.set(this.name, this);
    await cluster.addNamespace(this.name);
    for (const node of nodes.slice(0, hosts)) await this.api.create(NODES, node);
    // A full quota keeps the waiting job off the spares.
    await addQueues(cluster, this.name, { chips: waiter && !warmSpare && job.replicas * chips });
  }

  /** Resolves to the job's judge. */
  async submit(job) {
    const manifest = manifestOf(job, this.name);
    const judge = new Judge(job, this.broken);
    this.#jobs.set(job.name, { manifest, judge });
    await this.api.create(resourceOf(manifest), manifest);
    return judge;
  }

  read(name) {
    const { manifest } = this.#jobs.get(name);
    return this.api.get(resourceOf(manifest), manifest.metadata);
  }

  async remove(...names) {
    for (const name of names.length > 0 ? names : [...this.#jobs.keys()].reverse()) {
      const { manifest } = this.#jobs.get(name);
      this.#jobs.delete(name);
      await this.api.remove(resourceOf(manifest), manifest.metadata);
    }
  }

  get objects() {
    const kinds = Object.entries(this.#objects);
    return Object.fromEntries(kinds.map(([kind, objects]) => [kind, [...objects.values()]]));
  }

  hear(kind, before, after) {
    const { name } = (after ?? before).metadata;
    if (after) this.#objects[kind].set(name, after);
    else this.#objects[kind].delete(name);
    this.timeline.noteChange(now(), kind, before, after);
    const fault = kind === 'pods' && faultOfPodChange(before, after, () => this.objects);
    if (fault) this.findings.push(fault);
    this.#look();
  }

  /** Notes something that the drill did. Call it once `broken` is up to date. */
  note(text) {
    this.timeline.note(now(), `* ${text}`);
    this.#look();
  }

  /** Resolves to what `probe` gives once that is truthy, or to undefined when the time is up. */
  until(probe, deadline = this.deadline) {
    return new Promise((resolve) => {
      const end = (found) => {
        clearTimeout(timer);
        this.#waits.delete(wait);
        resolve(found);
      };
      const wait = () => probe() && end(probe());
      const timer = setTimeout(end, Math.max(0, deadline - now()) * 1000);
      this.#waits.add(wait);
      wait();
    });
  }

  /** Takes everything away, so that later failures do not pay for it. */
  async close() {
    await this.remove();
    await this.outages.endAll();
    const { slices, nodes } = this.objects;
    for (const { metadata } of slices) await this.api.remove(CUSTOM.Slice, metadata);
    this.stack.sites.delete(this.name);
    await this.stack.nodes.remove(nodes.map(({ metadata }) => metadata.name));
    for (const kind of [CUSTOM.ClusterQueue, CUSTOM.ResourceFlavor])
      await this.api.remove(kind, { name: this.name });
  }

  #look() {
    const { objects } = this;
    for (const { judge } of this.#jobs.values()) judge.see(now(), objects);
    for (const wait of this.#waits) wait();
  }
}
