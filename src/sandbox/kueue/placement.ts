import type { PodSet } from './types.js';

/** A Node that suits the pod set. */
export interface Candidate {
  /** Its value at each level of the Topology. The last is its hostname. */
  path: string[];
  /** How many more of these pods it has room for. */
  room: number;
  preference: number;
}

interface Domain {
  name: string;
  /** Below the level of the pod set's runs this counts pods, and from there up whole runs only. */
  room: number;
  preference: number;
  children: Domain[];
}

/**
 * Each pod's host, in rank order, or undefined when they do not fit. As in Kueue, the most
 * preferred domain wins, then the tightest fit, then the first by name.
 */
export function place(
  podSet: PodSet,
  levels: string[],
  candidates: Candidate[],
): string[] | undefined {
  const { count = 1, topologyRequest: request = {} } = podSet;
  const depthOf = (level?: string): number => levels.indexOf(level ?? '') + 1;
  const named = [request.required, request.preferred, request.podSetSliceRequiredTopology];
  if (named.some((level) => level && !levels.includes(level))) return undefined;
  const run = {
    depth: depthOf(request.podSetSliceRequiredTopology),
    size: request.podSetSliceSize || 1,
  };

  const domainsAt = Array.from({ length: levels.length + 1 }, (): Domain[] => []);
  const build = (name: string, nodes: Candidate[], depth: number): Domain => {
    const names = depth < levels.length ? [...new Set(nodes.map(({ path }) => path[depth]!))] : [];
    const children = names.sort().map((child) =>
      build(
        child,
        nodes.filter(({ path }) => path[depth] === child),
        depth + 1,
      ),
    );
    const parts = (children.length > 0 ? children : nodes).filter((part) => part.room > 0);
    let room = parts.reduce((sum, part) => sum + part.room, 0);
    if (depth === run.depth) room -= room % run.size;
    const preference = parts.reduce((sum, part) => sum + part.preference, 0);
    const domain = { name, room, preference, children };
    domainsAt[depth]!.push(domain);
    return domain;
  };
  build('', candidates, 0);

  // A preferred level is given up one step at a time, and a required one never.
  const lowest = depthOf(request.required ?? request.preferred);
  for (let depth = lowest; depth >= (request.required ? lowest : 0); depth--) {
    const domain = bestFor(
      domainsAt[depth]!.filter(({ room }) => room >= count),
      count,
    );
    if (domain) return take(domain, count);
  }
  return undefined;
}

/** Of the most preferred, the smallest that holds all the pods, or else the largest. */
function bestFor(domains: Domain[], pods: number): Domain | undefined {
  const usable = domains.filter(({ room }) => room > 0);
  const top = Math.max(...usable.map(({ preference }) => preference));
  const preferred = usable.filter(({ preference }) => preference === top);
  const ample = preferred.filter(({ room }) => room >= pods).sort((a, b) => a.room - b.room);
  return ample[0] ?? preferred.sort((a, b) => b.room - a.room)[0];
}

function take(domain: Domain, pods: number): string[] {
  if (domain.children.length === 0) return Array<string>(pods).fill(domain.name);
  const shares = new Map<Domain, number>();
  for (let left = pods; left > 0;) {
    const child = bestFor(
      domain.children.filter((other) => !shares.has(other)),
      left,
    )!;
    shares.set(child, Math.min(child.room, left));
    left -= shares.get(child)!;
  }
  return domain.children.flatMap((child) =>
    shares.has(child) ? take(child, shares.get(child)!) : [],
  );
}
