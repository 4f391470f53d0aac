import { DEFAULT_SETUP } from './generate.js';
import { run } from './run.js';

/** A trace that breaks the same invariant, and from which no step or field can be taken. */
export async function shrink(trace, invariant) {
  let smallest = JSON.parse(JSON.stringify(trace));
  for (let hasShrunk = true; hasShrunk;) {
    hasShrunk = false;
    // A success leaves the next candidate at the same place in the list.
    for (let at = 0, candidates = smaller(smallest); at < candidates.length;) {
      if ((await run(candidates[at])).violation?.invariant === invariant) {
        smallest = candidates[at];
        candidates = smaller(smallest);
        hasShrunk = true;
      } else at++;
    }
  }
  return smallest;
}

/** A step cannot run without these. */
const REQUIRED = ['do', 'kind', 'option', 'to', 'code', 'ms'];

function smaller({ setup, steps }) {
  const withoutStep = (at) => steps.toSpliced(at, 1);
  const keepingTime = (at) => {
    const next = steps[at + 1];
    const wait = (steps[at].wait ?? 0) + (next?.wait ?? 0);
    return next && steps[at].wait ? [withoutStep(at).with(at, { ...next, wait })] : [];
  };
  const simplerSteps = [
    ...steps.flatMap((_, at) => [withoutStep(at), ...keepingTime(at)]),
    ...steps.flatMap((step, at) =>
      Object.keys(step)
        .filter((field) => !REQUIRED.includes(field))
        .map((field) => steps.with(at, without(step, field))),
    ),
  ];
  return [
    ...simplerSteps.map((simpler) => ({ setup, steps: simpler })),
    ...Object.keys(DEFAULT_SETUP)
      .filter((field) => field in setup)
      .map((field) => ({ setup: without(setup, field), steps })),
  ];
}

function without(object, field) {
  return Object.fromEntries(Object.entries(object).filter(([key]) => key !== field));
}
