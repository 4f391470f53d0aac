import { setFlagsFromString } from 'node:v8';

/**
 * V8 sizes its heap for the machine: on a large one, both generations grow to several times what
 * the caches hold. Unlike limits on their size, these flags take effect after the start. On Node 20
 * the start of a thread resets the first of them, so call this again once a thread is online.
 * Loading the code grows the young generation to a useful size. A call before that saves 5 to 10 MiB,
 * but makes the repair of a wide job up to a fifth slower.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=40');
}
