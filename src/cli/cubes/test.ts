import { SOURCES } from '../../admission/observe/caches.js';
import { sleep, systemClock } from '../../kube/clock.js';
import { SetupError } from '../../kube/errors.js';
import { isUnderMaintenance } from '../../node/maintenance.js';
import { isHeld, isSuspect } from '../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../node/trim.js';
import { isIdle } from '../../slice/ownership.js';
import { SLICES } from '../../slice/slice.js';
import { listSome } from '../../text/wording.js';
import { type Pod, PODS, trimPod } from '../../workload/pod.js';
import { WORKLOADS } from '../../workload/workload.js';
import { hides, lacks, Reader } from '../inspect/reader.js';
import { type Assumption, assumptionsOf, resultOf } from './assumptions.js';
import { jobsOn, slicesOn } from './detail.js';
import { readCube } from './find.js';
import { refuseIfTested, TestHold } from './test-hold.js';
import { Trial, type TrialOptions } from './trial.js';

/** The output of `cubes test -o json`: see docs/reference/cubes.md. */
export interface TestReport {
  action: 'test';
  id: string;
  result: 'passed' | 'failed' | 'inconclusive' | 'interrupted';
  slice: string;
  seconds: Record<'form' | 'labels' | 'dismantle', number | null>;
  assumptions: Assumption[];
  /** What could not be taken back. */
  leftBehind: ('slice' | 'hold')[];
}

/** Kueue may still place a job by what it knew just before the taint. */
const TAINT_SETTLES_MS = 2000;

/** Holds a free cube, tries a Slice on it, and leaves the cube as it was. */
export async function testCube(
  reader: Reader,
  typedId: string,
  options: TrialOptions,
): Promise<TestReport> {
  const { id, nodes } = await readCube(reader, typedId);
  refuseIfTested(id, nodes);
  await refuseIfInUse(new Reader(reader.api), id, nodes);
  const trial = new Trial(reader.api, id, options);
  const hold = new TestHold(reader, id, nodes);
  const leftBehind: TestReport['leftBehind'] = [];
  try {
    await trial.watch();
    if (!nodes.every(isHeld)) {
      options.onProgress(`Holding cube ${id}, to keep Kueue off it`);
      await hold.take();
      await sleep(systemClock, TAINT_SETTLES_MS, options.signal);
      await refuseIfInUse(new Reader(reader.api), id, await trial.readNodes());
    }
    if (!options.signal.aborted) await trial.form();
  } finally {
    // While the Slice is there, a job that Kueue placed on the cube could only wait.
    if (!(await trial.dismantle())) leftBehind.push('slice');
    if (hold.mayExist && (leftBehind.length > 0 || !(await endHold(hold, trial))))
      leftBehind.push('hold');
    // After an error there is no report that could say so.
    if (leftBehind.length > 0)
      options.onProgress(
        `Could not take back the test's ${leftBehind.join(' and ')} on cube ${id}`,
      );
    await trial.stop();
  }
  const { seen } = trial;
  const assumptions = assumptionsOf(seen);
  return {
    action: 'test',
    id,
    result: options.signal.aborted ? 'interrupted' : resultOf(assumptions),
    slice: trial.name,
    seconds: seen.seconds,
    assumptions,
    leftBehind,
  };
}

function endHold(hold: TestHold, trial: Trial): Promise<boolean> {
  return trial
    .insist(async () => hold.end(await trial.readNodes()))
    .then(
      () => true,
      () => false,
    );
}

async function refuseIfInUse(reader: Reader, id: string, nodes: TrimmedNode[]): Promise<void> {
  const podsOn = ({ metadata }: TrimmedNode): Promise<Pod[] | undefined> => {
    const fieldSelector = `spec.nodeName=${metadata.name},status.phase!=Succeeded,status.phase!=Failed`;
    return reader.list(PODS, { fieldSelector }, trimPod);
  };
  const [allSlices, jobs, pods] = await Promise.all([
    reader.load(SOURCES.slices),
    jobsOn(reader, nodes),
    Promise.all(nodes.map(podsOn)),
  ]);
  const { gaps } = reader;
  if (lacks(gaps, SLICES) || hides(gaps, WORKLOADS) || hides(gaps, PODS))
    throw new SetupError(
      `cannot tell whether cube ${id} is free. ${gaps.map(({ message }) => `${message}.`).join(' ')}`,
    );
  const users = [
    ...jobs.map(({ workload }) => `Workload ${workload}`),
    ...slicesOn(nodes, allSlices.list()).map(
      (slice) => `${isIdle(slice) ? 'the idle ' : ''}Slice ${slice.metadata.name}`,
    ),
    ...pods
      .flatMap((some) => some ?? [])
      .filter(({ usesTpus }) => usesTpus)
      .map(({ metadata }) => `pod ${metadata.namespace}/${metadata.name}`),
    ...(nodes.some(isSuspect) ? ["the controller's own probe"] : []),
    ...(nodes.some(isUnderMaintenance) ? ["GKE's maintenance"] : []),
  ];
  if (users.length > 0)
    throw new SetupError(`cube ${id} is in use by ${listSome(users)}. Test a free cube.`);
}
