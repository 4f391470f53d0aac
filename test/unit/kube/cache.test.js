import { describe, expect, test } from '@jest/globals';
import { ApiError } from '../../../src/kube/errors.js';
import { settle } from '../../support/paused-clock.js';
import { syncedCache, thing } from './scripted-api.js';

const DELETING = { deletionTimestamp: '2026-01-01T00:00:00Z' };
const labelled = (version) => thing('a', version, { labels: { ours: 'yes' } });

test('only trimmed objects are kept, however they arrive', async () => {
  const trim = ({ metadata }) => ({ metadata });
  const bulky = (name, version) => ({ ...thing(name, version), bulk: 'x' });
  const { api, cache } = await syncedCache([bulky('a', 1)], { trim });
  api.emit('ADDED', bulky('b', 11));
  cache.learn(bulky('c', 12));
  expect(cache.list()).toEqual([thing('a', 1), thing('b', 11), thing('c', 12)]);
});

test('versions are compared as numbers, however long', async () => {
  const { api, cache } = await syncedCache([thing('a', 9)]);
  api.emit('MODIFIED', thing('a', '9007199254740992'));
  api.emit('MODIFIED', thing('a', '9007199254740993'));
  expect(cache.get('a')).toEqual(thing('a', '9007199254740993'));
});

describe('under a lagging watch', () => {
  test('our patch shows at once, is not undone, and is announced once', async () => {
    const { api, cache, changes } = await syncedCache([thing('a', 1)]);
    void cache.patch(thing('a', 1), labelled(1));
    await api.answer('patch', labelled(13));
    api.emit('MODIFIED', thing('a', 12));
    api.emit('MODIFIED', labelled(13));
    expect(changes).toEqual([[thing('a', 1), labelled(13)]]);
    api.emit('MODIFIED', thing('a', 14));
    expect(cache.get('a')).toEqual(thing('a', 14));
  });

  test('our delete names the object, which then does not come back', async () => {
    const { api, cache } = await syncedCache([thing('a', 1)]);
    void cache.remove(thing('a', 1));
    expect(api.call('remove').args[1]).toEqual({ uid: 'a-uid', resourceVersion: '1' });
    await api.answer('remove');
    api.emit('MODIFIED', thing('a', 11));
    expect(cache.get('a')).toBeUndefined();
    api.emit('DELETED', thing('a', 12));
    api.emit('ADDED', thing('a', 13, { uid: 'second' }));
    expect(cache.get('a').metadata.uid).toBe('second');
  });

  test('an object that finalizers keep shows as terminating', async () => {
    const { api, cache } = await syncedCache([thing('a', 1)]);
    void cache.remove(thing('a', 1));
    await api.answer('remove', thing('a', 11, DELETING));
    expect(cache.get('a').metadata).toMatchObject(DELETING);
  });

  test('taking off the last finalizer removes the object, though the answer shows it', async () => {
    const held = thing('a', 1, { ...DELETING, finalizers: ['ours'] });
    const { api, cache } = await syncedCache([held]);
    void cache.patch(held, thing('a', 1, DELETING));
    await api.answer('patch', thing('a', 11, DELETING));
    expect(cache.get('a')).toBeUndefined();
  });

  test('a pod that is patched during its grace stays, though it has no finalizer', async () => {
    const stopping = { ...DELETING, deletionGracePeriodSeconds: 30 };
    const held = thing('a', 1, { ...stopping, finalizers: ['theirs'] });
    const { api, cache } = await syncedCache([held]);
    void cache.patch(held, thing('a', 1, stopping));
    await api.answer('patch', thing('a', 11, stopping));
    expect(cache.get('a')).toEqual(thing('a', 11, stopping));
  });

  test('the end of an old object spares the one that we made under its name', async () => {
    const { api, cache } = await syncedCache([thing('a', 1)]);
    cache.learn(thing('a', 13, { uid: 'second' }));
    api.emit('MODIFIED', thing('a', 11));
    api.emit('DELETED', thing('a', 12));
    expect(cache.get('a').metadata.uid).toBe('second');
  });

  test('an object that a namesake replaced does not come back when that one goes too', async () => {
    const { api, cache } = await syncedCache([thing('a', 1)]);
    cache.learnGone(cache.learn(thing('a', 13, { uid: 'second' })));
    api.emit('MODIFIED', thing('a', 11));
    expect(cache.get('a')).toBeUndefined();
  });

  test('a live read corrects it, in either direction', async () => {
    const { api, cache } = await syncedCache([thing('a', 1)]);
    void cache.refresh({ name: 'a' });
    await api.answer('get', undefined);
    void cache.refresh({ name: 'b' });
    await api.answer('get', thing('b', 12));
    expect(cache.list()).toEqual([thing('b', 12)]);
  });

  test.each([
    ['not found', new ApiError(404, { details: { name: 'a' } }), 0],
    ['not served', new ApiError(404, {}), 1],
    ['a conflict', new ApiError(409, {}), 1],
  ])('a patch that fails as %s removes only what is known to be gone', async (_, error, left) => {
    const { api, cache } = await syncedCache([thing('a', 1)]);
    const failure = cache.patch(thing('a', 1), labelled(1)).catch((thrown) => thrown);
    await api.fail('patch', error);
    expect([await failure, cache.size]).toEqual([error, left]);
  });
});

describe('a slow answer', () => {
  test('does not bring back what the watch has since seen deleted', async () => {
    const { api, cache } = await syncedCache([thing('a', 1)]);
    void cache.refresh({ name: 'a' });
    api.emit('DELETED', thing('a', 12));
    await api.answer('get', thing('a', 11));
    expect(cache.size).toBe(0);
  });

  test('of "not found" does not remove what the watch has since seen created', async () => {
    const { api, cache } = await syncedCache([thing('a', 1)]);
    void cache.refresh({ name: 'a' });
    api.emit('DELETED', thing('a', 11));
    api.emit('ADDED', thing('a', 12, { uid: 'second' }));
    await api.answer('get', undefined);
    expect(cache.get('a').metadata.uid).toBe('second');
  });
});

describe('a new list', () => {
  test('does not undo what we wrote while it was under way', async () => {
    const { api, cache } = await syncedCache([thing('a', 1), thing('deleted', 2)]);
    void cache.catchUp();
    await settle();
    cache.learn(labelled(21));
    cache.learn(thing('created', 22));
    cache.learnGone(thing('deleted', 2));
    await api.answerList(20, [thing('a', 1), thing('deleted', 2)]);
    expect(cache.list()).toEqual([labelled(21), thing('created', 22)]);
  });

  test('wins over higher versions from before an etcd restore', async () => {
    const { api, cache } = await syncedCache([thing('a', 8), thing('b', 9)]);
    void cache.catchUp();
    await settle();
    await api.answerList(5, [thing('a', 4)]);
    expect(cache.list()).toEqual([thing('a', 4)]);
    api.emit('MODIFIED', thing('a', 6));
    expect(cache.list()).toEqual([thing('a', 6)]);
  });

  test('tells of a restore once, whatever called for the list', async () => {
    const { api, cache } = await syncedCache([thing('a', 9)]);
    let rewinds = 0;
    cache.onRewind = () => rewinds++;
    for (const version of [5, 5, 12]) {
      void cache.catchUp();
      await settle();
      await api.answerList(version, [thing('a', 4)]);
      expect(rewinds).toBe(1);
    }
  });
});

describe('a new list of metadata', () => {
  const whole = (...id) => ({ ...thing(...id), spec: {} });
  async function catchingUp(items) {
    const context = await syncedCache(items, { relistsMetadata: true });
    void context.cache.catchUp();
    await settle();
    expect(context.api.call('listPage').args[0]).toEqual({ metadataOnly: true });
    return context;
  }

  test('reads only the objects that changed, and drops those that are gone', async () => {
    const { api, cache } = await catchingUp([whole('same', 1), whole('a', 2), whole('gone', 3)]);
    await api.answerList(20, [thing('same', 1), thing('a', 11), thing('b', 12), thing('c', 13)]);
    expect(api.waiting).toEqual(['get', 'get', 'get']);
    await api.answer('get', whole('a', 22));
    await api.answer('get', whole('b', 12));
    await api.answer('get', undefined);
    expect(api.watching.resourceVersion).toBe('20');
    api.emit('MODIFIED', whole('a', 21));
    expect(cache.list()).toEqual([whole('same', 1), whole('a', 22), whole('b', 12)]);
  });

  test('gives way to a whole list after a read has failed, for that once', async () => {
    const { api, cache, clock } = await catchingUp([whole('a', 1)]);
    await api.answerList(20, [thing('a', 11)]);
    await api.fail('get', new ApiError(500, {}));
    await clock.advance(1000);
    expect(api.call('listPage').args[0]).toEqual({});
    await api.answerList(21, [whole('a', 11)]);
    void cache.catchUp();
    await settle();
    expect(api.call('listPage').args[0]).toEqual({ metadataOnly: true });
  });

  test('gives way to a whole list when hundreds have changed', async () => {
    const { api } = await catchingUp([whole('a', 1)]);
    await api.answerList(
      20,
      Array.from({ length: 501 }, (_, at) => thing(`new-${at}`, 11)),
    );
    expect([api.waiting, api.call('listPage').args[0]]).toEqual([['listPage'], {}]);
  });
});

test('a live read of an older version than the cached one is believed, and leads to a list', async () => {
  const { api, cache } = await syncedCache([thing('a', 8)]);
  void cache.refresh({ name: 'a' });
  await api.answer('get', thing('a', 4));
  expect([cache.list(), api.waiting]).toEqual([[thing('a', 4)], ['listPage']]);
});

describe('the latest version', () => {
  test('covers events and our own writes, but not bookmarks', async () => {
    const { api, cache } = await syncedCache([thing('a', 1)]);
    api.emit('DELETED', thing('a', 11));
    api.emit('BOOKMARK', { metadata: { resourceVersion: '15' } });
    expect(cache.latestVersion).toBe('11');
    cache.learn(thing('b', 20));
    expect(cache.latestVersion).toBe('20');
    api.emit('ADDED', thing('c', 16));
    expect(cache.latestVersion).toBe('20');
  });

  test('follows a list back after a restore, but covers what we wrote during that list', async () => {
    const { api, cache } = await syncedCache([thing('a', 9)]);
    void cache.catchUp();
    await settle();
    await api.answerList(4, [thing('a', 3)]);
    expect(cache.latestVersion).toBe('4');
    void cache.catchUp();
    await settle();
    cache.learn(thing('a', 7));
    await api.answerList(5, [thing('a', 3)]);
    expect(cache.latestVersion).toBe('7');
  });

  test('is unknown until the watch shows our delete, and after a write that got no answer', async () => {
    const { api, cache } = await syncedCache([thing('a', 1), thing('b', 2)]);
    cache.learnGone(thing('b', 2));
    expect(cache.latestVersion).toBeUndefined();
    api.emit('DELETED', thing('b', 11));
    expect(cache.latestVersion).toBe('11');
    void cache.patch(thing('a', 1), labelled(1)).catch(() => {});
    await api.fail('patch', new ApiError(504, {}));
    expect(cache.latestVersion).toBeUndefined();
  });

  test('lets another cache catch up with no request, or else with a list', async () => {
    const { api, cache, clock } = await syncedCache();
    const caughtUp = cache.catchUp('12');
    api.emit('ADDED', thing('a', 12));
    await caughtUp;
    expect(api.waiting).toEqual(['watch']);
    void cache.catchUp('13');
    await clock.advance(500);
    expect(api.waiting).toEqual(['listPage']);
  });
});
