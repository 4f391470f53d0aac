import { BlockList, isIP } from 'node:net';
import { getProxyForUrl } from 'proxy-from-env';

const LOOPBACK = ['127.0.0.0/8', '::1/128'];

/**
 * The proxy that kubectl would take from the environment for this server, if any. The library
 * follows curl, so kubectl's differences are added: it ignores `ALL_PROXY`, takes a proxy with no
 * scheme for plain HTTP, and reaches more hosts directly.
 */
export function proxyFromEnvironment(server: string): string | undefined {
  const { protocol, hostname } = new URL(server);
  const proxy = variable(`${protocol.slice(0, -1)}_proxy`);
  if (!proxy || !getProxyForUrl(server)) return undefined;
  const host = hostname.replace(/^\[|\]$/g, '');
  const direct = [
    ...LOOPBACK,
    ...variable('no_proxy')
      .toLowerCase()
      .split(/[,\s]+/),
  ];
  if (host === 'localhost' || direct.some((entry) => covers(entry, host))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

function variable(name: string): string {
  return (process.env[name.toUpperCase()] || process.env[name] || '').trim();
}

/** An entry is a domain, which covers its subdomains, or a range such as `10.0.0.0/8`. */
function covers(entry: string, host: string): boolean {
  const [network = '', prefix] = entry.split('/');
  const version = isIP(host);
  if (prefix === undefined) return !version && entry !== '' && host.endsWith(`.${entry}`);
  const [family, bits] = version === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  if (!version || isIP(network) !== version || !/^\d+$/.test(prefix) || Number(prefix) > bits)
    return false;
  const range = new BlockList();
  range.addSubnet(network, Number(prefix), family);
  return range.check(host, family);
}
