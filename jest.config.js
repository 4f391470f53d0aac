import { availableParallelism, totalmem } from 'node:os';

const CLIENT = '@kubernetes/client-node/dist/index\\.js$';

export default {
  testMatch: ['<rootDir>/test/{unit,integration,faults,simulation,e2e}/**/*.test.js'],
  globalSetup: '<rootDir>/test/support/global-setup.js',
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  testEnvironment: '<rootDir>/test/support/environment.js',
  transform: { [`\\.ts$|${CLIENT}`]: '<rootDir>/test/support/transform.js' },
  transformIgnorePatterns: [`/node_modules/(?!${CLIENT})`],
  // A ceiling for hangs, not a measure of speed: a simulation may get a tenth of a busy core.
  testTimeout: 600_000,
  // Files spend most of their time waiting, so it takes several to keep one core busy.
  maxWorkers: Math.max(2, Math.floor(Math.min(2.5 * availableParallelism(), totalmem() / 2e9))),
  testSequencer: '<rootDir>/test/support/sequencer.js',
};
