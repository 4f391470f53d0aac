/**
 * Applies add, replace, remove and test to a copy that shares what is unchanged, which is many times
 * cheaper than a deep copy. Undefined if a path does not exist, or a test fails.
 */
export function patched(object, operations) {
  let result = object;
  for (const { op, path, value } of operations) {
    const keys = path
      .split('/')
      .slice(1)
      .map((key) => (key.includes('~') ? key.replaceAll('~1', '/').replaceAll('~0', '~') : key));
    if (op === 'test') {
      if (keys.reduce((part, key) => part?.[key], result) === value) continue;
      return undefined;
    }
    result = applyAt(result, keys, op, value);
    if (!result) return undefined;
  }
  return result;
}

function applyAt(parent, [key, ...rest], op, value) {
  if (typeof parent !== 'object' || parent === null) return undefined;
  const isList = Array.isArray(parent);
  const copy = isList ? [...parent] : { ...parent };
  if (rest.length > 0) {
    copy[key] = applyAt(parent[key], rest, op, value);
    return copy[key] && copy;
  }
  if (op !== 'add' && parent[key] === undefined) return undefined;
  if (isList && Number(key) > parent.length) return undefined;
  if (op === 'remove' && isList) copy.splice(Number(key), 1);
  else if (op === 'remove') delete copy[key];
  else if (op === 'add' && isList) copy.splice(Number(key), 0, value);
  else copy[key] = value;
  return copy;
}
