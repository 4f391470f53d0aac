/** The way from an object's root to one of its fields. */
export type Path = (string | number)[];
export type Fields = Record<string, unknown>;

const LONGEST_QUOTE = 80;
/** Such as the no-break space that comes with text copied from a web page. */
const INVISIBLE = /(?! )[\p{Z}\p{Cc}\p{Cf}]/gu;

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Undefined where the way is missing or of another type. As in Kubernetes, null is missing. */
export function valueAt(root: unknown, path: Path): unknown {
  let value = root;
  for (const key of path) {
    const fits = typeof key === 'number' ? Array.isArray(value) : isFields(value);
    if (!fits) return undefined;
    value = (value as Fields)[key];
  }
  return value ?? undefined;
}

/** Makes the maps on the way that are missing. */
export function setAt(root: object, path: Path, value: unknown): void {
  const parent = path
    .slice(0, -1)
    .reduce((fields, key) => (fields[key] ??= {}) as Fields, root as Fields);
  parent[path.at(-1)!] = value;
}

export function annotationPath(owner: Path, key: string): Path {
  return [...owner, 'metadata', 'annotations', key];
}

/** Spelled as the API server does: `spec.containers[0].resources.limits[google.com/tpu]`. */
export function fieldName(path: Path): string {
  return path
    .map((key) => (/^[a-z]\w{0,63}$/i.test(`${key}`) ? `.${key}` : `[${shortened(`${key}`)}]`))
    .join('')
    .replace(/^\./, '');
}

/** A user's value, short and on one line, for a message. */
export function quoted(value: unknown): string {
  if (typeof value === 'string') return `"${shortened(value)}"`;
  if (Array.isArray(value)) return 'a list';
  return isFields(value) ? 'a map' : String(value);
}

function shortened(text: string): string {
  const kept = [...text.slice(0, 2 * LONGEST_QUOTE)].slice(0, LONGEST_QUOTE).join('');
  const visible = JSON.stringify(kept).slice(1, -1).replace(INVISIBLE, codePoint);
  return kept === text ? visible : `${visible}...`;
}

function codePoint(character: string): string {
  return `<U+${character.codePointAt(0)!.toString(16).toUpperCase().padStart(4, '0')}>`;
}
