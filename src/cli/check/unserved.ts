import { annotationPath, type Fields, isFields, type Path } from '../../webhook/job/fields.js';
import { type Finding, warning } from '../../webhook/findings.js';
import type { WebhookOptions } from '../../config/policy.js';
import { missingAdditions } from '../../webhook/edits/other-kinds.js';
import { Reader } from '../../webhook/job/reader.js';
import { readRequest, SHAPE_ANNOTATION } from '../../workload/request.js';

/** The way to each shape annotation below a value, whatever its kind. */
export function shapesIn(value: unknown, path: Path = []): Path[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => shapesIn(item, [...path, index]));
  if (!isFields(value)) return [];
  return Object.entries(value).flatMap(([key, child]) =>
    key === SHAPE_ANNOTATION ? [[...path, key]] : shapesIn(child, [...path, key]),
  );
}

/** For each shape in a queued object that no webhook prepares, what the user must add by hand. */
export function byHandFindings(object: Fields, kind: string, options: WebhookOptions): Finding[] {
  return shapesIn(object).flatMap((path) => {
    const owner = path.slice(0, -annotationPath([], SHAPE_ANNOTATION).length);
    const template = new Reader(object).template(owner);
    const request = readRequest(template, options);
    if (request.kind === 'invalid') return warning(path, request.problem);
    if (request.kind === 'slices') {
      const advice = missingAdditions(kind, template, request);
      return advice ? warning(path, advice) : [];
    }
    if (request.kind === 'none' && request.why !== 'no-tpus') return [];
    const message = `slicegate has no webhook for this ${kind}, and finds no pod template with TPUs here; give the TPU pods by hand the annotations and selectors that slicegate check --print adds to a Job of this shape`;
    return warning(path, message);
  });
}
