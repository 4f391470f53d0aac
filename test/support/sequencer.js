import Sequencer from '@jest/test-sequencer';

/**
 * The files that take longest. Those that only compute are spread among those that mostly wait, so
 * that no core is idle. The rest fill the time that they leave.
 */
const LONGEST = [
  'integration/bench',
  'simulation/simulation',
  'faults/bad-days',
  'integration/controller/quarantine',
  'faults/crashes',
  'integration/packaging',
  'faults/watches',
  'integration/commands/doctor',
  'e2e/demo',
  'integration/controller/repair',
  'integration/commands/cubes',
  'integration/run-start-up',
  'simulation/mutants',
  'integration/chart',
  'e2e/jobs',
  'integration/failover',
  'integration/controller/pods-and-nodes',
  'integration/check',
  'integration/controller/waiting',
  'faults/requests',
  'unit/webhook/properties',
];

function rankOf({ path }) {
  const at = LONGEST.findIndex((name) => path.endsWith(`/test/${name}.test.js`));
  return at >= 0 ? at : LONGEST.length + Number(path.includes('/test/unit/'));
}

/** Jest knows how long a file takes only from an earlier run, which a new checkout lacks. */
export default class LongestFirst extends (Sequencer.default ?? Sequencer) {
  sort(tests) {
    return super.sort(tests).sort((one, other) => rankOf(one) - rankOf(other));
  }
}
