import { setTimeout } from 'node:timers/promises';
import { PODS } from '../src/sandbox/kinds.js';
import { nodesOfSlice } from '../test/stack/harness/judge.js';
import { neighbour } from './jobs.js';
import { MAINTENANCE, stateOf } from './judge.js';
import { HABITS, SECONDS } from './world.js';

export const sleep = (seconds) => setTimeout(seconds * 1000);

/** Each breaks one host, and resolves to its outage. */
const BREAKS = {
  host: ({ outages, plan }, host) => outages.killHost(host, { peers: plan.peers }),

  async link({ outages, plan, stack: { kubelet } }, host, pods) {
    const outage = await outages.breakLink(host);
    if (plan.peers === 'crash' && pods.length > 0) await kubelet.crash(pods);
    return outage;
  },

  /** GKE marks the Node and stops its pod. Once that has had its grace, the host goes out of use. */
  async maintenance({ outages, plan, api, stack: { nodes } }, host, pods) {
    const taint = { key: 'cloud.google.com/impending-node-termination', effect: 'NoSchedule' };
    await nodes.label([host], { [MAINTENANCE]: 'ONGOING' });
    await nodes.taint([host], taint);
    await api.remove(PODS, pods.find(({ spec }) => spec.nodeName === host).metadata);
    await sleep(HABITS[plan.job.habit].grace);
    return outages.breakLink(host);
  },
};

/** What a fault does besides its plan's `breaks`. `replicas` are those that trained before it. */
const SCRIPTS = {
  async 'during a recovery'(site, replicas) {
    const spare = await firstSpareToForm(site, replicas);
    if (!spare) return;
    await sleep(site.plan.secondAfter);
    await breakReplica(site, 'link', { hosts: spare.hosts, pods: [] });
  },

  async 'never forms'(site, replicas) {
    const spare = await firstSpareToForm(site, replicas);
    if (!spare) return;
    site.stack.gke.failForming(spare.id);
    for (const host of spare.hosts) site.broken.add(host);
    site.note(`no Slice will ever form on ${spare.id}`);
  },

  async preemption(site) {
    site.note('an urgent job arrives');
    const urgent = await site.submit(neighbour('urgent', site.plan.urgentShape, 'urgent'));
    if (!(await site.until(() => urgent.wholeSince))) {
      site.findings.push({ kind: 'stuck', text: 'the urgent job did not train' });
      return;
    }
    site.note('the urgent job trains, and ends');
    await site.stack.kubelet.finish(urgent.training[0].pods);
  },

  async 'fleet-wide blip'(site, replicas) {
    const { gke } = site.stack;
    const reason = 'MMIGHealthProbeFailed';
    site.note(`GKE cannot probe any Slice, and reports Ready=${site.plan.status}`);
    for (const { slice } of replicas)
      await gke.setState(slice.metadata.name, reason, 'rate limit exceeded', site.plan.status);
    await sleep(SECONDS.blip);
    for (const slice of site.objects.slices)
      if (stateOf(slice) === reason) await gke.setState(slice.metadata.name, 'ACTIVE');
  },

  async 'fleet-wide failure'(site, replicas) {
    site.note('every Slice fails, though no hardware is broken');
    await Promise.all(replicas.map(({ slice }) => site.stack.gke.failSlice(slice.metadata.name)));
  },
};

/** Plays the site's fault. Resolves once its last sign has been shown. */
export function strike(site, replicas) {
  const { fault, breaks } = site.plan;
  return Promise.all([
    ...breaks.map((how, index) => breakReplica(site, how, replicas[index])),
    SCRIPTS[fault]?.(site, replicas),
  ]);
}

async function breakReplica(site, how, { hosts, pods }) {
  const host = hosts.toSorted()[site.plan.host % hosts.length];
  site.broken.add(host);
  site.note(`${how} fault on ${host}`);
  const away = site.plan.spares === 0 && sleep(SECONDS.mend);
  const outage = await BREAKS[how](site, host, pods);
  await outage.shown;
  if (!away) return;
  await away;
  await outage.end();
  site.broken.delete(host);
  site.note(`${host} is mended`);
}

function firstSpareToForm(site, replicas) {
  const own = replicas.map(({ slice }) => slice.spec.partitionIds[0]);
  return site.until(() => {
    const { slices, nodes } = site.objects;
    const slice = slices.find(
      (it) => stateOf(it) === 'ACTIVATING' && !own.includes(it.spec.partitionIds[0]),
    );
    return slice && { id: slice.spec.partitionIds[0], hosts: nodesOfSlice(slice, nodes) };
  });
}
