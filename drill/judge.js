// Whether a job trains, told from pods, Nodes, Slices and the job's own status. It takes no code
// from the controller, and never asks a Workload.
import { conditionOf, holds } from '../src/sandbox/conditions.js';
import { partitionLabel, TPU } from '../src/sandbox/labels.js';
import { hasEnded } from '../src/sandbox/pod-status.js';
import { chipsOf, nodesOfSlice, replicaOf } from '../test/stack/harness/judge.js';
import { JOB_LABEL } from './jobs.js';
import { chipsIn } from './world.js';

export const PHASES = [
  'notice',
  'deciding',
  'no hardware',
  'stopping',
  'dead pod',
  'dismantling',
  'in vain',
  'forming',
  'starting',
];

export const stateOf = (slice) => conditionOf(slice, 'Ready')?.reason;
const isLeaving = ({ metadata }) => metadata.deletionTimestamp !== undefined;
const runs = (pod) => pod.status?.phase === 'Running' && holds(pod, 'Ready') && !isLeaving(pod);
/** A failed probe says nothing of the hardware, so such a Slice still works. */
const looksWell = (slice) => !isLeaving(slice) && /^ACTIVE|ProbeFailed$/.test(stateOf(slice));

/** Follows one job. Times are in seconds, and `broken` is the set of hosts that cannot train. */
export class Judge {
  /** `{ slice, hosts, pods }` for each replica that trains now. */
  training = [];
  /** Since when every replica has trained, if they all do. */
  wholeSince;
  /** Since the strike: the seconds in each phase, and the chip-seconds that trained nothing. */
  phases = {};
  chipSeconds = 0;
  /** A pod that outlives its Slice hangs, so each trains only on the first that it ran on. */
  #firstSlices = new Map();
  #last;
  #struck = false;

  constructor(job, broken) {
    Object.assign(this, { job, broken });
  }

  strike(at) {
    this.#struck = true;
    this.#last.at = at;
  }

  /** Takes the objects of the job's site, after each change of one. */
  see(at, { pods, slices, nodes }) {
    if (this.#struck && this.#last.phase) {
      const { phase, idleChips } = this.#last;
      this.phases[phase] = (this.phases[phase] ?? 0) + at - this.#last.at;
      this.chipSeconds += idleChips * (at - this.#last.at);
    }
    const { name, replicas, needs = replicas, shape } = this.job;
    const own = pods.filter((pod) => pod.metadata.labels?.[JOB_LABEL] === name && !hasEnded(pod));
    const places = slices.map((slice) => {
      const hosts = nodesOfSlice(slice, nodes);
      return { slice, hosts, isBroken: hosts.some((host) => this.broken.has(host)) };
    });
    const usable = places.filter(
      ({ slice, isBroken }) => looksWell(slice) && !isBroken && slice.spec.topology === shape,
    );
    for (const { metadata, spec } of own.filter(runs)) {
      const under = places.find(({ hosts }) => hosts.includes(spec.nodeName));
      if (under && !this.#firstSlices.has(metadata.uid))
        this.#firstSlices.set(metadata.uid, under.slice.metadata.uid);
    }
    this.training = usable.flatMap((place) => this.#replicaOn(place, own.filter(runs)));

    const count = this.training.length;
    const isWhole = count >= replicas;
    this.wholeSince = isWhole ? (this.wholeSince ?? at) : undefined;
    this.#last = {
      at,
      phase: isWhole ? undefined : this.#phase(own, places, usable, nodes),
      idleChips: chipsIn(shape) * (count < needs ? replicas : replicas - count),
    };
  }

  /** How many of these replicas, which once were in `training`, have lost a pod since. */
  stoppedAmong(replicas) {
    const left = new Set(this.training.flatMap(({ pods }) => pods.map(uidOf)));
    return replicas.filter(({ pods }) => !pods.every((pod) => left.has(uidOf(pod)))).length;
  }

  #replicaOn({ slice, hosts }, running) {
    const pods = running.filter((pod) => this.#firstSlices.get(uidOf(pod)) === uidOf(slice));
    const chips = pods.reduce((sum, pod) => sum + chipsOf(pod), 0);
    const isOneReplica = new Set(pods.map(replicaOf)).size === 1;
    return isOneReplica && chips === chipsIn(this.job.shape) ? [{ slice, hosts, pods }] : [];
  }

  /** What the job waits for. Where several things go on at once, the first of these counts. */
  #phase(pods, places, usable, nodes) {
    const { replicas, shape } = this.job;
    const staying = places.filter(({ slice }) => !isLeaving(slice));
    const forming = staying.filter(({ slice }) => stateOf(slice) === 'ACTIVATING');
    const old = pods.filter(isLeaving);
    const isSilent = ({ spec }) =>
      nodes.some((node) => node.metadata.name === spec.nodeName && !holds(node, 'Ready'));
    const oldPods = old.length > 0 && (old.every(isSilent) ? 'dead pod' : 'stopping');
    const isUnnoticed = ({ slice, isBroken }) => isBroken && looksWell(slice);
    const partitions = new Set(nodes.map((node) => partitionOf(node, shape))).size;

    if (forming.some(({ isBroken }) => !isBroken)) return 'forming';
    if (forming.length > 0) return 'in vain';
    if (staying.some(isUnnoticed) && !nodes.some(isUnderMaintenance)) return 'notice';
    if (staying.some(({ slice }) => stateOf(slice) === 'FAILED')) return 'deciding';
    if (partitions - partitionsOf(this.broken, nodes, shape).size < replicas) return 'no hardware';
    if (oldPods) return oldPods;
    if (usable.length >= replicas) return 'starting';
    return staying.length < places.length ? 'dismantling' : 'deciding';
  }
}

const uidOf = ({ metadata }) => metadata.uid;
const partitionOf = ({ metadata }, shape) => metadata.labels[partitionLabel(shape, 'id')];
export const MAINTENANCE = 'cloud.google.com/active-node-maintenance';
const isUnderMaintenance = ({ metadata }) => MAINTENANCE in metadata.labels;

function partitionsOf(hosts, nodes, shape) {
  const among = nodes.filter(({ metadata }) => hosts.has(metadata.name));
  return new Set(among.map((node) => partitionOf(node, shape)));
}

/** Why a job does not train. `batchJobs` are the Jobs that make its pods, if any do. */
export function fateOf(job, batchJobs) {
  if (holds(job, 'Failed') || job.status?.jobDeploymentStatus === 'Failed') return 'lost';
  const hasSucceeded = batchJobs.some(({ status }) => status?.succeeded > 0);
  return hasSucceeded || holds(job, 'Completed') ? 'ended early' : 'stuck';
}

/** Taints on partitions where nothing is broken. */
export function strayTaints(nodes, broken, shape) {
  const excused = partitionsOf(broken, nodes, shape);
  return nodes
    .filter((node) => !excused.has(partitionOf(node, shape)))
    .flatMap(({ metadata, spec }) =>
      (spec.taints ?? [])
        .filter(({ key }) => key !== TPU)
        .map(({ key }) => `the taint ${key} on ${metadata.name}`),
    );
}
