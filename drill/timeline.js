import { conditionOf } from '../src/sandbox/conditions.js';
import { partitionLabel, TPU } from '../src/sandbox/labels.js';
import { stateOf } from './judge.js';

const leaving = ({ metadata }) => metadata.deletionTimestamp && 'being deleted';

/** What is worth telling about an object of each kind. A fact is noted when it becomes true. */
const FACTS = {
  pods: (pod) => [
    pod.spec.nodeName ? pod.status.phase : 'made',
    pod.spec.nodeSelector?.['kubernetes.io/hostname'] && 'placed by Kueue',
    leaving(pod),
  ],
  slices: (slice) => [stateOf(slice)?.replace('SliceNotCreated', '') ?? 'made', leaving(slice)],
  nodes: (node, shape) => [
    conditionOf(node, 'Ready').status !== 'True' && 'not Ready',
    node.metadata.labels[partitionLabel(shape, 'state')] === 'UNHEALTHY' && 'UNHEALTHY',
    ...(node.spec.taints ?? []).map(({ key }) => key !== TPU && `tainted ${key}`),
  ],
  workloads: ({ status: { conditions = [], admissionChecks = [] } = {} }) => [
    ...conditions.map(({ type, status, reason }) => status === 'True' && `${type} (${reason})`),
    ...admissionChecks.map(({ state, message }) => `check ${state}: ${message.slice(0, 200)}`),
  ],
};

/** What happened on one site, for a person to read. No verdict rests on it. */
export class Timeline {
  #entries = [];

  constructor(site, shape) {
    Object.assign(this, { site, shape });
  }

  note(at, text, name) {
    const same = name && this.#entries.findLast((it) => it.text === text && at - it.at < 1);
    if (same) same.names.add(name);
    else this.#entries.push({ at, text, names: new Set(name && [name]) });
  }

  noteChange(at, kind, before, after) {
    const factsOf = (object) => (object ? FACTS[kind](object, this.shape).filter(Boolean) : []);
    const { metadata, spec } = after ?? before;
    const place = spec.partitionIds?.join() ?? spec.nodeName;
    const name = kind === 'slices' ? place : metadata.name + (place ? `@${place}` : '');
    const known = factsOf(before);
    for (const fact of after ? factsOf(after) : ['gone'])
      if (!known.includes(fact))
        this.note(at, `${kind} ${fact}`, name.replaceAll(`${this.site}-b0-`, ''));
  }

  /** The lines from `start` on, with times that count from there. */
  linesFrom(start) {
    return this.#entries
      .filter(({ at }) => at >= start)
      .map(({ at, text, names }) => {
        const shown = [...names].slice(0, 4).join(', ');
        const more = names.size > 4 ? ` and ${names.size - 4} more` : '';
        return `${(at - start).toFixed(1).padStart(6)}  ${text}${shown && ` [${shown}${more}]`}`;
      });
  }
}
