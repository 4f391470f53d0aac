import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import {
  assignedHostnames,
  domainsOf,
  withHostsReplaced,
} from '../../../src/workload/assignment.js';
import { readDemands, placementsOf } from '../../../src/workload/demands.js';
import { trimWorkload } from '../../../src/workload/trim.js';
import { assignment, podSet } from '../../support/workloads.js';

const placed = (set, podSetAssignment) => ({
  metadata: { name: 'job', namespace: 'default' },
  spec: { podSets: [set] },
  status: { admission: { podSetAssignments: [podSetAssignment] } },
});

test("chunks are decoded in Kueue's order, at the hostname level", () => {
  const block = { universal: 'block' };
  const slices = [
    {
      domainCount: 3,
      valuesPerLevel: [
        block,
        { individual: { prefix: 'n9', suffix: '-z', roots: ['5', '', '1'] } },
      ],
      podCounts: { individual: [2, 1, 1] },
    },
    { domainCount: 1, valuesPerLevel: [block, { universal: 'a' }], podCounts: { universal: 3 } },
  ];
  const set = podSet({ count: 7 });
  const workload = trimWorkload(
    placed(set, {
      name: 'main',
      topologyAssignment: { levels: ['block', 'kubernetes.io/hostname'], slices },
    }),
  );
  expect(domainsOf(workload, set).domains).toEqual([
    { hostname: 'n95-z', pods: 2 },
    { hostname: 'n9-z', pods: 1 },
    { hostname: 'n91-z', pods: 1 },
    { hostname: 'a', pods: 3 },
  ]);
});

test('each run has the chips of one Slice, and together they keep the order of ranks', () => {
  const podsOnHosts = fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 1, maxLength: 30 });
  const property = fc.property(podsOnHosts, (counts) => {
    const hosts = counts.flatMap((pods, at) => Array(pods).fill(`host-${at}`));
    const whole = hosts.slice(0, hosts.length - (hosts.length % 4));
    fc.pre(whole.length > 0);
    const workload = placed(
      podSet({ shape: '2x2x2', tpus: 2, count: whole.length }),
      assignment('main', whole),
    );
    const { placements } = placementsOf(workload, readDemands(workload, {}).demands[0]);
    expect(
      placements.map((placement) => placement.reduce((sum, { chips }) => sum + chips, 0)),
    ).toEqual(Array(whole.length / 4).fill(8));
    expect(
      placements.flat().flatMap(({ hostname, chips }) => Array(chips / 2).fill(hostname)),
    ).toEqual(whole);
  });
  fc.assert(property, { seed: 1 });
});

test('no value in any field of a pod set or an assignment makes reading it throw', () => {
  const sound = placed(
    podSet({ shape: '2x2x1', nodeSelector: { a: 'b' }, subGroupCount: 1 }),
    assignment('main', ['host']),
  );
  const pathsIn = (value, path) => [
    path,
    ...(typeof value === 'object'
      ? Object.keys(value).flatMap((key) => pathsIn(value[key], [...path, key]))
      : []),
  ];
  const paths = [...pathsIn(sound.spec, ['spec']), ...pathsIn(sound.status, ['status'])];
  let malformed = 0;
  for (const path of paths) {
    for (const value of [null, undefined, -1, 0.5, 1e15, '', 'text', true, [], [null], {}]) {
      const broken = JSON.parse(JSON.stringify(sound));
      path.slice(0, -1).reduce((parent, key) => parent[key], broken)[path.at(-1)] = value;
      const workload = trimWorkload(broken);
      assignedHostnames(workload);
      for (const demand of readDemands(workload, { shapeFromSelector: true }).demands)
        placementsOf(workload, demand);
      malformed += Number(workload.malformed !== undefined);
    }
  }
  expect(malformed).toBeGreaterThan(paths.length);
});

test('replaced hosts keep their ranks and pod counts, and other chunks stay as they are', () => {
  const untouched = {
    domainCount: 1,
    valuesPerLevel: [{ universal: 'z' }],
    podCounts: { universal: 1 },
  };
  const changed = {
    domainCount: 3,
    valuesPerLevel: [{ individual: { prefix: 'n', suffix: '-x', roots: ['3', '1', '2'] } }],
    podCounts: { individual: [1, 2, 1] },
  };
  const set = podSet({ count: 5 });
  const topologyAssignment = { levels: ['kubernetes.io/hostname'], slices: [changed, untouched] };
  const before = placed(set, { name: 'main', topologyAssignment });
  const copy = structuredClone(before);

  const after = withHostsReplaced(before, [set], new Map([['n1-x', 'spare']]));
  expect(domainsOf(after, set).domains).toEqual([
    { hostname: 'n3-x', pods: 1 },
    { hostname: 'spare', pods: 2 },
    { hostname: 'n2-x', pods: 1 },
    { hostname: 'z', pods: 1 },
  ]);
  expect(after.status.admission.podSetAssignments[0].topologyAssignment.slices[1]).toBe(untouched);
  expect(before).toEqual(copy);
});

test('a rewritten assignment reads back as written, even if one hostname begins another', () => {
  const hostnames = fc.uniqueArray(fc.stringMatching(/^[ab]{1,4}$/), {
    minLength: 2,
    maxLength: 8,
  });
  const property = fc.property(hostnames, fc.nat(), ([spare, ...hosts], pick) => {
    const at = pick % hosts.length;
    const set = podSet({ count: hosts.length });
    const before = placed(set, assignment('main', hosts));
    const after = withHostsReplaced(before, [set], new Map([[hosts[at], spare]]));
    expect(assignedHostnames(after)).toEqual(hosts.with(at, spare));
  });
  fc.assert(property, { seed: 1 });
});
