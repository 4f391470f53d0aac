import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Store } from '../../../src/kube/store.js';

const thing = (name, ...tags) => ({ metadata: { name }, tags });

test('an index agrees with a scan after any changes, even where a value repeats', () => {
  const tags = ['x', 'y', 'z'];
  const change = fc.tuple(
    fc.constantFrom('a', 'b', 'c'),
    fc.option(fc.array(fc.constantFrom(...tags), { maxLength: 3 })),
  );
  const property = fc.property(fc.array(change, { maxLength: 20 }), (changes) => {
    const store = new Store();
    store.set(thing('a', 'x'));
    const index = store.index((object) => object.tags);
    for (const [name, values] of changes) {
      if (values) store.set(thing(name, ...values));
      else store.delete(name);
    }
    for (const tag of tags) {
      const scanned = store.list().filter((object) => object.tags.includes(tag));
      expect(new Set(index.get(tag))).toEqual(new Set(scanned));
      expect(index.count(tag)).toBe(scanned.length);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test('a listener hears of both versions, with the indexes already current', () => {
  const store = new Store();
  const heard = [];
  store.onChange((before, after) => heard.push([before?.tags, after?.tags, index.count('x')]));
  const index = store.index((object) => object.tags);
  store.set(thing('a', 'x'));
  store.set(thing('a', 'y'));
  store.delete('a');
  store.delete('a');
  expect(heard).toEqual([
    [undefined, ['x'], 1],
    [['x'], ['y'], 0],
    [['y'], undefined, 0],
  ]);
});

test('a listener or an index that throws keeps no other from hearing', () => {
  const store = new Store();
  const heard = [];
  store.onListenerError = ({ message }) => heard.push(message);
  const fail = (message) => () => {
    throw new Error(message);
  };
  store.index(fail('in an index'));
  const index = store.index((object) => object.tags);
  store.onChange(fail('in a listener'));
  store.onChange(() => heard.push(index.count('x')));
  store.set(thing('a', 'x'));
  expect(heard).toEqual([1, 'in an index', 'in a listener']);
});
