import * as z from 'zod/mini';
import type { Container, PodTemplate } from '../../workload/pod-template.js';
import { annotationPath, type Fields, fieldName, type Path, quoted, valueAt } from './fields.js';
import { error, type Finding } from '../findings.js';

const MAP = 'a map';
const LIST = 'a list';
const TEXT = 'a string; put it in quotes';
const COUNT = 'a whole number, 0 or more, without quotes';

/** Null is missing, as in Kubernetes. */
function optional<T>(type: z.ZodMiniType<T>): z.ZodMiniType<T | undefined> {
  return z.optional(
    z.pipe(
      z.nullable(type),
      z.transform((value) => value ?? undefined),
    ),
  );
}

function mapOf<T>(type: z.ZodMiniType<T>): z.ZodMiniType<Record<string, T> | undefined> {
  const withoutNulls = (map: Record<string, T | null>): Record<string, T> =>
    Object.fromEntries(
      Object.entries(map).filter((entry): entry is [string, T] => entry[1] !== null),
    );
  return optional(z.pipe(z.record(z.string(), z.nullable(type), MAP), z.transform(withoutNulls)));
}

function listOf<T>(type: z.ZodMiniType<T>): z.ZodMiniType<T[] | undefined> {
  return optional(z.array(type, LIST));
}

const text = z.string(TEXT);
const count = z.int32(COUNT).check(z.gte(0, COUNT));
const quantities = mapOf(z.union([z.string(), z.number()], 'a quantity, such as 4'));
const resources = z.object({ limits: quantities, requests: quantities }, MAP);
const containers = listOf(
  z.object({ restartPolicy: optional(text), resources: optional(resources) }, MAP),
);
const requirements = listOf(z.object({ key: text, operator: text, values: listOf(text) }, MAP));
const term = z.object({ matchExpressions: requirements, matchFields: requirements }, MAP);
const nodeAffinity = z.object(
  {
    requiredDuringSchedulingIgnoredDuringExecution: optional(
      z.object({ nodeSelectorTerms: listOf(term) }, MAP),
    ),
    preferredDuringSchedulingIgnoredDuringExecution: listOf(
      z.object({ weight: count, preference: term }, MAP),
    ),
  },
  MAP,
);
const podSpec = z.object(
  {
    containers,
    initContainers: containers,
    nodeSelector: mapOf(text),
    affinity: optional(z.object({ nodeAffinity: optional(nodeAffinity) }, MAP)),
    tolerations: listOf(z.object({ key: optional(text), value: optional(text) }, MAP)),
    resourceClaims: listOf(z.object({ name: text }, MAP)),
  },
  MAP,
);
const metadata = optional(z.object({ labels: mapOf(text), annotations: mapOf(text) }, MAP));
const podTemplate = z.object({ metadata, spec: podSpec }, MAP);
const partialTemplate = z.object({ metadata, spec: optional(podSpec) }, MAP);
const optionalResources = optional(resources);
const optionalCount = optional(count);
const anyList = listOf(z.unknown());

/**
 * Typed reads of an object that nothing has validated: mutating webhooks run before the API server
 * checks a custom resource, and `check` has no API server. A field of the wrong type becomes a
 * finding and reads as undefined, so that the other fields can still be judged.
 */
export class Reader {
  readonly findings: Finding[] = [];

  constructor(readonly object: Fields) {}

  has(path: Path): boolean {
    return valueAt(this.object, path) !== undefined;
  }

  metadata(): PodTemplate['metadata'] {
    return this.read(['metadata'], metadata);
  }

  /** A copy with only the fields that we read, and no nulls. */
  template(path: Path): PodTemplate | undefined {
    return this.read(path, podTemplate);
  }

  /** Like `template`, for one that may lack its `spec`. */
  partialTemplate(path: Path): PodTemplate | undefined {
    return this.read(path, partialTemplate);
  }

  resources(path: Path): Container['resources'] {
    return this.read(path, optionalResources);
  }

  /** Where an annotation that belongs on the template at `path` is on an object around it. */
  annotationAbove(path: Path, key: string): Path | undefined {
    return path
      .map((_, length) => annotationPath(path.slice(0, length), key))
      .find((above) => this.has(above));
  }

  count(path: Path, whenMissing?: number): number | undefined {
    return this.has(path) ? this.read(path, optionalCount) : whenMissing;
  }

  /** The path of each item of a list. */
  items(path: Path): Path[] {
    return this.values(path).map((_, index) => [...path, index]);
  }

  /** The items of a list, of whatever type. */
  values(path: Path): unknown[] {
    return this.read(path, anyList) ?? [];
  }

  name(path: Path): string {
    const name = valueAt(this.object, path);
    return typeof name === 'string' ? name : fieldName(path.slice(0, -1));
  }

  private read<T>(path: Path, type: z.ZodMiniType<T>): T | undefined {
    const result = type.safeParse(valueAt(this.object, path));
    for (const issue of result.error?.issues ?? []) {
      const at = [...path, ...(issue.path as Path)];
      const found = valueAt(this.object, at);
      const message =
        found === undefined
          ? `${fieldName(at)} is missing; add it`
          : `${fieldName(at)} is ${quoted(found)} and must be ${issue.message}`;
      this.findings.push(error(at, message));
    }
    return result.data;
  }
}
