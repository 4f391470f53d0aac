import { X509Certificate } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { afterEach, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import { SetupError } from '../../../src/kube/errors.js';
import { issue } from '../../../src/runtime/certificates/issue.js';
import { PausedClock } from '../../support/paused-clock.js';
import { cleanUp, clientOf, scratchFiles, serve, THING, THINGS } from './loopback.js';

let clock;
let write;
beforeEach(() => {
  clock = new PausedClock();
  write = scratchFiles();
});
afterEach(cleanUp);

async function serveTokens(accepts = () => true) {
  const tokenOf = ({ headers }) => headers.authorization?.replace('Bearer ', '');
  const server = await serve((request, response) => {
    response.statusCode = accepts(tokenOf(request)) ? 200 : 401;
    response.end('{}');
  });
  return { ...server, tokens: () => server.requests.map(tokenOf) };
}

describe('a token file', () => {
  test.each(['tokenFile', 'token-file'])(
    'under %s is followed within a second, on the same connection',
    async (key) => {
      const server = await serveTokens();
      const api = clientOf(server.cluster, { clock, user: { [key]: write('token', 'old\n') } });
      await api.get(THINGS, THING);
      write('token', '\uFEFFnew\r\n');
      await clock.advance(1000);
      await api.get(THINGS, THING);
      expect(server.tokens()).toEqual(['old', 'new']);
      expect(server.sockets).toHaveLength(1);
    },
  );

  test('is read again at once on a 401, and the write sent again', async () => {
    let valid = 'old';
    const server = await serveTokens((token) => token === valid);
    const api = clientOf(server.cluster, { clock, user: { tokenFile: write('token', valid) } });
    await api.get(THINGS, THING);
    write('token', (valid = 'new'));
    await api.patch(THINGS, THING, []);
    expect(server.tokens()).toEqual(['old', 'old', 'new']);
  });

  test.each([
    ['empty', () => write('token', '')],
    ['missing', rmSync],
  ])('that is %s for a moment fails no request', async (_, disturb) => {
    const server = await serveTokens();
    const tokenFile = write('token', 'old');
    const api = clientOf(server.cluster, { clock, user: { tokenFile } });
    for (const step of [disturb, () => write('token', 'new'), () => {}]) {
      await api.get(THINGS, THING);
      step(tokenFile);
      await clock.advance(1000);
    }
    expect(server.tokens()).toEqual(['old', 'old', 'new']);
  });

  test.each([
    ['', /token is empty/],
    ['two\nlines', /Invalid character/],
  ])('that holds %j from the start gives one line', async (content, cause) => {
    const { cluster } = await serveTokens();
    const api = clientOf(cluster, { user: { tokenFile: write('token', content) } });
    const failure = await api.get(THINGS, THING).catch((error) => error);
    expect(failure).toBeInstanceOf(SetupError);
    expect(failure.message).toMatch(cause);
  });
});

describe('a credential plugin', () => {
  const plugin = (script, ...args) => ({
    exec: { command: '/bin/sh', args: ['-c', script, 'plugin', ...args] },
  });

  test('runs once for a burst, and once more when the burst is refused', async () => {
    let valid = 'x';
    const runs = write('runs', '');
    const status = '{"status":{"token":"%s","expirationTimestamp":"2999-01-01T00:00:00Z"}}';
    const user = plugin(`printf x >>"$1"; printf '${status}' "$(cat "$1")"`, runs);
    const api = clientOf((await serveTokens((token) => token === valid)).cluster, { clock, user });
    const burst = () => Promise.all([1, 2, 3, 4, 5].map(() => api.get(THINGS, THING)));
    await burst();
    valid = 'xx';
    await burst();
    expect(readFileSync(runs, 'utf8')).toBe('xx');
  });

  test.each([
    ['no expiry is kept', undefined, 'x'],
    ['an expiry is replaced then', '2026-01-01T00:30:00Z', 'xx'],
  ])('has a token, which with %s', async (_, expirationTimestamp, expected) => {
    const runs = write('runs', '');
    const output = JSON.stringify({ status: { token: 'x', expirationTimestamp } });
    const user = plugin('printf x >>"$1"; echo "$2"', runs, output);
    const api = clientOf((await serveTokens()).cluster, { clock, user });
    for (const minutes of [10, 25, 0]) {
      await api.get(THINGS, THING);
      await clock.advance(minutes * 60_000);
    }
    expect(readFileSync(runs, 'utf8')).toBe(expected);
  });

  test('is told its API version and, if it asks, the cluster', async () => {
    const info = write('info', '');
    const { exec } = plugin(
      `echo "$KUBERNETES_EXEC_INFO" >"$1"; echo '{"status":{"token":"x"}}'`,
      info,
    );
    const apiVersion = 'client.authentication.k8s.io/v1';
    const { cluster } = await serveTokens();
    const user = { exec: { ...exec, apiVersion, provideClusterInfo: true } };
    await clientOf(cluster, { user }).get(THINGS, THING);
    expect(JSON.parse(readFileSync(info, 'utf8'))).toEqual({
      apiVersion,
      kind: 'ExecCredential',
      spec: { interactive: false, cluster },
    });
  });

  test.each([
    [
      { exec: { command: '/nonexistent/plugin', installHint: 'Get it here' } },
      /not installed \(Get it here\)/,
    ],
    [
      plugin('echo secret'),
      /its plugin printed no ExecCredential with a token or a certificate\. Fix/,
    ],
    [plugin('exit 3'), /failed with 3/],
  ])('%j gives one line', async (user, message) => {
    const api = clientOf((await serveTokens()).cluster, { user });
    await expect(api.get(THINGS, THING)).rejects.toThrow(message);
  });

  test('that fails has its complaint shown in one line', async () => {
    const user = plugin('printf "login expired\\nrun it again\\n" >&2; exit 1');
    const api = clientOf((await serveTokens()).cluster, { user });
    await expect(api.get(THINGS, THING)).rejects.toThrow(
      "cannot load the cluster's credentials: login expired run it again. Fix",
    );
  });

  test('that hangs is timed out', async () => {
    const api = clientOf((await serveTokens()).cluster, {
      user: plugin('sleep 1'),
      pluginTimeoutMs: 50,
    });
    await expect(api.get(THINGS, THING)).rejects.toThrow('its plugin took over 0.05s');
  });
});

describe('a client certificate', () => {
  let old, renewed;
  beforeAll(async () => {
    [old, renewed] = await Promise.all([1, 2].map(() => issue(['127.0.0.1'], Date.now())));
  });
  const serialOf = ({ server }) => new X509Certificate(server.cert).serialNumber;
  const userWith = (cert, key) => ({
    'client-certificate': write('cert', cert),
    'client-key': write('key', key),
  });

  test('is renewed with no failed request, though its key is written later', async () => {
    const server = await serve(
      ({ socket }, response) => response.end(`"${socket.getPeerCertificate().serialNumber}"`),
      old,
    );
    const user = userWith(old.server.cert, old.server.key);
    const api = clientOf(server.cluster, { clock, user });
    expect(await api.get(THINGS, THING)).toBe(serialOf(old));
    write('cert', renewed.server.cert);
    await clock.advance(1000);
    expect(await api.get(THINGS, THING)).toBe(serialOf(old));
    write('key', renewed.server.key);
    await clock.advance(1000);
    expect(await api.get(THINGS, THING)).toBe(serialOf(renewed));
    expect(server.sockets).toHaveLength(2);
  });

  test('may come from a credential plugin', async () => {
    const server = await serve(
      ({ socket }, response) => response.end(`"${socket.getPeerCertificate().serialNumber}"`),
      old,
    );
    const status = {
      clientCertificateData: renewed.server.cert,
      clientKeyData: renewed.server.key,
    };
    const plugin = write(
      'plugin.cjs',
      `console.log(JSON.stringify(${JSON.stringify({ status })}))`,
    );
    const user = { exec: { command: process.execPath, args: [plugin] } };
    expect(await clientOf(server.cluster, { user }).get(THINGS, THING)).toBe(serialOf(renewed));
  });

  test('with the wrong key gives one line', async () => {
    const { cluster } = await serve(undefined, old);
    const api = clientOf(cluster, { user: userWith(old.server.cert, renewed.server.key) });
    await expect(api.get(THINGS, THING)).rejects.toThrow(/cannot load.*mismatch/);
  });

  test('is not needed, nor any user, for the cluster’s authority to be trusted', async () => {
    const { cluster } = await serve(undefined, old);
    const api = clientOf(cluster, { context: { user: undefined } });
    expect(await api.get(THINGS, THING)).toEqual({});
  });
});

describe('a user who acts as another', () => {
  test('sends the name, the UID, each group and each extra, as kubectl does', async () => {
    const server = await serveTokens();
    const user = {
      tokenFile: write('token', 'mine'),
      as: 'łucja',
      'as-uid': '7',
      'as-groups': ['research', 'a,b'],
      'as-user-extra': { 'example.com/team': ['x', 'y'] },
    };
    await clientOf(server.cluster, { user }).get(THINGS, THING);
    expect(server.requests[0].headersDistinct).toMatchObject({
      authorization: ['Bearer mine'],
      'impersonate-user': [Buffer.from('łucja').toString('latin1')],
      'impersonate-uid': ['7'],
      'impersonate-group': ['research', 'a,b'],
      'impersonate-extra-example.com%2fteam': ['x', 'y'],
    });
  });

  test.each([
    [{ 'as-groups': ['research'] }, /need a name in as/],
    [{ as: 'ada', 'as-groups': 'research' }, /as-groups has the wrong type/],
    [{ as: 'ada', 'as-groups': ['two\nlines'] }, /Invalid character/],
  ])('with %j sends nothing under its own rights', async (user, cause) => {
    const server = await serveTokens();
    await expect(clientOf(server.cluster, { user }).get(THINGS, THING)).rejects.toThrow(cause);
    expect(server.requests).toEqual([]);
  });
});
