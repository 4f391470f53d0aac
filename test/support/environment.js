import { TestEnvironment } from 'jest-environment-node';

const keptByWorker = new Map();

/** Gives test files `keptByWorker()`, a Map that lasts from one file of a worker to its next. */
export default class Environment extends TestEnvironment {
  async setup() {
    await super.setup();
    this.global.keptByWorker = () => keptByWorker;
  }
}
