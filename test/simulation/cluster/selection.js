const parsed = new Map();

/** The test for a request's namespace, label selector and field selector. */
export function matcherFor({ namespace, labelSelector = '', fieldSelector = '' }) {
  const key = `${namespace} ${labelSelector} ${fieldSelector}`;
  if (!parsed.has(key)) {
    const tests = [
      ...termsOf(labelSelector, (label) => (object) => object.metadata.labels?.[label]),
      ...termsOf(fieldSelector, (path) => {
        const [part, field] = path.split('.');
        return (object) => object[part]?.[field] ?? '';
      }),
    ];
    if (namespace) tests.push((object) => object.metadata.namespace === namespace);
    parsed.set(key, (object) => object !== undefined && tests.every((test) => test(object)));
  }
  return parsed.get(key);
}

function termsOf(selector, readerOf) {
  return (selector.match(/[^,(]+(\(.*?\))?/g) ?? []).map((term) => {
    const [, key, operator, operand] = /^([^!= ]+)(?:(!=|=| in )\(?(.*?)\)?)?$/.exec(term);
    const read = readerOf(key);
    if (!operator) return (object) => read(object) !== undefined;
    const values = operand.split(',');
    return (object) => values.includes(read(object)) === (operator !== '!=');
  });
}
