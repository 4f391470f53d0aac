export default {
  testMatch: ['<rootDir>/test/{unit,integration,faults,simulation,e2e}/**/*.test.js'],
  globalSetup: '<rootDir>/test/support/global-setup.js',
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  transform: { '\\.ts$': '<rootDir>/test/support/transform.js' },
  // A ceiling for hangs, not a measure of speed: many suites start a control plane of their own.
  testTimeout: 180_000,
  maxWorkers: 2,
};
