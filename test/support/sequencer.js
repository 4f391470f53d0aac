import Sequencer from '@jest/test-sequencer';

/** The files that take longest, most of them by waiting. The rest fill the time that they leave. */
const LONGEST = [
  'faults/bad-days',
  'integration/bench',
  'faults/crashes',
  'integration/controller/quarantine',
  'faults/watches',
  'integration/packaging',
  'simulation/mutants',
  'simulation/simulation',
  'integration/commands/doctor',
  'e2e/demo',
  'faults/requests',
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
