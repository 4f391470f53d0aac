export type Quantity = string | number;

const DECIMAL_EXPONENTS: Record<string, number> = {
  n: -9,
  u: -6,
  m: -3,
  k: 3,
  M: 6,
  G: 9,
  T: 12,
  P: 15,
  E: 18,
};
const BINARY_PREFIXES = 'KMGTPE';
const QUANTITY = /^([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE])i|[eE]([+-]?\d+)|([numkMGTPE]))?$/;

/** The value of a Kubernetes quantity such as `4`, `4000m` or `1.5Gi`; NaN for anything else. */
export function parseQuantity(quantity: unknown): number {
  if (typeof quantity === 'number') return quantity;
  const match =
    typeof quantity === 'string' && quantity.length < 100 ? QUANTITY.exec(quantity.trim()) : null;
  if (!match) return NaN;
  const [, digits, binary, exponent, decimal] = match;
  if (binary) return Number(digits) * 1024 ** (BINARY_PREFIXES.indexOf(binary) + 1);
  return Number(`${digits}e${exponent ?? DECIMAL_EXPONENTS[decimal ?? ''] ?? 0}`);
}
