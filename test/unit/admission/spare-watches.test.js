import { describe, expect, test } from '@jest/globals';
import { SOURCES } from '../../../src/admission/observe/caches.js';
import { ClusterView } from '../../../src/admission/observe/view.js';
import { watchSpares } from '../../../src/admission/reconcilers/spare-watches.js';
import { Store } from '../../../src/kube/store.js';
import { keyOf } from '../../../src/kube/types.js';
import { SHAPE } from '../../support/workloads.js';
import { TOPOLOGY, World } from './world.js';

/** The Workloads that are woken for what `change` does to the World. */
function wokenBy(w, change) {
  const stores = Object.fromEntries(Object.keys(SOURCES).map((kind) => [kind, new Store()]));
  const seen = new Map();
  function sync() {
    for (const [kind, { trim }] of Object.entries(SOURCES)) {
      const texts = new Map(w[kind].map((one) => [keyOf(one.metadata), JSON.stringify(one)]));
      for (const key of seen.get(kind)?.keys() ?? []) if (!texts.has(key)) stores[kind].delete(key);
      for (const [key, text] of texts)
        if (seen.get(kind)?.get(key) !== text) stores[kind].set(trim(JSON.parse(text)));
      seen.set(kind, texts);
    }
  }
  sync();
  const woken = new Set();
  watchSpares(new ClusterView(stores), (key) => woken.add(key));
  change();
  sync();
  return [...woken];
}

describe.each([
  ['names its shape', false],
  ['borrowed its Slices', true],
])('a waiting repair of a job that %s', (_, borrows) => {
  function waiting() {
    const w = new World();
    const nodeSelector = borrows ? { [TOPOLOGY]: '2x2x4' } : undefined;
    const { spec } = w.running([w.a, w.b], { recovery: 'repair', nodeSelector });
    if (borrows) delete spec.podSets[0].template.metadata.annotations[SHAPE];
    w.dropSlice(w.a);
    w.repair(w.a, { step: 'WaitingForNodes' });
    return { w, other: w.running([w.c], { name: 'other' }) };
  }

  test('is woken when another job leaves a partition', () => {
    const { w, other } = waiting();
    const leave = () => w.workloads.splice(w.workloads.indexOf(other), 1);
    expect(wokenBy(w, leave)).toEqual(['default/job']);
  });

  test('is not woken when only the pods of that job go', () => {
    const { w } = waiting();
    expect(wokenBy(w, () => w.dropPods(w.c.nodes))).toEqual([]);
  });
});
