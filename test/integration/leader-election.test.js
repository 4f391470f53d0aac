import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { ConnectionError } from '../../src/kube/errors.js';
import { LeaderElection } from '../../src/runtime/leader-election.js';
import { LEASES, microTime } from '../../src/runtime/lease.js';
import { startCluster } from '../support/cluster.js';
import { memoryLog } from '../support/memory-log.js';
import { until } from '../support/until.js';

/** Longer than any test, so a takeover cannot come from the Lease running out. */
const NEVER_LAPSES = 3000;

let cluster;
let lease;
let leases = 0;
let candidates = [];

beforeAll(async () => (cluster = await startCluster()));
afterAll(() => cluster?.stop());
beforeEach(() => (lease = { namespace: 'default', name: `lease-${++leases}` }));
afterEach(async () => {
  for (const candidate of candidates) candidate.link = 'up';
  await Promise.all(candidates.map(({ election }) => election.stop({ release: false })));
  candidates = [];
});

/** `link` may be set to `down`, which fails its writes, or to a promise that they wait for. */
async function join(durationSeconds) {
  const candidate = { link: 'up', terms: [], log: memoryLog() };
  const api = Object.create(cluster.api);
  api.update = async (...args) => {
    if ((await candidate.link) === 'down') throw new ConnectionError('cut off');
    return cluster.api.update(...args);
  };
  candidate.election = new LeaderElection({
    api,
    log: candidate.log,
    lease,
    instance: `pod-${candidates.length}`,
    durationSeconds,
    whyUnfit: () => candidate.whyUnfit,
    onElected() {
      candidate.terms.push('elected');
      candidate.rivalsAtElection = leaders().filter((other) => other !== candidate).length;
    },
    onDeposed: async () => void candidate.terms.push('deposed'),
  });
  candidates.push(candidate);
  await candidate.election.start();
  return candidate;
}

const leaders = () => candidates.filter(({ election }) => election.holdsLease);
const storedSpec = async () => (await cluster.api.get(LEASES, lease)).spec;

test('of replicas that start together, one leads', async () => {
  await Promise.all([1, 2, 3].map(() => join(NEVER_LAPSES)));
  expect(leaders()).toHaveLength(1);
  expect(await storedSpec()).toMatchObject({ holderIdentity: leaders()[0].election.identity });
});

test('a clean stop hands over without waiting for the Lease to run out', async () => {
  const leader = await join(NEVER_LAPSES);
  const standby = await join(NEVER_LAPSES);
  expect(standby.terms).toEqual([]);

  await leader.election.stop({ release: true });
  await until('the standby leads', () => standby.election.holdsLease);
  expect(standby.rivalsAtElection).toBe(0);
  expect(await storedSpec()).toMatchObject({ leaseTransitions: 1 });
});

test("a standby's stop leaves the leader's Lease alone", async () => {
  const leader = await join(NEVER_LAPSES);
  await (await join(NEVER_LAPSES)).election.stop({ release: true });
  expect(await storedSpec()).toMatchObject({ holderIdentity: leader.election.identity });
});

test('a leader whose renewal hangs stops before the standby starts, and stands by after', async () => {
  const leader = await join(4);
  let reconnect;
  leader.link = new Promise((resolve) => (reconnect = resolve));
  const standby = await join(NEVER_LAPSES);

  await until('the standby leads', () => standby.election.holdsLease).finally(reconnect);
  expect(standby.rivalsAtElection).toBe(0);
  await until('the old leader is deposed', () => leader.terms.at(-1) === 'deposed');
  expect(leaders()).toEqual([standby]);

  await standby.election.stop({ release: true });
  await until('the old leader leads again', () => leader.terms.at(-1) === 'elected');
});

test('a lone leader that cannot renew steps down, and returns when it can', async () => {
  const leader = await join(3);
  leader.link = 'down';
  await until('it is deposed', () => leader.terms.at(-1) === 'deposed');
  expect(leader.election.holdsLease).toBe(false);
  await until('it says why', () => leader.log.messages.includes('cannot take or renew the Lease'));

  leader.link = 'up';
  await until('it leads again', () => leader.terms.at(-1) === 'elected');
  expect(await storedSpec()).toMatchObject({ leaseTransitions: 0 });
});

test("another program's Lease gets its whole duration, whatever its clock says", async () => {
  const spec = { holderIdentity: 'go_1', leaseDurationSeconds: 2, renewTime: microTime(0) };
  await cluster.api.create(LEASES, { metadata: lease, spec });
  const joinedAt = performance.now();
  const candidate = await join(NEVER_LAPSES);
  await until('it leads', () => candidate.election.holdsLease);
  expect(performance.now() - joinedAt).toBeGreaterThanOrEqual(2000);
});

test('a leader that sees another name in the Lease stops at once', async () => {
  const leader = await join(NEVER_LAPSES);
  await cluster.mergePatch(LEASES, lease, { spec: { holderIdentity: 'go_1' } });
  await until('it is deposed', () => leader.terms.at(-1) === 'deposed');
  expect(leaders()).toEqual([]);
});

test('a deleted Lease is made again by its holder, and by no standby', async () => {
  const leader = await join(30);
  const standby = await join(30);
  await cluster.api.remove(LEASES, lease);
  expect(await until('the Lease is back', storedSpec)).toMatchObject({
    holderIdentity: leader.election.identity,
  });
  expect(standby.terms).toEqual([]);
});

test('a leader that is unfit hands over to a fit standby, and not to an unfit one', async () => {
  const [leader, blind, fit] = [await join(15), await join(15), await join(15)];
  leader.whyUnfit = blind.whyUnfit = 'cannot watch';
  await until('the fit one leads', () => fit.election.holdsLease);
  expect([leader.terms, blind.terms, fit.rivalsAtElection]).toEqual([
    ['elected', 'deposed'],
    [],
    0,
  ]);
});

test('a lone leader that is unfit leads again when nobody takes the Lease', async () => {
  const leader = await join(6);
  leader.whyUnfit = 'cannot watch';
  await until('it leads again', () => leader.terms.length === 3);
  expect(leaders()).toEqual([leader]);
});
