// The CEL expressions by which the API server decides whether to call a webhook. The webhooks fail
// closed, so whatever these match depends on slicegate. Custom resources are not yet validated when
// they run, so any field may be missing.
import { ACCELERATOR_LABEL, TOPOLOGY_LABEL } from '../../node/labels.js';
import { ACCELERATOR } from '../../slice/shape.js';
import { TPU_RESOURCE } from '../../node/resources.js';
import { SHAPE_ANNOTATION } from '../../workload/request.js';
import { CARRIED_ANNOTATIONS } from '../edits/additions.js';
import { annotationPath, type Path } from '../job/fields.js';
import {
  ADMITTED_WORKLOAD,
  QUEUE_LABEL,
  REQUIRED_TOPOLOGY,
  RUN_SIZE,
  SKIP_GKE_CHECK,
  SUSPENDING_PARENT,
} from '../keys.js';
import type { JobKind } from '../kinds.js';
import { outlineOf } from './outline.js';

export interface MatchCondition {
  name: string;
  expression: string;
}

/** An optional value, for a path that crosses no list. */
function field(root: string, path: Path): string {
  return root + path.map((key) => (/^\w+$/.test(`${key}`) ? `.?${key}` : `[?'${key}']`)).join('');
}

function has(root: string, path: Path): string {
  return `${field(root, path)}.hasValue()`;
}

/** A list of the values at a path that crosses one list at most. */
function valuesAt(root: string, path: Path, whenMissing: string): string {
  const list = path.indexOf(0);
  const value = (from: string, rest: Path): string =>
    rest.length > 0 ? `${field(from, rest)}.orValue(${whenMissing})` : from;
  if (list < 0) return `[${value(root, path)}]`;
  const items = `${field(root, path.slice(0, list))}.orValue([])`;
  return `${items}\n  .map(item, ${value('item', path.slice(list + 1))})`;
}

function templateList(root: string, paths: Path[]): string {
  const lists = paths.map((path) => valuesAt(root, path, '{}'));
  return lists.length > 1 ? `(${lists.join('\n  + ')})` : lists[0]!;
}

/** Applies a CEL macro to each `template` of a job. Lists in lists stay nested, as CEL cannot join them. */
function overTemplates(kind: JobKind, root: string, macro: 'exists' | 'map', body: string): string {
  const { templates } = outlineOf(kind);
  const path = templates[0]!;
  const outer = path.indexOf(0);
  const call = `\n.${macro}(template,\n  ${body.replaceAll('\n', '\n  ')})`;
  if (outer === path.lastIndexOf(0)) return templateList(root, templates) + call;
  const inner = templateList('outer', [path.slice(outer + 1)]);
  return `${field(root, path.slice(0, outer))}.orValue([]).${macro}(outer,\n${inner}${call})`;
}

const annotation = (key: string): string => field('template', annotationPath([], key));
const annotated = (key: string): string => `${annotation(key)}.hasValue()`;
const selector = (label: string): string => field('template', ['spec', 'nodeSelector', label]);

const NAMES_SHAPE = annotated(SHAPE_ANNOTATION);
const HAS_TPUS = `['containers', 'initContainers'].exists(field,
  type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
    ['limits', 'requests'].exists(part,
      !(container.?resources[?part][?'${TPU_RESOURCE}'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))`;
const CLAIMS_TPUS = `${has('template', ['spec', 'resourceClaims'])}\n  && ${NAMES_SHAPE}`;
const OUR_ACCELERATOR = `string(${selector(ACCELERATOR_LABEL)}.orValue('${ACCELERATOR}'))
  .trim().lowerAscii() == '${ACCELERATOR}'`;

export function usesTpus(kind: JobKind): MatchCondition {
  const tpus = outlineOf(kind).isPartial ? NAMES_SHAPE : `(${HAS_TPUS}\n|| ${CLAIMS_TPUS})`;
  const expression = overTemplates(kind, 'object', 'exists', `${tpus}\n&& ${OUR_ACCELERATOR}`);
  return { name: 'uses-tpus', expression };
}

/** The counterpart of `isChildOfQueuedJob`. */
export function isNoChild(kind: JobKind): MatchCondition {
  const admitted = overTemplates(kind, 'object', 'exists', annotated(ADMITTED_WORKLOAD));
  return {
    name: 'is-no-child-of-a-queued-job',
    expression: `!${has('object', annotationPath([], SUSPENDING_PARENT))}
&& !(has(object.metadata.ownerReferences) && ${admitted})`,
  };
}

/** What we read or write in a template, and nothing that Kueue edits when it starts or stops a job. */
const TEMPLATE_SUMMARY = `${NAMES_SHAPE}, [
  dyn(['${CARRIED_ANNOTATIONS.join("', '")}',
    '${REQUIRED_TOPOLOGY}', '${RUN_SIZE}']
    .map(key, template.metadata.annotations[?key])),
  dyn(template.?spec.?affinity.orValue({})),
  dyn(${annotated(REQUIRED_TOPOLOGY)}
    && ${selector(ACCELERATOR_LABEL)}.hasValue()),
  dyn(template.?spec.?tolerations.orValue([])
    .exists(each, each.?key.orValue('') == '${SHAPE_ANNOTATION}')),
  dyn(template.?spec.?containers.orValue([])
    .map(each, each.?resources.?requests.?cpu.hasValue())),
  dyn(template.?spec.?containers.orValue([])
    .map(each, string(each.?resources.?limits[?'${TPU_RESOURCE}'].orValue(dyn(0)))))]`;

function differs(summary: string): string {
  return `[[oldObject, object].map(job, ${summary})].exists(pair, pair[0] != pair[1])`;
}

/**
 * An update reaches us only if it queues the job, or changes or drops something that we judge or
 * add. So a job can be suspended, resumed, scaled to 0, finished and deleted while we are down.
 */
export function isNewOrChanged(kind: JobKind): MatchCondition {
  const { sizes, settings } = outlineOf(kind);
  const counts = [
    ...sizes.map((path) =>
      path.includes(0)
        ? differs(valuesAt('job', path, 'dyn(1)'))
        : `${differs(field('job', path))}\n  && ${field('object', path)}.orValue(dyn(1)) != 0`,
    ),
    ...settings.map((path) => differs(valuesAt('job', path, 'dyn(0)'))),
  ];
  const namesShape = overTemplates(kind, 'object', 'exists', NAMES_SHAPE);
  const causes = [
    "request.operation == 'CREATE'",
    ...(kind.isRuntime ? [] : [`!${has('oldObject', ['metadata', 'labels', QUEUE_LABEL])}`]),
    differs(overTemplates(kind, 'job', 'map', TEMPLATE_SUMMARY)),
    ...(counts.length > 0 ? [`${namesShape}\n&& (${counts.join('\n|| ')})`] : []),
  ];
  return { name: 'is-new-or-changed', expression: causes.join('\n|| ') };
}

/** LeaderWorkerSet's server-side apply would drop the selector that was added on create. */
export function lacksTopologySelector(): MatchCondition {
  const path = ['spec', 'template', 'spec', 'nodeSelector', TOPOLOGY_LABEL];
  return {
    name: 'lacks-topology-selector',
    expression: `!${has('object', path)}
&& (request.operation == 'CREATE'
  || ${has('oldObject', path)})`,
  };
}

/** A job of any of these kinds that names a shape, selects no formed slice, and lacks the additions. */
export function lacksAdditions(kinds: JobKind[]): MatchCondition {
  const lists = kinds.map(
    (kind) =>
      `request.kind.kind == '${kind.kind}' ?\n  ${templateList('object', outlineOf(kind).templates)} :`,
  );
  return {
    name: 'lacks-additions',
    expression: `(${lists.join('\n')} [])
.exists(template,
  ${NAMES_SHAPE}
  && !${selector(TOPOLOGY_LABEL)}.hasValue()
  && !(${annotated(REQUIRED_TOPOLOGY)}
    && (${annotated(RUN_SIZE)}
      || ${annotated(SKIP_GKE_CHECK)}))
  && ${HAS_TPUS.replaceAll('\n', '\n  ')}
  && ${OUR_ACCELERATOR})`,
  };
}
