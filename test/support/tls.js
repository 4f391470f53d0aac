import https from 'node:https';

/**
 * One request on a new connection. Resolves to `{ code, headers, body, certificate }`. With `ca`, the
 * server must pass verification against it, as `servername` or else as the URL's host.
 */
export function requestTls(url, { ca, servername, token } = {}) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const options = { ca, servername, headers, agent: false, rejectUnauthorized: ca !== undefined };
  return new Promise((resolve, reject) => {
    https
      .get(url, options, (response) => {
        const certificate = response.socket.getPeerX509Certificate();
        let body = '';
        response.setEncoding('utf8').on('data', (text) => (body += text));
        response.on('end', () =>
          resolve({ code: response.statusCode, headers: response.headers, body, certificate }),
        );
      })
      .on('error', reject);
  });
}

/** The data of a Secret that holds what `issue` made. */
export function secretData({ authority, server }) {
  return {
    'ca.crt': btoa(authority.cert),
    'ca.key': btoa(authority.key),
    'tls.crt': btoa(server.cert),
    'tls.key': btoa(server.key),
  };
}
