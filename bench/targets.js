export const REACTION_TIMES_THE_FLOOR = 1.2;
export const REPAIR_TIMES_THE_FLOOR = 1.5;

/** The most that a case's figure may be at the whole size, given the figures at both sizes. */
export const CASE_TARGETS = {
  'CPU (ms)': (tenth) => 12 * tenth['CPU (ms)'],
  'Longest pause (ms)': () => 200,
  "A small job's Retry, meanwhile (ms)": (_, whole) => 3 * whole["A small job's Retry, quiet (ms)"],
  "Read beyond its watch of pods, over the pods' bytes": () => 2,
  'One decision, half drained (ms)': (tenth) => 12 * tenth['One decision, half drained (ms)'],
  'CPU while they wait (% of a core)': () => 20,
  'Longest pause, from the failures on (ms)': () => 500,
  // Of two equally fast cases, either median is the higher one half of the time.
  'From the stop to a verdict, median (ms)': (tenth) =>
    tenth['From the stop to a verdict, slowest (ms)'],
  'Read again, at most (MiB)': () => 10,
  'Read again after a crash (MiB)': () => 10,
  'Peak memory, at 200 KB each (MiB)': () => 256,
  'Peak memory, at 400 KB each (MiB)': () => 256,
  'Peak memory, with the senders (MiB)': () => 384,
  'Peak memory, with the pods (MiB)': () => 256,
};
