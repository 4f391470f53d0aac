// Loaded into the controller's process, under --expose-gc. SIGUSR2 logs what it holds on to.
import { readdirSync } from 'node:fs';

process.on('SIGUSR2', () => {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  const descriptors = readdirSync('/dev/fd').length;
  console.log(JSON.stringify({ message: 'usage', bytes: heapUsed + external, descriptors }));
});
