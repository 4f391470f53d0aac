import { describe, expect, test } from '@jest/globals';
import { NODES } from '../../../src/kube/resources.js';
import { PODS } from '../../../src/sandbox/kinds.js';
import { createSlice, follow, slicegate, userWho } from '../../support/operator.js';
import { deferred } from '../../support/paused-clock.js';
import { startCommand } from '../../support/running-command.js';
import { CUT, startTap } from '../../support/tap.js';
import { until } from '../../support/until.js';
import { podSet } from '../../support/workloads.js';

/** The cases of `cubes test`, for a file whose `scene` has a GKE that can label Nodes. */
export function describeCubeTest(scene) {
  const run = (cube, flags = [], options = {}) =>
    slicegate(scene.cluster, ['cubes', 'test', cube.id, ...flags], options);
  const heldBy = ({ assumptions }) => Object.fromEntries(assumptions.map((it) => [it.id, it.held]));
  const slicesOn = async ({ id }) => {
    await scene.gke.slices.catchUp();
    return scene.gke.slices.list().filter(({ spec }) => spec.partitionIds.includes(id));
  };
  /** The reason of each Node's hold, where it has the taint. */
  const holdsOn = async ({ nodes }) =>
    (await Promise.all(nodes.map((name) => scene.api.get(NODES, { name }))))
      .filter(({ spec }) => spec.taints.some(({ key }) => key === 'slicegate.dev/held'))
      .map(({ metadata }) => metadata.annotations['slicegate.dev/held']);
  const isAsItWas = async (cube) =>
    expect([await slicesOn(cube), await holdsOn(cube)]).toEqual([[], []]);
  const labelling = () => {
    scene.gke.options.labelNodes = true;
    scene.during(() => (scene.gke.options.labelNodes = false));
  };

  describe('cubes test', () => {
    test('holds a cube while a Slice forms on it, and the controller leaves that alone', async () => {
      labelling();
      const [cube] = await scene.cubes(1, { real: true });
      const proceed = scene.during(scene.gke.holdForming(cube.id));
      const command = startCommand(scene.cluster, ['cubes', 'test', cube.id, '-o=json']);
      await command.says(/is ACTIVATING/);
      expect(await holdsOn(cube)).toHaveLength(16);
      await scene.quiesce();
      proceed();
      const { code, json } = await command.ended();
      const number = expect.any(Number);
      expect([code, json]).toMatchObject([
        0,
        { result: 'passed', seconds: { form: number, labels: number, dismantle: number } },
      ]);
      expect(json.assumptions.filter(({ held }) => !held)).toEqual([]);
      await isAsItWas(cube);
    });

    test("exits with 1 for a cube that fails, with no controller, and keeps an operator's hold", async () => {
      const [broken, unlabelled] = await scene.cubes(2);
      scene.during(scene.gke.failForming(broken.id, { message: 'a bad link' }));
      for (const { id } of [broken, unlabelled])
        await slicegate(scene.cluster, ['cubes', 'hold', id, '--reason=new optics']);
      // A step's timeout runs from the answer to its write, so that answer waits until GKE is done.
      const tap = await startTap(scene.cluster);
      tap.interceptAnswers(async ({ method, kind, name, body }) => {
        if (kind !== 'slices') return;
        if (method === 'POST') await scene.untilActive(body.metadata.name);
        if (method === 'DELETE') await scene.untilGone(name);
      });
      await scene.restart(scene.args, async () => {
        const [failed, bare] = await Promise.all([
          run(broken),
          run(unlabelled, ['--timeout=3s', '-o=json'], { kubeconfig: tap.kubeconfig }),
        ]);
        expect([failed.code, bare.code]).toEqual([1, 1]);
        expect(failed.flat).toMatch(/ failed\..* Not held .* it is FAILED \(a bad link\)/);
        expect(heldBy(bare.json)).toMatchObject({ forms: true, labels: false, dismantles: true });
      });
      expect([await slicesOn(broken), await holdsOn(broken)]).toEqual([[], ['new optics']]);
    });

    test('cleans up on Ctrl-C, and keeps the hold for as long as its Slice stays', async () => {
      const [cube, stuck] = await scene.cubes(2);
      for (const { id } of [cube, stuck]) scene.during(scene.gke.holdForming(id));
      const letGo = scene.during(scene.gke.holdDraining(stuck.id));
      // Only GKE's finalizer keeps a deleted Slice, and it may take longer than the timeout to come.
      const tap = await startTap(scene.cluster);
      tap.intercept(async ({ method, name }) => {
        if (method === 'DELETE')
          await until(
            'it has a finalizer',
            async () => (await scene.slice(name)).metadata.finalizers,
          );
      });
      const timedOut = run(stuck, ['--timeout=1s'], { kubeconfig: tap.kubeconfig });
      const command = startCommand(scene.cluster, ['cubes', 'test', cube.id]);
      await command.says(/is ACTIVATING/);
      expect(await command.interrupt()).toMatchObject({
        code: 1,
        stdout: expect.stringContaining('was interrupted'),
      });
      await isAsItWas(cube);

      const { code, stdout } = await timedOut;
      expect([code, (await holdsOn(stuck)).length]).toEqual([1, 1]);
      expect(stdout).toContain(`slicegate cubes release ${stuck.id}`);
      const [deletion] = stdout.match(/kubectl delete slice \S+/);
      await follow(scene.cluster, [`${deletion} --wait=false`]);
      letGo();
    });

    /** Resolves once the Slice is forming, which it does until `proceed` is called. */
    async function begin(cube, kubeconfig) {
      labelling();
      const proceed = scene.during(scene.gke.holdForming(cube.id));
      const args = ['cubes', 'test', cube.id, '-o=json'];
      const command = startCommand(scene.cluster, args, kubeconfig);
      await command.says(/is ACTIVATING/);
      return () => (proceed(), command.ended());
    }

    test('of two at once on a cube, one is refused and leaves the hold of the other', async () => {
      const [cube] = await scene.cubes(1, { real: true });
      const tap = await startTap(scene.cluster);
      // The second has found the cube free, and is about to hold it when the first does.
      const { promise, resolve } = deferred();
      tap.intercept(({ method }) => (method === 'PATCH' ? promise : undefined));
      const second = run(cube, [], { kubeconfig: tap.kubeconfig });
      await until('it would hold', () => tap.requests.some(({ method }) => method === 'PATCH'));
      const finish = await begin(cube);
      resolve();
      const refused = await Promise.all([second, run(cube)]);
      expect(await holdsOn(cube)).toHaveLength(16);
      for (const { code, flat, stderr } of refused)
        expect([code, flat + stderr]).toEqual([1, expect.stringContaining('another test')]);
      expect((await finish()).code).toBe(0);
      await isAsItWas(cube);
    });

    test('cleans up through requests that fail', async () => {
      const [cube] = await scene.cubes();
      const tap = await startTap(scene.cluster);
      const finish = await begin(cube, tap.kubeconfig);
      const tried = new Set();
      tap.intercept(({ method, kind }) => {
        if (method === 'WATCH' || tried.has(method + kind)) return undefined;
        tried.add(method + kind);
        return method === 'GET' ? { kind: 'Status', code: 500, message: 'no etcd' } : CUT;
      });
      expect(await finish()).toMatchObject({ code: 0, json: { result: 'passed', leftBehind: [] } });
      expect([...tried]).toEqual(expect.arrayContaining(['DELETEslices', 'PATCHnodes']));
      await isAsItWas(cube);
    });

    test('fails a cube whose host dies during the test', async () => {
      const [cube] = await scene.cubes();
      const finish = await begin(cube);
      await scene.patchNode(cube, { status: { conditions: [{ type: 'Ready', status: 'False' }] } });
      const { code, json } = await finish();
      expect([code, json.result, heldBy(json).whole]).toEqual([1, 'failed', false]);
    });

    test('ends its hold on a Node that was made again meanwhile', async () => {
      const [cube] = await scene.cubes(1, { real: true });
      const [name] = cube.nodes;
      const { metadata, spec, status } = await scene.api.get(NODES, { name });
      const finish = await begin(cube);
      await scene.quiesce();
      await scene.api.remove(NODES, { name });
      await scene.api.create(NODES, { metadata: { name, labels: metadata.labels }, spec, status });
      const isTainted = async () =>
        (await scene.api.get(NODES, { name })).spec.taints.some(({ key }) => /slicegate/.test(key));
      await until('the controller holds the new Node', isTainted);
      await finish();
      expect(await isTainted()).toBe(false);
      await isAsItWas(cube);
    });

    test('refuses a cube that is in use, or that it cannot see to be free', async () => {
      const [placed, sliced, busy, hidden] = await scene.cubes(4);
      await (await scene.job({}, { checks: [] })).reserve(placed.nodes);
      await createSlice(scene.cluster, 'by-hand', sliced);
      const spec = { ...podSet({}).template.spec, nodeName: busy.nodes[0] };
      await scene.api.create(PODS, { metadata: { namespace: 'default', name: 'unqueued' }, spec });
      const kubeconfig = await userWho(scene.cluster, ['*'], ['nodes', 'slices', 'workloads']);
      const results = await Promise.all([
        ...[placed, sliced, busy].map((cube) => run(cube)),
        run(hidden, [], { kubeconfig }),
      ]);
      expect(results.map(({ code, stderr }) => `${code} ${stderr}`)).toEqual(
        [
          /Workload default\/job-/,
          /Slice by-hand/,
          /pod default\/unqueued/,
          /may not list pods/,
        ].map((cause) => expect.stringMatching(`^1 slicegate: .*${cause.source}`)),
      );
      for (const cube of [placed, busy, hidden]) await isAsItWas(cube);
    });
  });
}
