import { Random } from '../test/simulation/history/random.js';
import { JOBS } from './jobs.js';
import { HABITS } from './world.js';

/** A kill comes at most this many seconds after the fault of each site in its wave. */
export const LATEST_KILL = 40;

/** Failures take their faults from this deck in turn, so that any 20 in a row have the same mix. */
const DECK = Object.entries({
  'dead host': 4,
  'failed link': 2,
  'two at once': 2,
  'during a recovery': 2,
  'never forms': 2,
  maintenance: 2,
  preemption: 2,
  'controller killed': 1,
  'Kueue killed': 1,
  'fleet-wide blip': 1,
  'fleet-wide failure': 1,
}).flatMap(([fault, cards]) => Array(cards).fill(fault));

/** What each fault adds to a plan. `breaks` has an entry for each replica that loses its hardware. */
const DETAILS = {
  'dead host': (random, job) => ({
    breaks: ['host'],
    ...(lacksSpare(random, job) ? { spares: 0 } : { warmSpare: random.oneIn(4) }),
  }),
  'failed link': (random, job) => ({ breaks: ['link'], spares: lacksSpare(random, job) ? 0 : 1 }),
  'two at once': (random) => ({ breaks: [hostOrLink(random), hostOrLink(random)], spares: 2 }),
  'during a recovery': (random) => ({
    breaks: [hostOrLink(random)],
    spares: 2,
    secondAfter: 1 + random.below(20),
  }),
  'never forms': () => ({ breaks: ['link'], spares: 2 }),
  maintenance: () => ({ breaks: ['maintenance'], peers: 'hang' }),
  preemption: (_, { shape }) => ({
    ...unbroken,
    urgentShape: shape === '2x2x1' ? '2x2x2' : '2x2x1',
  }),
  'controller killed': killed,
  'Kueue killed': killed,
  'fleet-wide blip': (random) => ({ ...unbroken, status: random.of('Unknown', 'False') }),
  'fleet-wide failure': () => unbroken,
};

const unbroken = { breaks: [], spares: 0, peers: 'hang', waiter: false };
const hostOrLink = (random) => random.of('host', 'link');
const lacksSpare = (random, { recovery }) => random.oneIn(recovery === 'min-replicas' ? 2 : 8);

function killed(random) {
  return { breaks: [hostOrLink(random)], killAfter: random.below(LATEST_KILL) };
}

/** All that is chosen about one failure. It depends on the seed and the number alone. */
export function planOf(seed, number) {
  const random = new Random(Math.imul(seed, 1_000_003) + number);
  const fault = DECK[(number * 7) % DECK.length];
  const row = random.of(...JOBS.filter(({ replicas }) => fault !== 'two at once' || replicas > 1));
  const large = row.replicas < 3 && random.oneIn(10) ? '4x4x4' : undefined;
  const job = {
    name: 'train',
    shape: large ?? (random.oneIn(6) ? '2x2x4' : '2x2x2'),
    habit: random.of(...Object.keys(HABITS)),
    priority: random.of('normal', 'high'),
    ...row,
  };
  return {
    seed,
    number,
    fault,
    job,
    spares: 1,
    peers: random.of('crash', 'hang'),
    replica: random.below(job.replicas),
    host: random.below(16),
    // A Deployment's new pod needs quota beside the old one, so its queue cannot be kept full.
    waiter: random.oneIn(4) && job.kind !== 'Deployment',
    ...DETAILS[fault](random, job),
  };
}
