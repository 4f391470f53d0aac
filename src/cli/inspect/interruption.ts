/** Aborts at Ctrl-C, SIGTERM or the loss of the terminal. A second signal ends the process at once. */
export function interruption(): AbortSignal {
  const signals = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
  const interrupted = new AbortController();
  const onSignal = (): void => {
    for (const signal of signals) process.off(signal, onSignal);
    interrupted.abort();
  };
  for (const signal of signals) process.on(signal, onSignal);
  return interrupted.signal;
}
