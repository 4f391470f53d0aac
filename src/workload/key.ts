/** A Workload's key in the caches and in the failure history. */
export function workloadKey({ namespace, name }: { namespace?: string; name: string }): string {
  return `${namespace}/${name}`;
}
