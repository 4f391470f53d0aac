import { jobFrom } from '../models/jobs.js';
import { healthOf, hostsOf, isPlaced, isProbe } from '../models/objects.js';
import { onOne, those } from './workload-steps.js';

const probes = those('slices', (slice) => isProbe(slice) && healthOf(slice) !== 'deleted');

/** They mean nothing without a probe, so only the histories of `withProbes` draw them. */
export const CUBE_STEPS = {
  'delete a probe': {
    run: onOne(probes, (probe, { server }) => server.remove('slices', probe)),
  },
  // Kueue may not have seen the taint yet.
  'place a job on a probe': {
    run: onOne(probes, (probe, { server, kueue, fleet }) => {
      const hosts = fleet.hostsUnder(probe);
      const job = { ...jobFrom({ job: 3, shape: 0 }, fleet), hosts };
      const isReserved = server
        .list('workloads')
        .filter(isPlaced)
        .flatMap(hostsOf)
        .includes(hosts[0]);
      if (server.get('workloads', job.name) || isReserved) return false;
      kueue.submit(job);
      kueue.reserve(server.get('workloads', job.name));
    }),
  },
};

export const CUBE_MOMENTS = {
  'a probe is created': ({ kind, before, after }) => kind === 'slices' && !before && isProbe(after),
};

/** Turns a trace into one that stores its history, and in which a job of two cubes meets a bad one. */
export function withProbes({ setup, steps }, random, drawStep) {
  const atProbe = drawStep(
    random.of(...Object.keys(CUBE_STEPS), 'crash', 'lost reply', 'flip an option'),
    random,
  );
  const opening = [
    { ...drawStep('break a host', random), pick: random.below(2) },
    { do: 'submit', shape: 1, repairs: random.oneIn(4) || undefined },
    { ...atProbe, at: 'a probe is created' },
  ];
  return {
    setup: {
      ...setup,
      fleet: 'cubes',
      storesHistory: true,
      maxProbes: random.of(1, 2, 2),
      quarantineAfterRunFailures: random.of(0, 1, 2),
      maxQuarantineDurationMs: 250_000,
    },
    steps: [...(random.oneIn(4) ? [] : opening), ...steps],
  };
}
