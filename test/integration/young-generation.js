// Loaded into the controller's process. SIGUSR2 makes the kind of garbage for which V8 grows its
// young generation, and logs the size of that.
import { getHeapSpaceStatistics } from 'node:v8';

const size = () =>
  getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space').space_size;

process.on('SIGUSR2', () => {
  const survivors = [];
  for (let at = 0; at < 10_000_000; at++) survivors[at % 100_000] = { at };
  console.log(JSON.stringify({ message: 'young generation', mib: size() / 2 ** 20 }));
});
