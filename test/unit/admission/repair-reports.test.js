import { expect, test } from '@jest/globals';
import { reportRepairs } from '../../../src/admission/apply/repair-reports.js';
import { controllerMetrics } from '../../../src/admission/metrics/controller.js';
import { Instruments } from '../../../src/runtime/instruments.js';
import { NOW, SECOND, World } from './world.js';

/** Stores each of these states of one repair in turn. `null` stands for no record. */
async function reported(...states) {
  const instruments = new Instruments();
  const observer = controllerMetrics(instruments, () => false);
  const context = { clock: { now: () => NOW }, log: { info() {} }, observer };
  const events = [];
  const record = (_workload, reason) => events.push(reason);
  const workloads = [null, ...states].map((state) => {
    const world = new World();
    world.running([world.a]);
    if (state) world.repair(world.a, { agoMs: 40 * SECOND, ...state });
    return world.job;
  });
  for (const [at, after] of workloads.slice(1).entries())
    reportRepairs(workloads[at], after, context, { warn: record, note: record });
  const lines = (await instruments.registry.metrics()).split('\n');
  const counted = lines.filter((line) =>
    /^slicegate_repair(s_total|_steps_total|_duration_seconds_sum).* [1-9]/.test(line),
  );
  return { events, counted };
}

test('each step and the end of a repair are told once', async () => {
  const forming = { step: 'Forming' };
  expect(
    await reported(
      { step: 'Dismantling' },
      forming,
      { ...forming, awaitedPods: 4 },
      { ...forming, endedAt: NOW },
      null,
    ),
  ).toEqual({
    events: ['SliceRepairStarted', 'SliceRepairStep', 'SliceRepaired'],
    counted: [
      'slicegate_repair_steps_total{step="Dismantling"} 1',
      'slicegate_repair_steps_total{step="Forming"} 1',
      'slicegate_repairs_total{outcome="repaired"} 1',
      'slicegate_repair_duration_seconds_sum{outcome="repaired"} 40',
    ],
  });
});

test('a repair whose record goes before its end counts as an eviction', async () => {
  expect((await reported({}, null)).counted).toContain(
    'slicegate_repairs_total{outcome="evicted"} 1',
  );
});

test("a finished replica's restart is no repair", async () => {
  expect(await reported({ isRestart: true }, null)).toEqual({ events: [], counted: [] });
});
