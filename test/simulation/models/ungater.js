/**
 * Kueue's choice of hosts for the gated pods of one pod set, as `[pod, host]` pairs. `counted` are
 * all unfinished pods of the pod set under the Workload's name, terminating or not, and `hosts` is
 * the assignment in rank order.
 *
 * Ranks are followed only while no rank is there twice and every pod is on its rank's host.
 * Otherwise Kueue fills the hosts that have no pod, and takes the gated pods in any order.
 */
export function ungate(counted, hosts, { from, to }) {
  const gated = counted.filter(({ host }) => !host);
  const keepsRanks =
    new Set(counted.map(({ rank }) => rank)).size === counted.length &&
    counted.every(({ rank, host }) => rank < to && (!host || host === hosts[rank]));
  if (keepsRanks) return { keepsRanks, pairs: gated.map((pod) => [pod, hosts[pod.rank]]) };

  const vacant = hosts.slice(from, to).filter((host) => !counted.some((pod) => pod.host === host));
  // A turn by one splits replicas wherever any order can.
  const order = [...gated.slice(1), ...gated.slice(0, 1)];
  return { keepsRanks, pairs: order.slice(0, vacant.length).map((pod, at) => [pod, vacant[at]]) };
}
