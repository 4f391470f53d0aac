import { isTainted, notReadySince } from './objects.js';

const label = (shape, suffix) => `cloud.google.com/gke-tpu-partition-${shape}-${suffix}`;

/**
 * Two small fleets. On `hosts`, partitions of different shapes share nodes. On `cubes`, a node is a
 * whole cube, and a Slice takes any one or two. `partitions` and `shapes` give sizes in nodes.
 */
const LAYOUTS = {
  hosts: {
    nodes: 8,
    chips: 4,
    partitions: { '2x2x1': 1, '2x2x2': 2, '2x2x4': 4 },
    shapes: { '2x2x1': 1, '2x2x2': 2, '2x2x4': 4 },
  },
  cubes: { nodes: 4, chips: 64, partitions: { '4x4x4': 1 }, shapes: { '4x4x4': 1, '4x4x8': 2 } },
};

/** The hardware as it is wired, whatever the Nodes' labels say. Host `i` is named `host-i`. */
export class Fleet {
  constructor(layout) {
    Object.assign(this, LAYOUTS[layout]);
    this.hosts = Array.from({ length: this.nodes }, (_, at) => `host-${at}`);
  }

  shapeAt(pick) {
    const names = Object.keys(this.shapes);
    return names[pick % names.length];
  }

  partitionShapeOf(shape) {
    return shape in this.partitions ? shape : '4x4x4';
  }

  /** The key of the host's partition, of the kind that a Slice of `shape` is built from. */
  keyOf(host, shape) {
    const kind = this.partitionShapeOf(shape);
    return `${kind}/${this.idOf(host, kind)}`;
  }

  /** The hosts of each partition that a Slice of `shape` can be built from. */
  partitionsFor(shape) {
    const size = this.partitions[this.partitionShapeOf(shape)];
    return Array.from({ length: this.nodes / size }, (_, at) =>
      this.hosts.slice(at * size, (at + 1) * size),
    );
  }

  /** Ids repeat between shapes, since nothing promises that they differ. */
  idOf(host, partitionShape) {
    return `p${Math.floor(this.hosts.indexOf(host) / this.partitions[partitionShape])}`;
  }

  hostsUnder({ spec }) {
    const shape = this.partitionShapeOf(spec.topology);
    return this.hosts.filter((host) => spec.partitionIds.includes(this.idOf(host, shape)));
  }

  /** `health` is a partition state, or `unlabelled` for a Node that GKE has yet to label. */
  labelsOf(host, health) {
    const labels = {
      'kubernetes.io/hostname': host,
      'cloud.google.com/gce-topology-block': 'block',
    };
    for (const shape of health === 'unlabelled' ? [] : Object.keys(this.partitions)) {
      labels[label(shape, 'id')] = this.idOf(host, shape);
      labels[label(shape, 'state')] = health;
    }
    return labels;
  }

  nodeFor(host) {
    return {
      metadata: { name: host, labels: this.labelsOf(host, 'HEALTHY') },
      spec: { taints: [{ key: 'google.com/tpu', value: 'present', effect: 'NoSchedule' }] },
    };
  }

  /** The label by which a job's pods select healthy partitions. */
  healthLabelFor(shape) {
    return label(this.partitionShapeOf(shape), 'state');
  }

  /** The scheduler would bind one of the job's pods there. A borrower selects no health. */
  takes(node, job) {
    if (job.sort !== 'borrower' || !node) return this.isFit(node);
    return !isTainted(node) && !node.spec.unschedulable && notReadySince(node) === undefined;
  }

  isFit(node) {
    return this.isFitOnceReady(node) && notReadySince(node) === undefined;
  }

  isFitOnceReady(node) {
    return this.healthOf(node) === 'HEALTHY' && !isTainted(node) && !node.spec.unschedulable;
  }

  healthOf(node) {
    if (!node) return 'gone';
    this.stateLabel ??= label(Object.keys(this.partitions)[0], 'state');
    return node.metadata.labels[this.stateLabel] ?? 'unlabelled';
  }
}
