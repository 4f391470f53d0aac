import { isScalar, parseAllDocuments, parseDocument, visit } from 'yaml';
import { meaningOf, source } from './source.js';

const { fieldOf, kinds, rowsIn } = source;

const DURATION = { maxLength: 32, pattern: '^(0|([0-9]{1,6}(\\.[0-9]+)?(ms|s|m|h))+)$' };
const defined = (name) => ({ $ref: `#/definitions/${name}` });
const validated = (rule, message) => ({ 'x-kubernetes-validations': [{ rule, message }] });
const everywhere = (schema) => ({ chart: schema, crd: schema });

/** The schema of each kind of value, in the chart's values and in the SlicePolicy CRD. */
const SCHEMAS = new Map([
  [kinds.BOOLEAN, everywhere({ type: 'boolean' })],
  [kinds.GATE, everywhere({ type: 'boolean' })],
  [kinds.RATE, everywhere({ type: 'number', minimum: 0 })],
  [
    kinds.COUNT,
    { chart: defined('count'), crd: { type: 'integer', minimum: 0, maximum: 999_999_999 } },
  ],
  [
    kinds.DURATION,
    {
      chart: defined('duration'),
      crd: {
        'x-kubernetes-int-or-string': true,
        ...DURATION,
        ...validated(
          "type(self) == int ? self == 0 : duration(self) >= duration('0s')",
          'must be 0 or a duration with a unit, such as 90s or 10m',
        ),
      },
    },
  ],
  [
    kinds.POSITIVE_DURATION,
    {
      chart: defined('positiveDuration'),
      crd: {
        type: 'string',
        ...DURATION,
        ...validated(
          "duration(self) > duration('0s')",
          'must be a duration above 0, such as 90s or 10m',
        ),
      },
    },
  ],
]);

function schemasOf({ flag, kind }) {
  if (kind.choices)
    return { chart: { enum: kind.choices }, crd: { type: 'string', enum: kind.choices } };
  if (!SCHEMAS.has(kind)) throw new Error(`Add the kind of value of ${flag} to SCHEMAS.`);
  return SCHEMAS.get(kind);
}

export function withChartFlags(text) {
  const rows = rowsIn('queue', 'fleet', 'webhook', 'process').map(([, row]) => row);
  const lines = (isGate) =>
    rows
      .filter(({ kind }) => (kind === kinds.GATE) === isGate)
      .map((row) => `"${row.flag.replace('--', '')}": ${JSON.stringify(schemasOf(row).chart)}`)
      .sort()
      .join(',\n');
  // The text is edited, and not the parsed schema, so that the rest keeps its layout.
  const propertiesOf = (key) => new RegExp(`(?<="${key}": \\{[^{]*\\{\\n).*?(?=\\n {6}\\})`, 's');
  return text
    .replace(propertiesOf('flags'), () => lines(false))
    .replace(propertiesOf('featureGates'), () => lines(true));
}

export function withPolicyFields(text) {
  const [crd, ...others] = parseAllDocuments(text);
  const fields = rowsIn('queue').map(([, row]) => [
    fieldOf(row),
    { description: `${meaningOf(row)}.`, ...schemasOf(row).crd },
  ]);
  crd.setIn(
    ['spec', 'versions', 0, 'schema', 'openAPIV3Schema', 'properties', 'spec', 'properties'],
    crd.createNode(Object.fromEntries(fields), { aliasDuplicateObjects: false }),
  );
  return [crd, ...others].map((document) => document.toString({ lineWidth: 0 })).join('');
}

export function withWebhooks(text) {
  const service = { name: source.WEBHOOK_SERVICE_NAME, namespace: source.NAMESPACE };
  const webhooks = source.registeredWebhooks(service);
  const document = parseDocument(text);
  document.set('webhooks', document.createNode(webhooks, { aliasDuplicateObjects: false }));
  visit(document, { Seq: (_, list) => void (list.flow = list.items.every(isScalar)) });
  return document.toString({ lineWidth: 0 });
}
