import type { PodTemplate } from '../../workload/pod-template.js';

const DECIMAL: Record<string, number> = { m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15 };

export function amountOf(quantity: string | number = 0): number {
  const [, digits, unit, binary] = /^(.*?)(?:([mkKMGTP])(i?))?$/.exec(String(quantity))!;
  if (!unit) return Number(digits);
  return Number(digits) * (binary ? 1024 ** ('KMGTP'.indexOf(unit) + 1) : DECIMAL[unit]!);
}

/** What one pod's containers ask for together. A limit stands for a missing request. */
export function requestsOf(template: PodTemplate | undefined): Map<string, number> {
  const requests = new Map<string, number>();
  for (const { resources } of template?.spec?.containers ?? []) {
    for (const [name, quantity] of Object.entries({
      ...resources?.limits,
      ...resources?.requests,
    })) {
      if (amountOf(quantity) > 0)
        requests.set(name, (requests.get(name) ?? 0) + amountOf(quantity));
    }
  }
  return requests;
}
