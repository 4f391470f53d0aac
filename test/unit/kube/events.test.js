import { expect, test } from '@jest/globals';
import { ApiError, ConnectionError, FencedError } from '../../../src/kube/errors.js';
import { referenceTo, sendEvent } from '../../../src/kube/events.js';
import { NODES } from '../../../src/kube/resources.js';
import { PausedClock } from '../../support/paused-clock.js';

const LOST = new ConnectionError('no answer');

/** Sends an Event to a server that fails with each of `errors` in turn, and then stores it. */
async function send(errors, { namespace, signal = new AbortController().signal } = {}) {
  const clock = new PausedClock();
  const sent = [];
  const api = {
    async create(_, event) {
      const error = errors[sent.push(event) - 1];
      if (error) throw error;
    },
  };
  const regarding = referenceTo(NODES, { metadata: { name: 'a', uid: 'u', namespace } });
  const report = { regarding, type: 'Warning', reason: 'Failed', note: 'why', at: clock.now() };
  const reporter = { controller: 'example.com/controller', instance: 'x'.repeat(200) };
  const outcome = sendEvent(api, reporter, report, clock, signal).catch((error) => error);
  await clock.advance(60_000);
  return { sent, failure: await outcome };
}

test('an Event has the form that the server demands', async () => {
  expect((await send([], { namespace: 'team' })).sent).toMatchObject([
    {
      metadata: { namespace: 'team' },
      regarding: { apiVersion: 'v1', kind: 'Node', name: 'a', uid: 'u' },
      action: 'Failed',
      eventTime: '2026-01-01T00:00:00.000000Z',
      reportingInstance: 'x'.repeat(128),
    },
  ]);
});

test('an Event on a cluster-wide object goes to the default namespace', async () => {
  expect((await send([])).sent[0].metadata.namespace).toBe('default');
});

test('a lost reply cannot double an Event', async () => {
  const { sent, failure } = await send([LOST, new ApiError(409, {})]);
  expect(failure).toBeUndefined();
  expect(sent).toHaveLength(2);
  expect(sent[1].metadata.name).toBe(sent[0].metadata.name);
});

test.each([
  ['a server that stays down', LOST, 5],
  ['a refusal', new ApiError(403, {}), 1],
  ['a lost Lease', new FencedError(), 1],
])('%s ends the attempts', async (_, error, attempts) => {
  const { sent, failure } = await send(Array(9).fill(error));
  expect(failure).toBe(error);
  expect(sent).toHaveLength(attempts);
});

test('during a stop it is tried once', async () => {
  expect((await send([LOST], { signal: AbortSignal.abort() })).sent).toHaveLength(1);
});
