import { join } from 'node:path';
import { listAll } from '../../kube/api.js';
import { messageOf, SetupError } from '../../kube/errors.js';
import { NODES } from '../../kube/resources.js';
import { conditionOf, holds } from '../conditions.js';
import { ownerOf } from '../history.js';
import type { JobId } from '../jobs/job-caches.js';
import { CUSTOM, PODS } from '../kinds.js';
import { KUEUE, type Node } from '../kueue/types.js';
import { CUBE, partitionLabel } from '../labels.js';
import { mergePatch } from '../writes.js';
import type { Slice } from '../../slice/slice.js';
import { CONTROLLER_NAME } from '../../workload/workload.js';
import { packageFile, PROGRAM } from './package-files.js';
import type { Screen } from './screen.js';
import type { Stage } from './stage.js';

/** Each step ends with a tick only for what it saw in the cluster, and throws otherwise. */
export async function tellStory(stage: Stage, screen: Screen): Promise<void> {
  const story = new Story(stage, screen);
  let steps = 0;
  const step = (title: string): void => screen.heading(`${++steps}. ${title}`);

  step('The admission check turns Active');
  await story.activateCheck();
  step('A job that needs two Slices waits until both are formed');
  const first = await story.admit();
  step('A host dies under the running job');
  await story.recover(first);
  step('An impossible job is turned away, with its fix');
  await story.refuse();
  step('A cube that looks healthy keeps failing to form');
  const steered = await story.quarantine();
  step('A small job takes part of a cube');
  const small = await story.shareCube();
  step('The next job takes over warm Slices');
  const next = await story.handOverWarm(first);
  step('Jobs end, and their Slices are released');
  await story.release([next, steered], small);
  step('A job that asks for repair loses one cube of four, and keeps running');
  await story.repair();

  screen.heading('The cluster at the end');
  for (const kind of ['admissionchecks', 'workloads', 'slices']) await stage.kubectl('get', kind);
  screen.heading(`All ${steps} steps were observed, in ${Math.round(screen.seconds)}s.`);
}

/** Clears the way for the user's own jobs, and says how to reach the cluster. */
export async function handOver(stage: Stage, screen: Screen): Promise<void> {
  const { plane, sandbox } = stage;
  screen.event('demo', 'mends the UNHEALTHY cube, and deletes its jobs to free their names');
  await sandbox.outages.endAll();
  await plane.kubectl(['delete', 'jobs,jobsets', '--all']);
  await stage.observe('its jobs are gone', () => sandbox.history.workloads.size === 0);
  screen.heading('The cluster stays up until you press Ctrl-C. In another terminal:');
  screen.command(`export KUBECONFIG=${plane.kubeconfig}`);
  screen.command(`${join(plane.programs, 'kubectl')} apply -f ${packageFile('examples/job.yaml')}`);
  screen.command(`node ${PROGRAM} status --watch`);
  screen.say(
    `A Job or JobSet of your own needs the label ${KUEUE.queue}: tpu, in the namespace default. ` +
      'It runs until you delete it. What happens to it is shown here.',
  );
}

class Story {
  constructor(
    private readonly stage: Stage,
    private readonly screen: Screen,
    private readonly history = stage.sandbox.history,
    private readonly gke = stage.sandbox.gke,
    private readonly outages = stage.sandbox.outages,
    private readonly api = stage.plane.api,
  ) {}

  async activateCheck(): Promise<void> {
    await this.stage.apply('kueue-setup.yaml');
    await this.stage.observe('the AdmissionCheck is Active', async () =>
      holds((await listAll(this.api, CUSTOM.AdmissionCheck))[0], 'Active'),
    );
    this.screen.observed('The AdmissionCheck is Active, so Kueue can reserve nodes.');
  }

  async admit(): Promise<JobId> {
    const form = this.gke.holdForming();
    const job = await this.stage.submit('jobset.yaml');
    await this.stage.observe('the job is Pending on two Slices', () => {
      const check = this.history.workloadOf(job)?.status?.admissionChecks?.[0];
      return this.history.slicesOf(job).length === 2 && check?.state === 'Pending' && check.message;
    });
    await this.stage.slicegate('explain', `jobset/${job.name}`);
    form();
    const slices = await this.running(job, 2);
    this.screen.observed(
      `Pending, then Ready: ${job.name} runs on ${cubesOf(slices).join(' and ')}.`,
    );
    return job;
  }

  async recover(job: JobId): Promise<void> {
    const { cube, host } = this.placeIn(job);
    const { kubelet } = this.stage.sandbox.runner;
    const { metadata } = kubelet.runningOn([host])[0]!;
    const observeNode = (what: string, test: (node?: Node) => boolean): Promise<boolean> =>
      this.stage.observe(`${host} ${what}`, async () =>
        test(await this.api.get<Node>(NODES, { name: host })),
      );
    this.screen.event(
      'demo',
      `cuts the power of ${host}. What follows is ten times as fast as life`,
    );
    this.outages.killHost(host);
    await observeNode(
      'is labelled UNHEALTHY',
      (node) => node?.metadata.labels?.[partitionLabel(CUBE, 'state')] === 'UNHEALTHY',
    );
    this.screen.event('GKE', `labels ${cube} UNHEALTHY`);
    await observeNode(
      'turns Unknown',
      (node) => node?.status?.conditions?.[0]?.status === 'Unknown',
    );
    this.screen.event('Node', `${host} turns Unknown, and cannot confirm that its pod has ended`);
    await this.stage.observe(
      "the dead host's pod is removed",
      async () => !(await this.api.get(PODS, metadata)),
    );
    this.screen.event('slicegate', `removes the pod ${metadata.name} from the dead host`);
    const cubes = cubesOf(await this.running(job, 2));
    confirm(!cubes.includes(cube), 'the job left the dead cube');
    confirm(this.history.evictionsOf(job).length === 1, 'the dead host cost one eviction');
    this.screen.observed(
      `Retry, then recovery: after one eviction, ${job.name} runs on ${cubes.join(' and ')}.`,
    );
  }

  async refuse(): Promise<void> {
    const answer = await this.stage.apply('impossible-job.yaml').catch(messageOf);
    const refusal = /admission webhook .*needs parallelism.*/s.exec(answer)?.[0];
    confirm(refusal, `the webhook refused the impossible job (kubectl said: ${answer})`);
    this.screen.complaint(refusal);
    this.screen.observed('The webhook refused it before it could take any quota.');
  }

  async quarantine(): Promise<JobId> {
    const form = this.gke.holdForming();
    const job = await this.stage.submit('job.yaml');
    const slice = await this.stage.observe(
      'the job has a Slice',
      () => this.history.slicesOf(job)[0],
    );
    const [cube] = cubesOf([slice]) as [string];
    this.screen.event('demo', `breaks a link in ${cube}, whose labels still say HEALTHY`);
    const repair = this.gke.failForming(cube);
    form();
    const labelSelector = `${partitionLabel(CUBE, 'id')}=${cube}`;
    await this.stage.observe('the cube is quarantined', async () =>
      (await listAll(this.api, NODES, { labelSelector })).every(({ spec }) =>
        spec?.taints?.some(({ key }) => key === 'slicegate.dev/quarantined'),
      ),
    );
    this.screen.event('slicegate', `quarantines ${cube}: its nodes are tainted`);
    const [healthy] = cubesOf(await this.running(job, 1));
    const failures = this.history.evictionsOf(job).length;
    confirm(failures === 2 && healthy !== cube, 'the job moved after its second failure');
    repair();
    this.screen.observed(
      `Quarantine: after ${failures} failures on ${cube}, ${job.name} runs on ${healthy}.`,
    );
    return job;
  }

  async shareCube(): Promise<JobId> {
    const job = await this.stage.submit('sub-slice-job.yaml');
    const [slice] = await this.running(job, 1);
    await this.stage.slicegate('status');
    this.screen.observed(
      `${job.name} runs on a ${slice!.spec.topology} Slice, and the map shows every cube's state.`,
    );
    return job;
  }

  async handOverWarm(first: JobId): Promise<JobId> {
    const uids = (slices: Slice[]): string => slices.map(({ metadata }) => metadata.uid).join();
    const warm = uids(this.history.slicesOf(first));
    const formations = this.gke.formations.length;
    const next = await this.stage.submit('jobset.yaml', 'distill');
    await this.stage.observe(
      'the next job is queued',
      () => this.history.workloadOf(next)?.status?.conditions,
    );
    this.screen.event('Kueue', `has no two free cubes for ${next.name} yet`);
    this.screen.event('demo', `lets ${first.name} finish`);
    await this.stage.sandbox.runner.finish(first);
    const taken = uids(await this.running(next, 2));
    confirm(
      taken === warm && this.gke.formations.length === formations,
      'no Slice was formed anew',
    );
    this.screen.observed(
      `Warm handover: ${next.name} runs on the Slices of ${first.name}, with no forming.`,
    );
    return next;
  }

  async release(keepingWarm: JobId[], optingOut: JobId): Promise<void> {
    const jobs = [...keepingWarm, optingOut];
    const [doomed] = this.history.slicesOf(optingOut);
    this.screen.event('demo', `opts ${optingOut.name} out of reuse, and lets every job finish`);
    const labels = { 'kueue.gke.io/tpu-enforce-slice-deletion': 'true' };
    const { metadata } = this.history.workloadOf(optingOut)!;
    await mergePatch(this.api, CUSTOM.Workload, metadata, { metadata: { labels } });
    for (const job of jobs) await this.stage.sandbox.runner.finish(job);
    const { slices, workloads } = this.history;
    await this.stage.observe(
      'every Slice is released',
      () =>
        !slices.get(doomed!.metadata.name) &&
        !slices.list().some(ownerOf) &&
        workloads
          .list()
          .every((w) => holds(w, 'Finished') && !w.metadata.finalizers?.includes(CONTROLLER_NAME)),
    );
    this.screen.observed(
      `Released: one Slice is deleted, and ${slices.size} stay warm for the next jobs.`,
    );
  }

  async repair(): Promise<void> {
    this.screen.event('demo', 'brings the dead host back, so that five cubes are usable');
    await this.outages.endAll();
    const job = await this.stage.submit('repairable-jobset.yaml');
    const before = cubesOf(await this.running(job, 4));
    const pods = await this.runningPodsOf(job);
    const { cube, host } = this.placeIn(job);
    this.screen.event('demo', `breaks a link of ${host}`);
    await this.outages.breakLink(host);
    await this.stage.observe(
      'the Slice is repaired',
      () => conditionOf(this.history.workloadOf(job), 'TPUSliceRepair')?.reason === 'Repaired',
    );
    const spare = cubesOf(await this.running(job, 4)).find((id) => !before.includes(id));
    const kept = (await this.runningPodsOf(job)).filter((uid) => pods.includes(uid)).length;
    confirm(spare && this.history.evictionsOf(job).length === 0, 'the job moved with no eviction');
    confirm(kept === (pods.length * 3) / 4, 'only the pods of the failed Slice were replaced');
    this.screen.observed(
      `Repair: one replica moved from ${cube} to ${spare}, and the other ${kept} pods kept running.`,
    );
  }

  /** The cube of the job's second Slice, and one of its hosts. */
  private placeIn(job: JobId): { cube: string; host: string } {
    const [, cube] = cubesOf(this.history.slicesOf(job)) as [string, string];
    return { cube, host: this.stage.fleet.cubes.find(({ id }) => id === cube)!.nodes[0]! };
  }

  /** Resolves to their UIDs. */
  private async runningPodsOf(job: JobId): Promise<string[]> {
    const name = this.history.workloadOf(job)?.metadata.name;
    const pods = await listAll(this.api, PODS, {
      fieldSelector: 'status.phase=Running',
      metadataOnly: true,
    });
    return pods
      .filter(({ metadata }) => metadata.annotations?.[KUEUE.workload] === name)
      .map(({ metadata }) => metadata.uid);
  }

  /** Resolves to the job's Slices, once it is admitted on them and its pods run. */
  private running(job: JobId, count: number): Promise<Slice[]> {
    return this.stage.observe(`${job.name} runs`, async () => {
      const [workload, slices] = [this.history.workloadOf(job), this.history.slicesOf(job)];
      const ready = workload?.status?.admissionChecks?.[0]?.state === 'Ready';
      const formed = slices.length === count && slices.every((slice) => holds(slice, 'Ready'));
      if (!ready || !formed || !holds(workload, 'Admitted')) return undefined;
      const own = await this.runningPodsOf(job);
      return own.length === workload.spec.podSets[0]!.count ? slices : undefined;
    });
  }
}

function confirm(fact: unknown, what: string): asserts fact {
  if (!fact) throw new SetupError(`the demo did not observe that ${what}.`);
}

function cubesOf(slices: Slice[]): string[] {
  return slices.flatMap(({ spec }) => spec.partitionIds);
}
