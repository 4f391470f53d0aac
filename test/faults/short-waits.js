// Loaded into the controller's process. It cuts each wait of up to 1.25 s to 50 ms, so that a
// thousand reconnects do not take as many seconds of backoff.
const { setTimeout } = globalThis;

globalThis.setTimeout = (callback, ms, ...args) =>
  setTimeout(callback, ms <= 1250 ? Math.min(ms, 50) : ms, ...args);
